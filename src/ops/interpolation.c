#include "ops/interpolation.h"

#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/check.h"

ElementType interpolation_type(ElementType type) { return type_is_float(type) ? type_computed_in(type) : TYPE_F64; }

// Keys, "Cubic convolution interpolation for digital image processing", equation 4, factored so that whole distances
// give exact zeros.
static Scalar *cubic_weight(Math m, double a, Scalar *x) {
  Scalar *near = multiply(m, plus(m, x, -1), plus(m, subtract(m, times(m, square(m, x), a + 2), x), -1));
  Scalar *far = times(m, multiply(m, plus(m, x, -1), square(m, plus(m, x, -2))), a);
  return except(m, is_above(m, x, 2), 0, choose(m, is_above(m, x, 1), far, near));
}

Scalar *filter_weight(Context *context, Filter filter, Scalar *distance, Scalar *index, Expr *extent) {
  Math m = {context, distance->type};
  Scalar *x = magnitude(m, distance), *weight = number(m, 1);
  if (filter.kind == FILTER_LINEAR) weight = at_least(m, one_minus(m, x), 0);
  if (filter.kind == FILTER_CUBIC) weight = cubic_weight(m, filter.cubic_coefficient, x);
  if (filter.border != BORDER_ZERO && filter.border != BORDER_EXCLUDED) return weight;
  return except(m, either(m, is_below(m, index, 0), is_less(m, plus(m, size_of(m, extent), -1), index)), 0, weight);
}

bool check_interpolable(Builder *builder, const Value *value, const Shape *result) {
  Context *context = builder->context;
  Expr *has_elements = expr_constant(context, 0), *needs_none = expr_constant(context, -1);
  for (int i = 0; i < value->shape.rank; i++)
    has_elements = expr_min(context, has_elements, expr_offset(context, value->shape.extents[i], -1));
  for (int i = 0; i < result->rank; i++)
    needs_none = expr_max(context, needs_none, expr_scale(context, result->extents[i], -1));
  return check_shape(builder, result) &&
         require_that(builder, expr_max(context, has_elements, needs_none),
                      "expected elements to interpolate, found shape %s", describe_shape(context, &value->shape));
}

// The other borders leave it to the clamping of every index from data.
static Scalar *fold_index(Math m, Border border, Scalar *index, Expr *extent) {
  if (border != BORDER_REFLECT && border != BORDER_MIRROR) return index;
  int repeats = border == BORDER_MIRROR;
  Scalar *period = at_least(m, times(m, plus(m, size_of(m, extent), repeats - 1), 2), 1);
  Scalar *phase = subtract(m, index, multiply(m, period, unary(m, SCALAR_FLOOR, divide(m, index, period))));
  return binary(m, SCALAR_MIN, phase, subtract(m, plus(m, period, -repeats), phase));
}

Taps interpolation_taps(Builder *builder, const Shape *shape, const Value *value, int axis, Filter filter,
                        Scalar *position) {
  Context *context = builder->context;
  Math m = {context, position->type};
  Expr *extent = value->shape.extents[axis];
  bool is_nearest = filter.kind == FILTER_NEAREST;
  Taps taps = {.axis = axis, .count = is_nearest ? 1 : 2 * filter_radius(filter)};
  Scalar *first = is_nearest ? unary(m, SCALAR_ROUND_EVEN, position)
                             : plus(m, unary(m, SCALAR_FLOOR, position), 1 - filter_radius(filter));
  Scalar *total = number(m, 0);
  ElementType index_type = extent->bounds.max <= INT32_MAX ? TYPE_I32 : TYPE_I64;
  for (int i = 0; i < taps.count; i++) {
    Scalar *index = plus(m, first, i);
    taps.weights[i] = filter_weight(context, filter, subtract(m, index, position), index, extent);
    total = add(m, total, taps.weights[i]);
    index = scalar_convert(context, index_type, fold_index(m, filter.border, index, extent));
    taps.indices[i] =
        expr_data(context, scalar_convert(context, TYPE_I64, broadcast_tabulate(builder, shape, index)), extent);
  }
  for (int i = 0; i < taps.count; i++) {
    Scalar *weight = filter.border == BORDER_EXCLUDED ? divide(m, taps.weights[i], total) : taps.weights[i];
    taps.weights[i] =
        broadcast_tabulate(builder, shape, scalar_convert(context, interpolation_type(value->type), weight));
  }
  return taps;
}

static Scalar *unless_weightless(Context *context, Scalar *weight, Scalar *element) {
  Math m = {context, weight->type};
  return choose(m, equals(m, weight, 0), scalar_number(context, element->type, 0), element);
}

Scalar *interpolation_term(Context *context, Scalar *weight, Scalar *element) {
  Math m = {context, weight->type};
  return multiply(m, weight, unless_weightless(context, weight, scalar_convert(context, m.type, element)));
}

Scalar *interpolate(Context *context, Value *value, Expr **at, int count, const Taps *taps) {
  if (!count) return scalar_read(context, value, at);
  Scalar *sum = NULL;
  for (int i = 0; i < taps->count; i++) {
    at[taps->axis] = taps->indices[i];
    Scalar *element = interpolate(context, value, at, count - 1, taps + 1);
    if (taps->count == 1) return unless_weightless(context, taps->weights[0], element);
    Scalar *term = interpolation_term(context, taps->weights[i], element);
    sum = sum ? scalar_binary(context, SCALAR_ADD, sum, term) : term;
  }
  return sum;
}
