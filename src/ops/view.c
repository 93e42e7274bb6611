#include "ops/view.h"

#include "ops/check.h"

static Value *build_view(Builder *builder, const Shape *shape, Value *source, Expr *const *indices) {
  return build_map(builder, shape, scalar_read(builder->context, source, indices));
}

Value *tensor_reshape(Builder *builder, Value *value, const Shape *shape) {
  Context *context = builder->context;
  if (shape_equal(shape, &value->shape)) return value;
  if (!check_shape(builder, shape)) return NULL;
  Expr *equal =
      expr_condition_equal(context, shape_element_count(context, shape), shape_element_count(context, &value->shape));
  if (!require_that(builder, equal, "expected a shape with as many elements as %s, found %s",
                    describe_shape(context, &value->shape), describe_shape(context, shape))) {
    return NULL;
  }
  Expr *offset = shape_linearize(context, shape, shape_variables(context, shape));
  return build_view(builder, shape, value, shape_delinearize(context, &value->shape, offset));
}

// Sets the extents that two shapes share to 1. What is left has the same ratio, even where a shared extent is 0.
static void cancel_common_extents(Context *context, Shape *left, Shape *right) {
  for (int i = 0; i < left->rank; i++) {
    for (int j = 0; j < right->rank; j++) {
      if (left->extents[i] == right->extents[j]) left->extents[i] = right->extents[j] = expr_constant(context, 1);
    }
  }
}

Value *tensor_reshape_inferring(Builder *builder, Value *value, const Shape *shape, int axis) {
  Context *context = builder->context;
  Shape result = *shape;
  result.extents[axis] = expr_constant(context, 1);
  if (!check_shape(builder, &result)) return NULL;
  Shape whole = value->shape, known = result;
  cancel_common_extents(context, &whole, &known);
  result.extents[axis] =
      expr_divide(context, shape_element_count(context, &whole), shape_element_count(context, &known));
  return tensor_reshape(builder, value, &result);
}

Value *tensor_conform(Builder *builder, const char *subject, Value *value, const Shape *shape) {
  if (shape_equal(shape, &value->shape)) return value;
  if (!check_extents(builder, subject, &value->shape, shape)) return NULL;
  return build_view(builder, shape, value, shape_variables(builder->context, shape));
}

Value *tensor_transpose(Builder *builder, Value *value, const int *permutation) {
  Shape shape = {.rank = value->shape.rank};
  Expr *indices[MAX_RANK] = {0};
  for (int i = 0; i < shape.rank; i++) {
    int axis = permutation[i];
    if (indices[axis]) return REJECT(builder, "expected a permutation, found axis %d twice", axis);
    shape.extents[i] = value->shape.extents[axis];
    indices[axis] = expr_variable(builder->context, i, shape.extents[i]);
  }
  return build_view(builder, &shape, value, indices);
}

Value *tensor_slice(Builder *builder, Value *value, const Span *spans) {
  Context *context = builder->context;
  Shape shape = value->shape;
  for (int i = 0; i < shape.rank; i++) {
    if (spans[i].count) shape.extents[i] = spans[i].count;
  }
  if (!check_shape(builder, &shape)) return NULL;
  Expr **indices = shape_variables(context, &shape);
  for (int i = 0; i < shape.rank; i++) {
    if (spans[i].count) indices[i] = expr_add(context, spans[i].start, expr_scale(context, indices[i], spans[i].step));
  }
  return build_view(builder, &shape, value, indices);
}

Value *tensor_slice_axis(Builder *builder, Value *value, int axis, Span span) {
  Span spans[MAX_RANK] = {0};
  spans[axis] = span;
  return tensor_slice(builder, value, spans);
}

Value *tensor_reverse(Builder *builder, Value *value, int axis) {
  Expr *extent = value->shape.extents[axis];
  return tensor_slice_axis(builder, value, axis, (Span){expr_offset(builder->context, extent, -1), extent, -1});
}

Value *tensor_select(Builder *builder, Value *value, int axis, Expr *index) {
  Shape shape = {0};
  Expr *indices[MAX_RANK];
  for (int i = 0; i < value->shape.rank; i++) {
    indices[i] = i == axis ? index : expr_variable(builder->context, shape.rank, value->shape.extents[i]);
    if (i != axis) shape.extents[shape.rank++] = value->shape.extents[i];
  }
  return build_view(builder, &shape, value, indices);
}

Value *tensor_tile(Builder *builder, Value *value, const Shape *repeats) {
  Context *context = builder->context;
  Shape shape = value->shape;
  for (int i = 0; i < shape.rank; i++) {
    if (!check_shape(builder, &(Shape){2, {repeats->extents[i], shape.extents[i]}})) return NULL;
    shape.extents[i] = expr_multiply(context, repeats->extents[i], shape.extents[i]);
  }
  if (!check_shape(builder, &shape)) return NULL;
  Expr **indices = shape_variables(context, &shape);
  for (int i = 0; i < shape.rank; i++) indices[i] = expr_modulo(context, indices[i], value->shape.extents[i]);
  return build_view(builder, &shape, value, indices);
}

typedef struct {
  Value *value;
  Expr *start;
} Part;

static Scalar *read_parts(Context *context, const Shape *shape, int axis, int count, const Part *parts) {
  Expr *position = expr_variable(context, axis, shape->extents[axis]);
  if (count == 1) {
    Expr **indices = shape_variables(context, shape);
    bool is_unit = expr_is(parts->value->shape.extents[axis], 1);
    indices[axis] = is_unit ? expr_constant(context, 0) : expr_subtract(context, position, parts->start);
    return scalar_read(context, parts->value, indices);
  }
  int half = count / 2;
  Scalar *low = read_parts(context, shape, axis, half, parts);
  Scalar *high = read_parts(context, shape, axis, count - half, parts + half);
  return scalar_guard(context, expr_subtract(context, position, parts[half].start), high, low);
}

Value *tensor_concatenate(Builder *builder, int count, Value *const *parts, int axis) {
  Context *context = builder->context;
  Shape shape = parts[0]->shape;
  Expr *total = expr_constant(context, 0);
  LIST(Part) filled = {0};
  for (int i = 0; i < count; i++) {
    const Shape *part = &parts[i]->shape;
    if (part->rank == shape.rank) shape.extents[axis] = part->extents[axis];
    if (!check_extents(builder, "the next part", part, &shape)) return NULL;
    for (int j = 0; j < shape.rank; j++) shape.extents[j] = extent_simpler(shape.extents[j], part->extents[j]);
    if (!expr_is(part->extents[axis], 0)) LIST_PUSH(&context->scratch, &filled, (Part){parts[i], total});
    shape.extents[axis] = total = expr_add(context, total, part->extents[axis]);
    if (!check_shape(builder, &shape)) return NULL;
  }
  if (filled.count <= 1) return filled.count ? filled.items[0].value : parts[0];
  return build_map(builder, &shape, read_parts(context, &shape, axis, filled.count, filled.items));
}

// The element of [0, extent) that repeats at `position`.
static Expr *repeated_position(Context *context, PadMode mode, Expr *position, Expr *extent) {
  Expr *last = expr_offset(context, extent, -1);
  if (mode == PAD_EDGE) return expr_clamp(context, position, expr_constant(context, 0), last);
  if (mode == PAD_WRAP) return expr_modulo(context, position, extent);
  Expr *period = expr_max(context, expr_scale(context, last, 2), expr_constant(context, 1));
  Expr *phase = expr_modulo(context, expr_max(context, position, expr_scale(context, position, -1)), period);
  return expr_min(context, phase, expr_subtract(context, period, phase));
}

// Where `position`, counted from the first element of `extent` before any was removed, reads in a repeating mode.
static Expr *repeated_index(Builder *builder, PadMode mode, Expr *position, Expr *extent, Expr *low, Expr *high) {
  Context *context = builder->context;
  Expr *zero = expr_constant(context, 0), *low_cut = expr_min(context, low, zero);
  Expr *kept = expr_add(context, extent, expr_add(context, low_cut, expr_min(context, high, zero)));
  Expr *adds_nothing = expr_scale(context, expr_max(context, low, high), -1);
  if (!require_that(builder, expr_max(context, expr_offset(context, kept, -1), adds_nothing),
                    "expected an element to repeat as padding, found a dimension of size %s",
                    describe_extent(context, kept))) {
    return NULL;
  }
  return expr_subtract(context, repeated_position(context, mode, expr_add(context, position, low_cut), kept), low_cut);
}

static Value *spread_out(Builder *builder, Value *value, int axis, Expr *gap, Scalar *fill) {
  Context *context = builder->context;
  Shape shape = value->shape;
  Expr *gap_count = expr_max(context, expr_offset(context, shape.extents[axis], -1), expr_constant(context, 0));
  if (!require_that(builder, gap, "expected interior padding of at least 0, found %s", describe_extent(context, gap)) ||
      !check_padding(builder, gap) || !check_shape(builder, &(Shape){2, {gap, gap_count}})) {
    return NULL;
  }
  shape.extents[axis] = expr_add(context, shape.extents[axis], expr_multiply(context, gap, gap_count));
  Expr **indices = shape_variables(context, &shape), *step = expr_offset(context, gap, 1);
  Expr *is_element = expr_scale(context, expr_modulo(context, indices[axis], step), -1);
  indices[axis] = expr_divide(context, indices[axis], step);
  return build_map(builder, &shape, scalar_guard(context, is_element, scalar_read(context, value, indices), fill));
}

Value *tensor_pad(Builder *builder, Value *value, const Padding *padding) {
  Context *context = builder->context;
  for (int i = 0; i < value->shape.rank; i++) {
    Expr *gap = padding->interior[i];
    if (gap && !expr_is(gap, 0)) value = spread_out(builder, value, i, gap, padding->fill);
    if (!value) return NULL;
  }
  Shape shape = value->shape;
  Expr *const *extents = value->shape.extents, *zero = expr_constant(context, 0), *indices[MAX_RANK];
  for (int i = 0; i < shape.rank; i++) {
    Expr *low = padding->low[i] ? padding->low[i] : zero, *high = padding->high[i] ? padding->high[i] : zero;
    if (!check_padding(builder, low) || !check_padding(builder, high)) return NULL;
    shape.extents[i] = expr_add(context, extents[i], expr_add(context, low, high));
    indices[i] = expr_subtract(context, expr_variable(context, i, shape.extents[i]), low);
    if (padding->mode == PAD_CONSTANT || (low->bounds.max <= 0 && high->bounds.max <= 0)) continue;
    indices[i] = repeated_index(builder, padding->mode, indices[i], extents[i], low, high);
    if (!indices[i]) return NULL;
  }
  if (!check_shape(builder, &shape)) return NULL;
  Scalar *element = scalar_read(context, value, indices);
  for (int i = shape.rank; padding->mode == PAD_CONSTANT && i-- > 0;) {
    element = scalar_guard_range(context, indices[i], extents[i], element, padding->fill);
  }
  return build_map(builder, &shape, element);
}

Value *tensor_move_axis(Builder *builder, Value *value, int from, int to) {
  if (!value || from == to) return value;
  int permutation[MAX_RANK];
  for (int i = 0, next = 0; i < value->shape.rank; i++) {
    if (next == from) next++;
    permutation[i] = i == to ? from : next++;
  }
  return tensor_transpose(builder, value, permutation);
}
