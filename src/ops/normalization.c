#include "ops/normalization.h"

#include "ops/broadcast.h"
#include "ops/check.h"
#include "ops/formula.h"
#include "ops/view.h"

static Scalar *deviation_of(Context *context, Scalar *variance, double epsilon) {
  Scalar *padded = scalar_binary(context, SCALAR_ADD, variance, scalar_number(context, variance->type, epsilon));
  return scalar_unary(context, SCALAR_SQRT, padded);
}

// Sums the squares of the distances from `mean` (optional), and stores `result`.
static Value *sum_squares(Builder *builder, const Reduction *reduction, Value *value, Value *mean, Scalar *result) {
  Context *context = builder->context;
  Scalar *element = reduction_read(context, reduction, value);
  if (mean)
    element = scalar_binary(context, SCALAR_SUBTRACT, element, broadcast_read(context, mean, &reduction->shape));
  return reduction_build(builder, reduction, SCALAR_ADD, scalar_binary(context, SCALAR_MULTIPLY, element, element),
                         result);
}

Moments tensor_moments(Builder *builder, Value *value, AxisSet axes, double epsilon, bool is_centred) {
  Context *context = builder->context;
  Reduction reduction = reduction_over(context, &value->shape, axes, true);
  Scalar *element = reduction_read(context, &reduction, value),
         *mean = reduction_mean(context, &reduction, element->type);
  Moments moments = {.mean = is_centred ? reduction_build(builder, &reduction, SCALAR_ADD, element, mean) : NULL};
  moments.inverse_deviation = sum_squares(builder, &reduction, value, moments.mean,
                                          formula_reciprocal(context, deviation_of(context, mean, epsilon)));
  return moments;
}

Value *tensor_variance(Builder *builder, Value *value, AxisSet axes, Value *mean) {
  Reduction reduction = reduction_over(builder->context, &value->shape, axes, true);
  return sum_squares(builder, &reduction, value, mean, reduction_mean(builder->context, &reduction, mean->type));
}

// `left` combined with the element of `right`, in the type of `left`.
static Scalar *combine(Context *context, ScalarOpcode opcode, Scalar *left, Value *right, const Shape *shape) {
  if (!right) return left;
  return scalar_binary(context, opcode, left,
                       scalar_convert(context, left->type, broadcast_read(context, right, shape)));
}

Value *tensor_normalize(Builder *builder, Value *value, Moments moments, Value *scale, Value *bias) {
  Context *context = builder->context;
  const Shape *shape = &value->shape;
  if (!check_broadcasts_to(builder, "the scale", scale, shape)) return NULL;
  if (bias && !check_broadcasts_to(builder, "the bias", bias, shape)) return NULL;
  Scalar *result = broadcast_read_widened(context, value, shape);
  result = combine(context, SCALAR_SUBTRACT, result, moments.mean, shape);
  result = combine(context, SCALAR_MULTIPLY, result, moments.inverse_deviation, shape);
  result = combine(context, SCALAR_MULTIPLY, result, scale, shape);
  result = combine(context, SCALAR_ADD, result, bias, shape);
  return build_map(builder, shape, scalar_convert(context, scale->type, result));
}

// `value` in `shape`, with the dimension at `axis` split into groups and their members.
static Value *split_into_groups(Builder *builder, Value *value, const Shape *shape, int axis, Expr *groups) {
  Shape grouped = {0};
  for (int i = 0; i < shape->rank; i++) {
    if (i == axis) grouped.extents[grouped.rank++] = groups;
    grouped.extents[grouped.rank++] =
        i == axis ? expr_divide(builder->context, shape->extents[i], groups) : shape->extents[i];
  }
  return tensor_reshape(builder, value, &grouped);
}

Value *tensor_group_normalize(Builder *builder, Value *value, int channel_axis, int64_t group_count, double epsilon,
                              Expr *length, Value *scale, Value *bias) {
  Context *context = builder->context;
  const Shape *shape = &value->shape;
  if (!check_rank(builder, shape->rank + 1) ||
      !check_divides(builder, "channels", shape->extents[channel_axis], group_count) ||
      !check_extents(builder, "the scale", &scale->shape, &(Shape){1, {length}}) ||
      !check_extents(builder, "the bias", &bias->shape, &(Shape){1, {length}}))
    return NULL;
  Expr *groups = expr_constant(context, group_count);
  Shape aligned = *shape;
  for (int i = 0; i < shape->rank; i++) aligned.extents[i] = i == channel_axis ? length : expr_constant(context, 1);
  Value *operands[] = {value, scale, bias};
  for (int i = 0; i < COUNT_OF(operands); i++) {
    operands[i] = split_into_groups(builder, operands[i], i ? &aligned : shape, channel_axis, groups);
    if (!operands[i]) return NULL;
  }
  AxisSet axes = axes_between(1, shape->rank + 1) & ~axis_bit(channel_axis);
  Value *result = tensor_normalize(builder, operands[0], tensor_moments(builder, operands[0], axes, epsilon, true),
                                   operands[1], operands[2]);
  return result ? tensor_reshape(builder, result, shape) : NULL;
}

Value *tensor_batch_normalize(Builder *builder, Value *value, const BatchStatistics *statistics) {
  Context *context = builder->context;
  const Shape *shape = &value->shape, *channels = &statistics->scale->shape;
  if (!check_broadcasts_to(builder, "the scale", statistics->scale, shape)) return NULL;
  ElementType type = type_computed_in(value->type);
  Scalar *gain = scalar_convert(context, type, broadcast_read(context, statistics->scale, channels));
  Scalar *bias = scalar_convert(context, type, broadcast_read(context, statistics->bias, channels));
  Scalar *mean = scalar_convert(context, type, broadcast_read(context, statistics->mean, channels));
  Scalar *variance = scalar_convert(context, type, broadcast_read(context, statistics->variance, channels));
  Value *scale =
      build_map(builder, channels,
                scalar_binary(context, SCALAR_DIVIDE, gain, deviation_of(context, variance, statistics->epsilon)));
  Value *shift = build_map(
      builder, channels,
      scalar_binary(context, SCALAR_SUBTRACT, bias, combine(context, SCALAR_MULTIPLY, mean, scale, channels)));
  Scalar *scaled = combine(context, SCALAR_MULTIPLY, broadcast_read_widened(context, value, shape), scale, shape);
  return build_map(builder, shape,
                   scalar_convert(context, value->type, combine(context, SCALAR_ADD, scaled, shift, shape)));
}
