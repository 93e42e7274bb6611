// Making layouts, asking about them, and their algebra.
#include "api/layout/handle.h"
#include "layout/shapes.h"

tegula_status *tegula_layout_from_bases(const tegula_layout_dims *inputs, const tegula_layout_dims *outputs,
                                        const int64_t *values, bool must_be_surjective, tegula_layout **result) {
  LayoutDims from, to;
  if (!handle_read_dims(inputs, &from) || !handle_read_dims(outputs, &to)) return handle_refuse(BAD_LIST, result);
  FOR_EACH (input, from)
    if (!values && input.size > 1 && to.count)
      return handle_refuse("expected the values of the bases, found NULL", result);
  return handle_publish(layout_from_bases(from, to, values, must_be_surjective), result);
}

tegula_status *tegula_layout_strided(int64_t size, int64_t stride, const char *input, const char *output,
                                     tegula_layout **result) {
  if (!input || !output) return handle_refuse(BAD_NAME, result);
  return handle_publish(layout_strided(size, stride, input, output), result);
}

tegula_status *tegula_layout_zeros(int64_t size, const char *input, const char *output, int64_t output_size,
                                   tegula_layout **result) {
  if (!input || !output) return handle_refuse(BAD_NAME, result);
  return handle_publish(layout_zeros(size, input, output, output_size), result);
}

tegula_layout_dims tegula_layout_get_dims(const tegula_layout *layout, tegula_layout_side side) {
  return handle_write_dims(side == TEGULA_LAYOUT_INPUTS ? &layout->value.inputs : &layout->value.outputs);
}

void tegula_layout_apply(const tegula_layout *layout, const int64_t *inputs, int64_t *outputs) {
  const Layout *value = &layout->value;
  dims_unpack(&value->outputs, layout_apply(value, dims_pack(&value->inputs, inputs)), outputs);
}

bool tegula_layout_equal(const tegula_layout *a, const tegula_layout *b) { return layout_equal(&a->value, &b->value); }

bool tegula_layout_is_surjective(const tegula_layout *layout) { return layout_is_surjective(&layout->value); }

bool tegula_layout_is_injective(const tegula_layout *layout) { return layout_is_injective(&layout->value); }

bool tegula_layout_is_invertible(const tegula_layout *layout) { return layout_is_invertible(&layout->value); }

bool tegula_layout_is_zero(const tegula_layout *layout) { return layout_is_zero(&layout->value); }

int64_t tegula_layout_free_mask(const tegula_layout *layout, const char *input) {
  return layout_free_mask(&layout->value, input);
}

int64_t tegula_layout_consecutive_count(const tegula_layout *layout) {
  return layout_consecutive_count(&layout->value);
}

static tegula_status *read_query(const tegula_layout *layout, const tegula_layout_names *dims, LayoutNames *names) {
  if (!layout) return handle_refuse(handle_value(layout).error, NULL);
  return handle_read_names(dims, names) ? NULL : handle_refuse(BAD_LIST, NULL);
}

tegula_status *tegula_layout_is_trivial_over(const tegula_layout *layout, const tegula_layout_names *dims,
                                             bool *result) {
  LayoutNames names = {0};
  tegula_status *status = read_query(layout, dims, &names);
  *result = !status && layout_is_trivial_over(&layout->value, names);
  return status;
}

tegula_status *tegula_layout_square_kind(const tegula_layout *layout, const tegula_layout_names *dims,
                                         tegula_square_kind *result) {
  LayoutNames names = {0};
  tegula_status *status = read_query(layout, dims, &names);
  if (status) return status;
  SquareKind kind = layout_square_kind(&layout->value, names);
  if (kind == SQUARE_MISSING_DIM) return handle_refuse(layout_sublayout(layout->value, names, names).error, NULL);
  *result = (tegula_square_kind)kind;
  return NULL;
}

tegula_status *tegula_layout_product(const tegula_layout *inner, const tegula_layout *outer, tegula_layout **result) {
  return handle_publish(layout_product(handle_value(inner), handle_value(outer)), result);
}

tegula_status *tegula_layout_compose(const tegula_layout *first, const tegula_layout *second, tegula_layout **result) {
  return handle_publish(layout_compose(handle_value(first), handle_value(second)), result);
}

tegula_status *tegula_layout_invert_and_compose(const tegula_layout *a, const tegula_layout *b,
                                                tegula_layout **result) {
  return handle_publish(layout_invert_and_compose(handle_value(a), handle_value(b)), result);
}

tegula_status *tegula_layout_invert(const tegula_layout *layout, tegula_layout **result) {
  return handle_publish(layout_invert(handle_value(layout)), result);
}

tegula_status *tegula_layout_pseudoinvert(const tegula_layout *layout, tegula_layout **result) {
  return handle_publish(layout_pseudoinvert(handle_value(layout)), result);
}

// With its operands present, a division fails only because there is no quotient.
static tegula_status *publish_quotient(Layout quotient, bool has_operands, tegula_layout **result) {
  *result = NULL;
  return quotient.has_failed && has_operands ? NULL : handle_publish(quotient, result);
}

tegula_status *tegula_layout_divide_left(const tegula_layout *whole, const tegula_layout *divisor,
                                         tegula_layout **result) {
  return publish_quotient(layout_divide_left(handle_value(whole), handle_value(divisor)), whole && divisor, result);
}

tegula_status *tegula_layout_divide_right(const tegula_layout *whole, const tegula_layout *divisor,
                                          tegula_layout **result) {
  return publish_quotient(layout_divide_right(handle_value(whole), handle_value(divisor)), whole && divisor, result);
}

tegula_status *tegula_layout_quotient(const tegula_layout *layout, const tegula_layout_names *dims,
                                      tegula_layout **result) {
  LayoutNames names;
  if (!handle_read_names(dims, &names)) return handle_refuse(BAD_LIST, result);
  return publish_quotient(layout_quotient(handle_value(layout), names), layout, result);
}
