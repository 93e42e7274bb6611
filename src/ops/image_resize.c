#include "ops/image_resize.h"

#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/check.h"
#include "ops/reduction.h"

static Scalar *spread_evenly(Math m, const ResizedDimension *dimension, Scalar *i, Scalar *length, Scalar *if_single) {
  Scalar *steps = plus(m, size_of(m, dimension->count), -1);
  return choose(m, is_above(m, steps, 0), divide(m, multiply(m, i, length), steps), if_single);
}

static Scalar *cropped_position(Math m, const ResizedDimension *dimension, Scalar *i, Scalar *last) {
  Scalar *start = converted(m, dimension->start);
  Scalar *length = multiply(m, subtract(m, converted(m, dimension->end), start), last);
  return add(m, multiply(m, start, last), spread_evenly(m, dimension, i, length, times(m, length, 0.5)));
}

static Scalar *unscale(Math m, const ResizedDimension *dimension, Scalar *x) {
  return divide(m, multiply(m, x, converted(m, dimension->denominator)), converted(m, dimension->numerator));
}

// Where result `index` lies in a dimension of `extent`.
static Scalar *position_of(Math m, Alignment alignment, const ResizedDimension *dimension, Expr *index, Expr *extent) {
  Scalar *i = size_of(m, index), *n = size_of(m, extent), *r = size_of(m, dimension->count);
  Scalar *centre = unscale(m, dimension, plus(m, i, 0.5));
  switch (alignment) {
    case ALIGN_CENTRES: return plus(m, centre, -0.5);
    case ALIGN_CENTRES_SYMMETRIC:
      return add(m, times(m, subtract(m, n, unscale(m, dimension, r)), 0.5), plus(m, centre, -0.5));
    case ALIGN_CENTRES_UNLESS_ONE: return except(m, equals(m, r, 1), 0, plus(m, centre, -0.5));
    case ALIGN_CORNERS: return spread_evenly(m, dimension, i, plus(m, n, -1), number(m, 0));
    case ALIGN_ORIGINS: return unscale(m, dimension, i);
    case ALIGN_CROP: return cropped_position(m, dimension, i, plus(m, n, -1));
    default: return centre;
  }
}

static Scalar *own_position(Context *context, const Resize *resize, const ResizedDimension *dimension, Expr *extent) {
  Math m = {context, resize->filter.kind == FILTER_NEAREST ? dimension->numerator->type : TYPE_F64};
  // The ends of a crop must round as the floats that they came in do, or the last element could fall just outside.
  if (resize->alignment == ALIGN_CROP) m.type = type_computed_in(dimension->start->type);
  return position_of(m, resize->alignment, dimension, expr_variable(context, dimension->axis, dimension->count),
                     extent);
}

// The scale if it is known to be a whole number, else 0.
static int64_t whole_factor(Context *context, const ResizedDimension *dimension, Expr *extent) {
  Math m = {context, TYPE_F64};
  Scalar *scale = divide(m, converted(m, dimension->numerator), converted(m, dimension->denominator));
  int64_t factor = 0;
  if (scale->opcode == SCALAR_CONSTANT) {
    if (is_whole(m, scale)->bits) factor = bits_to_integer(TYPE_F64, scale->bits);
  } else if (dimension->numerator == size_of(m, dimension->count) && dimension->denominator == size_of(m, extent)) {
    factor = expr_estimate(expr_divide(context, dimension->count, extent));
  }
  return factor > 0 && factor <= INT32_MAX && expr_scale(context, extent, factor) == dimension->count ? factor : 0;
}

// Whether a whole `factor` just repeats each element that many times.
static bool only_repeats(const Resize *resize, int64_t factor) {
  Alignment alignment = resize->alignment;
  NearestRule rule = resize->nearest_rule;
  if (!factor || alignment == ALIGN_CROP) return false;
  if (factor == 1) return true;
  if (resize->filter.kind != FILTER_NEAREST || alignment == ALIGN_CORNERS) return false;
  if (alignment == ALIGN_ORIGINS || alignment == ALIGN_CENTRE_TO_ORIGIN)
    return rule == NEAREST_FLOOR || rule == NEAREST_CEIL_IF_SHRINKING;
  return rule == NEAREST_HALF_DOWN || rule == NEAREST_HALF_UP;
}

static Scalar *round_position(Context *context, NearestRule rule, const ResizedDimension *dimension, Scalar *position) {
  Math m = {context, position->type};
  Scalar *below = unary(m, SCALAR_FLOOR, position), *above = unary(m, SCALAR_CEIL, position);
  // A scale such as 1.3 has no exact f32, so a position that is meant to be a half may miss it, as in ONNX Runtime.
  double slack = m.type == TYPE_F32 ? 1e-6 : 0;
  switch (rule) {
    case NEAREST_HALF_DOWN: return choose(m, is_above(m, subtract(m, position, below), 0.5 + slack), above, below);
    case NEAREST_HALF_UP: return choose(m, is_below(m, subtract(m, position, below), 0.5 - slack), below, above);
    case NEAREST_FLOOR: return below;
    case NEAREST_CEIL: return above;
    default: return choose(m, is_less(m, dimension->numerator, dimension->denominator), above, below);
  }
}

// The filter spans 1 / scale times its usual width. The taps are a table [result, tap], and a loop sums over them.
static Value *resize_antialiased(Builder *builder, Value *value, const Shape *shape, Filter filter,
                                 const ResizedDimension *dimension, Scalar *position) {
  Context *context = builder->context;
  Math m = {context, position->type};
  int axis = dimension->axis;
  // The count is at most half an element more than extent * scale.
  Expr *extent = value->shape.extents[axis], *least = expr_constant(context, filter_radius(filter));
  Expr *halves =
      expr_max(context, expr_offset(context, expr_scale(context, dimension->count, 2), -1), expr_constant(context, 1));
  Expr *radius =
      expr_max(context, least, expr_ceil_divide(context, expr_scale(context, extent, 2 * least->value), halves));
  Shape taps = *shape;
  taps.extents[taps.rank++] = expr_scale(context, radius, 2);
  Expr *tap = expr_variable(context, shape->rank, taps.extents[shape->rank]);
  Scalar *index = add(m, unary(m, SCALAR_FLOOR, position),
                      size_of(m, expr_offset(context, expr_subtract(context, tap, radius), 1)));
  Scalar *distance = divide(m, subtract(m, index, position), at_least(m, unscale(m, dimension, number(m, 1)), 1));
  Scalar *weight = filter_weight(context, filter, distance, index, extent);
  weight = broadcast_tabulate(builder, &taps, scalar_convert(context, interpolation_type(value->type), weight));

  Reduction sum = {.shape = *shape, .reduced = {1, {taps.extents[shape->rank]}}}, total = sum;
  for (int i = 0; i < shape->rank; i++)
    if (i != axis) total.shape.extents[i] = expr_constant(context, 1);
  Scalar *accumulator = scalar_accumulator(context, weight->type, 0);
  Value *totals = reduction_build(builder, &total, SCALAR_ADD, weight, accumulator);
  Expr **at = shape_variables(context, shape);
  at[axis] = expr_data(context, broadcast_tabulate(builder, &taps, scalar_convert(context, TYPE_I64, index)), extent);
  return reduction_build(builder, &sum, SCALAR_ADD,
                         interpolation_term(context, weight, scalar_read(context, value, at)),
                         divide(m, accumulator, broadcast_read(context, totals, shape)));
}

static Value *resize_dimension(Builder *builder, Value *value, const Resize *resize,
                               const ResizedDimension *dimension) {
  Context *context = builder->context;
  int axis = dimension->axis;
  Shape shape = value->shape;
  shape.extents[axis] = dimension->count;
  Expr **at = shape_variables(context, &shape), *extent = value->shape.extents[axis];
  int64_t factor = whole_factor(context, dimension, extent);
  if (only_repeats(resize, factor)) {
    at[axis] = expr_divide(context, at[axis], expr_constant(context, factor));
    return build_map(builder, &shape, scalar_read(context, value, at));
  }
  Scalar *position = own_position(context, resize, dimension, extent);
  if (resize->filter.kind == FILTER_NEAREST) {
    position = round_position(context, resize->nearest_rule, dimension, position);
  } else if (resize->antialiases && !factor) {
    return resize_antialiased(builder, value, &shape, resize->filter, dimension, position);
  }
  Taps taps = interpolation_taps(builder, &shape, value, axis, resize->filter, position);
  return build_map(builder, &shape, interpolate(context, value, at, 1, &taps));
}

// Gives the result the type of `operand`, and fills what lies outside a crop.
static Value *finish(Builder *builder, const Value *operand, Value *result, const Resize *resize) {
  Context *context = builder->context;
  const Shape *shape = &result->shape;
  Scalar *element = broadcast_read(context, result, shape);
  for (int i = 0; resize->alignment == ALIGN_CROP && i < resize->count; i++) {
    const ResizedDimension *dimension = &resize->dimensions[i];
    Expr *extent = operand->shape.extents[dimension->axis];
    Scalar *position = own_position(context, resize, dimension, extent);
    Math m = {context, position->type};
    Scalar *is_outside = either(m, is_below(m, position, 0), is_less(m, plus(m, size_of(m, extent), -1), position));
    element =
        except((Math){context, element->type}, broadcast_tabulate(builder, shape, is_outside), resize->fill, element);
  }
  if (type_is_float(element->type) && !type_is_float(operand->type))
    element = scalar_unary(context, SCALAR_ROUND_EVEN, element);
  return build_map(builder, shape, scalar_convert(context, operand->type, element));
}

Value *tensor_resize(Builder *builder, Value *value, const Resize *resize) {
  Shape shape = value->shape;
  const ResizedDimension *by_axis[MAX_RANK] = {0};
  for (int i = 0; i < resize->count; i++) {
    by_axis[resize->dimensions[i].axis] = &resize->dimensions[i];
    shape.extents[resize->dimensions[i].axis] = resize->dimensions[i].count;
  }
  if (!check_interpolable(builder, value, &shape) || !check_rank(builder, shape.rank + resize->antialiases))
    return NULL;
  // Dimensions shrink from the outside in and then grow from the inside out, so that the innermost, whose taps are
  // gathers, is resized while the tensor is at its smallest.
  Value *result = value;
  for (int step = 0; step < 2 * shape.rank; step++) {
    bool may_grow = step >= shape.rank;
    int axis = may_grow ? 2 * shape.rank - 1 - step : step;
    bool grows = expr_estimate(shape.extents[axis]) >= expr_estimate(value->shape.extents[axis]);
    if (by_axis[axis] && grows == may_grow) result = resize_dimension(builder, result, resize, by_axis[axis]);
  }
  return finish(builder, value, result, resize);
}
