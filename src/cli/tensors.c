#include "tensors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

tegula_tensor *tensors_add_as(Tensors *tensors, const char *name, tegula_tensor tensor) {
  tensors->items = must_exist(reallocarray(tensors->items, (size_t)tensors->count + 1, sizeof(tegula_tensor)));
  tensor.name = must_exist(strdup(name));
  tensors->items[tensors->count] = tensor;
  return &tensors->items[tensors->count++];
}

tegula_tensor *tensors_add(Tensors *tensors, const char *name) {
  return tensors_add_as(tensors, name, (tegula_tensor){0});
}

const tegula_tensor *tensors_find(const Tensors *tensors, const char *name) {
  for (int i = 0; i < tensors->count; i++) {
    if (!strcmp(tensors->items[i].name, name)) return &tensors->items[i];
  }
  return NULL;
}

void tensors_add_member(Tensors *tensors, tegula_tensor member) {
  tegula_tensor *sequence = (tegula_tensor *)tensors_find(tensors, member.name);
  if (!sequence || sequence->type != TEGULA_SEQUENCE)
    sequence = tensors_add_as(tensors, member.name, (tegula_tensor){.type = TEGULA_SEQUENCE, .rank = 1});
  sequence->bytes += sizeof(tegula_tensor);
  tegula_tensor *members = sequence->data = must_exist(realloc(sequence->data, sequence->bytes));
  member.name = NULL;
  members[sequence->dims[0]++] = member;
}

void tensors_release(Tensors *tensors) {
  for (int i = 0; i < tensors->count; i++) {
    const tegula_tensor *item = &tensors->items[i], *members = item->data;
    for (int64_t j = 0; item->type == TEGULA_SEQUENCE && j < item->dims[0]; j++) free(members[j].data);
    free((char *)item->name);
    free(item->data);
  }
  free(tensors->items);
}

bool type_has_fractions(tegula_type type) {
  double room;
  tegula_element_set(type, &room, 0, 0.5);
  return tegula_element_get(type, &room, 0) == 0.5;
}

bool tensor_measure(tegula_tensor *tensor) {
  tensor->bytes = tegula_type_bytes(tensor->type);
  for (int axis = 0; axis < tensor->rank; axis++) {
    if (__builtin_mul_overflow(tensor->bytes, tensor->dims[axis], &tensor->bytes)) return false;
  }
  return tensor->bytes <= PTRDIFF_MAX;
}

ExitStatus tensor_allocate_data(tegula_tensor *tensor, const char *place) {
  enum { CACHE_LINE_BYTES = 64 };
  if (!posix_memalign(&tensor->data, CACHE_LINE_BYTES, tensor->bytes ? tensor->bytes : 1)) return SUCCESS;
  tensor->data = NULL;
  return fail("%s: out of memory for %zu bytes", place, tensor->bytes);
}

static char *type_text(tegula_type type, int rank, const int64_t *dims, const char *const *names) {
  char *text = format_text("%s[", tegula_type_name(type));
  for (int axis = 0; axis < rank; axis++) {
    const char *separator = axis ? ", " : "";
    if (dims[axis] >= 0) {
      append_text(&text, "%s%" PRId64, separator, dims[axis]);
    } else {
      append_text(&text, "%s%s", separator, names && names[axis] ? names[axis] : "?");
    }
  }
  append_text(&text, rank < 0 ? "...]" : "]");
  return text;
}

char *tensor_type_text(const tegula_tensor *tensor) {
  return type_text(tensor->type, tensor->rank, tensor->dims, NULL);
}

char *port_type_text(const tegula_port *port) {
  char *tensor = type_text(port->type, port->rank, port->dims, port->dim_names);
  char *text =
      format_text("%s%s%s", port->is_optional ? "optional " : "", port->is_sequence ? "sequence of " : "", tensor);
  free(tensor);
  return text;
}

static char *element_text(const tegula_tensor *tensor, size_t i) {
  const void *data = tensor->data;
  tegula_type type = tensor->type;
  if (type == TEGULA_I64) return format_text("%" PRId64, ((const int64_t *)data)[i]);
  if (type == TEGULA_U64) return format_text("%" PRIu64, ((const uint64_t *)data)[i]);
  if (type_part_count(type) == 2)
    return format_text("%g%+gi", tegula_element_get(type, data, 2 * i), tegula_element_get(type, data, 2 * i + 1));
  double value = tegula_element_get(type, data, i);
  if (type == TEGULA_BOOL) return format_text("%s", value ? "true" : "false");
  return format_text(type_has_fractions(type) ? "%g" : "%.0f", value);
}

char *tensor_preview(const tegula_tensor *tensor) {
  enum { SHOWN = 10 };
  size_t count = tensor->bytes / tegula_type_bytes(tensor->type);
  char *text = count ? NULL : format_text("(empty)");
  for (size_t i = 0; i < count && i < SHOWN; i++) {
    char *element = element_text(tensor, i);
    append_text(&text, "%s%s", i ? " " : "", element);
    free(element);
  }
  if (count > SHOWN) append_text(&text, " ...");
  return text;
}
