// Arranging the dimensions of layouts.
#include "layout/arrange.h"

#include <string.h>

#include "api/layout/handle.h"

tegula_status *tegula_layout_transpose_dims(const tegula_layout *layout, tegula_layout_side side,
                                            const tegula_layout_names *order, tegula_layout **result) {
  LayoutNames names;
  if (!handle_read_names(order, &names)) return handle_refuse(BAD_LIST, result);
  Layout value = handle_value(layout);
  return handle_publish(
      side == TEGULA_LAYOUT_INPUTS ? layout_transpose_inputs(value, names) : layout_transpose_outputs(value, names),
      result);
}

tegula_status *tegula_layout_reshape_dims(const tegula_layout *layout, tegula_layout_side side,
                                          const tegula_layout_dims *dims, tegula_layout **result) {
  LayoutDims sizes;
  if (!handle_read_dims(dims, &sizes)) return handle_refuse(BAD_LIST, result);
  Layout value = handle_value(layout);
  return handle_publish(
      side == TEGULA_LAYOUT_INPUTS ? layout_reshape_inputs(value, sizes) : layout_reshape_outputs(value, sizes),
      result);
}

tegula_status *tegula_layout_flatten_dims(const tegula_layout *layout, tegula_layout_side side,
                                          tegula_layout **result) {
  Layout value = handle_value(layout);
  return handle_publish(side == TEGULA_LAYOUT_INPUTS ? layout_flatten_inputs(value) : layout_flatten_outputs(value),
                        result);
}

tegula_status *tegula_layout_concat(const tegula_layout *a, const tegula_layout *b, tegula_layout_side side,
                                    tegula_layout **result) {
  Layout first = handle_value(a), second = handle_value(b);
  return handle_publish(
      side == TEGULA_LAYOUT_INPUTS ? layout_concat_inputs(first, second) : layout_concat_outputs(first, second),
      result);
}

tegula_status *tegula_layout_sublayout(const tegula_layout *layout, const tegula_layout_names *inputs,
                                       const tegula_layout_names *outputs, tegula_layout **result) {
  LayoutNames from, to;
  if (!handle_read_names(inputs, &from) || !handle_read_names(outputs, &to)) return handle_refuse(BAD_LIST, result);
  return handle_publish(layout_sublayout(handle_value(layout), from, to), result);
}

tegula_status *tegula_layout_remove_zero_bases(const tegula_layout *layout, const char *input, tegula_layout **result) {
  if (!input) return handle_refuse(BAD_NAME, result);
  return handle_publish(layout_remove_zero_bases(handle_value(layout), input), result);
}

#define BAD_ACTION "expected an action that lists distinct bits below 62"

tegula_status *tegula_layout_select_bases(const tegula_layout *layout, const char *input, const int *action, int count,
                                          tegula_layout **result) {
  if (!input || (count && !action)) return handle_refuse(input ? BAD_ACTION : BAD_NAME, result);
  return handle_publish(layout_select_bases(handle_value(layout), input, action, count), result);
}

tegula_status *tegula_layout_action_source(const int *action, int count, int64_t value, int64_t *source) {
  if ((count && !action) || !action_is_valid(action, count, LAYOUT_MAX_DIM_BITS))
    return handle_refuse(BAD_ACTION, NULL);
  *source = action_source(action, count, value);
  return NULL;
}

static bool read_distinct(const tegula_layout_names *given, LayoutNames *names) {
  if (!handle_read_names(given, names)) return false;
  FOR_EACH (name, *names)
    if (names_find(names, name) != name_index) return false;
  return true;
}

tegula_status *tegula_layout_supremum(const tegula_layout_names *x, const tegula_layout_names *y,
                                      tegula_layout_names *result) {
  LayoutNames first, second, merged;
  if (!read_distinct(x, &first) || !read_distinct(y, &second)) return handle_refuse(BAD_LIST ", all distinct", NULL);
  const char *problem = names_supremum(&first, &second, &merged);
  if (problem) return status_create(TEGULA_BAD_ARGUMENT, "supremum: cannot merge the lists: %s", problem);
  result->count = merged.count;
  memcpy(result->items, merged.items, merged.count * sizeof(merged.items[0]));
  return NULL;
}
