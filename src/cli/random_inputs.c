// Inputs for timing and comparing. They only have to be valid and typical: no denormals, no index out of range, nothing
// masked out.
#include <stdlib.h>
#include <string.h>

#include "inputs.h"

enum { DEFAULT_BATCH = 1, DEFAULT_EXTENT = 128 };

// A named dimension has the size that it has in an input chosen earlier, if there is one.
static int64_t choose_extent(const tegula_description *model, const Tensors *inputs, const tegula_port *port,
                             int axis) {
  if (port->dims[axis] >= 0) return port->dims[axis];
  const char *name = port->dim_names[axis];
  for (const tegula_port *other = model->inputs; name && other < model->inputs + model->input_count; other++) {
    for (int i = 0; i < other->rank; i++) {
      if (!other->dim_names[i] || strcmp(other->dim_names[i], name) != 0) continue;
      const tegula_tensor *chosen = tensors_find(inputs, other->name);
      if (chosen && i < chosen->rank) return chosen->dims[i];
    }
  }
  return axis == 0 ? DEFAULT_BATCH : DEFAULT_EXTENT;
}

static double element_value(tegula_type type, bool has_fractions, int random_byte) {
  if (type == TEGULA_F8E8M0FNU) return 1 + (random_byte & 1);  // It has neither sign nor zero.
  if (has_fractions) return (random_byte - 128) / 128.0;
  if (type == TEGULA_I8) return (int8_t)random_byte;
  // Wider integers are usually ids, and every table has rows 0 and 1.
  return type == TEGULA_U8 ? random_byte : random_byte & 1;
}

static void fill(tegula_tensor *tensor, unsigned short state[3]) {
  tegula_type type = tensor->type;
  bool is_mask = strcasestr(tensor->name, "mask"), has_fractions = type_has_fractions(type);
  size_t count = tensor->bytes / tegula_type_bytes(type) * type_part_count(type);
  for (size_t i = 0; i < count; i++) {
    double value = element_value(type, has_fractions, (int)(nrand48(state) >> 23));
    tegula_element_set(type, tensor->data, i, is_mask ? 1 : value);
  }
}

ExitStatus inputs_invent(const tegula_description *model, Tensors *inputs) {
  unsigned short state[3] = {1, 2, 3};
  for (const tegula_port *port = model->inputs; port < model->inputs + model->input_count; port++) {
    if (tensors_find(inputs, port->name) || port->is_optional) continue;
    if (port->is_sequence || port->rank < 0) {
      return fail("input \"%s\" %s, so it cannot be made up: give it with --input", port->name,
                  port->is_sequence ? "is a sequence" : "has no declared shape");
    }
    tegula_tensor *tensor = tensors_add(inputs, port->name);
    tensor->type = port->type;
    for (; tensor->rank < port->rank; tensor->rank++) {
      tensor->dims[tensor->rank] = choose_extent(model, inputs, port, tensor->rank);
    }
    if (!tensor_measure(tensor)) return fail("input \"%s\" has more elements than memory can hold", port->name);
    if (tensor_allocate_data(tensor, port->name)) return FAILURE;
    fill(tensor, state);
  }
  return SUCCESS;
}
