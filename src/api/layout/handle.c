#include "api/layout/handle.h"

#include <stdlib.h>
#include <string.h>

_Static_assert((int)TEGULA_LAYOUT_MAX_DIMS == LAYOUT_MAX_DIMS && (int)TEGULA_LAYOUT_MAX_BITS == WORD_BITS, "");

static size_t name_bytes(const LayoutDims *dims) {
  size_t bytes = 0;
  FOR_EACH (dim, *dims) bytes += strlen(dim.name) + 1;
  return bytes;
}

static char *move_names(LayoutDims *dims, char *next) {
  FOR_EACH (dim, *dims) {
    dims->items[dim_index].name = next;
    next = stpcpy(next, dim.name) + 1;
  }
  return next;
}

tegula_status *handle_publish(Layout value, tegula_layout **result) {
  if (value.has_failed) return handle_refuse(value.error, result);
  tegula_layout *layout = malloc(sizeof(tegula_layout) + name_bytes(&value.inputs) + name_bytes(&value.outputs));
  if (!(*result = layout)) return status_out_of_memory();
  layout->value = value;
  move_names(&layout->value.outputs, move_names(&layout->value.inputs, layout->names));
  return NULL;
}

tegula_status *handle_refuse(const char *problem, tegula_layout **result) {
  if (result) *result = NULL;
  return status_create(TEGULA_BAD_ARGUMENT, "%s", problem);
}

Layout handle_value(const tegula_layout *layout) {
  return layout ? layout->value : layout_failure("expected a layout, found NULL");
}

bool handle_read_dims(const tegula_layout_dims *given, LayoutDims *dims) {
  if (!given || given->count < 0 || given->count > LAYOUT_MAX_DIMS) return false;
  *dims = (LayoutDims){.count = given->count};
  FOR_EACH (dim, *given) {
    if (!dim.name) return false;
    dims->items[dim_index] = (LayoutDim){dim.name, dim.size};
  }
  return true;
}

bool handle_read_names(const tegula_layout_names *given, LayoutNames *names) {
  if (!given || given->count < 0 || given->count > LAYOUT_MAX_DIMS) return false;
  *names = (LayoutNames){.count = given->count};
  FOR_EACH (name, *given)
    if (!(names->items[name_index] = name)) return false;
  return true;
}

tegula_layout_dims handle_write_dims(const LayoutDims *dims) {
  tegula_layout_dims written = {.count = dims->count};
  FOR_EACH (dim, *dims) written.items[dim_index] = (tegula_layout_dim){dim.name, dim.size};
  return written;
}

tegula_status *tegula_layout_copy(const tegula_layout *layout, tegula_layout **result) {
  return handle_publish(handle_value(layout), result);
}

void tegula_layout_destroy(tegula_layout *layout) { free(layout); }
