#include "ops/quantization.h"

#include <string.h>

#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/reduction.h"

Shape quantization_blocks(Context *context, const Shape *shape, int block_axis, int64_t block_size) {
  Shape blocks = *shape;
  blocks.extents[block_axis] =
      expr_ceil_divide(context, shape->extents[block_axis], expr_constant(context, block_size));
  return blocks;
}

Value *tensor_collapse_uniform(Builder *builder, Value *value) {
  if (!value || !value_is(value, OP_CONSTANT) || !value->shape.rank) return value;
  int64_t count = shape_element_count(builder->context, &value->shape)->value, bytes = type_bytes(value->type);
  const char *data = value->op->data;
  if (!count || memcmp(data, data + bytes, (size_t)((count - 1) * bytes)) != 0) return value;
  return build_constant(builder, value->type, &(Shape){0}, data);
}

static Scalar *read_parameter(Math m, Value *parameter, const Quantization *quantization, const Shape *shape) {
  Context *context = m.context;
  if (!quantization->block_size || !parameter->shape.rank)
    return scalar_convert(context, m.type, broadcast_read(context, parameter, shape));
  Expr **indices = shape_variables(context, shape);
  for (int i = 0; i < shape->rank; i++) {
    indices[i] = i == quantization->block_axis
                     ? expr_divide(context, indices[i], expr_constant(context, quantization->block_size))
                     : broadcast_index(context, indices[i], parameter->shape.extents[i], shape->extents[i]);
  }
  return scalar_convert(context, m.type, scalar_read(context, parameter, indices));
}

Value *tensor_dequantize(Builder *builder, Value *codes, Quantization quantization, ElementType type) {
  Math m = {builder->context, type_computed_in(type)};
  const Shape *shape = &codes->shape;
  Scalar *x = scalar_convert(m.context, m.type, broadcast_read(m.context, codes, shape));
  if (quantization.zero_point) x = subtract(m, x, read_parameter(m, quantization.zero_point, &quantization, shape));
  if (quantization.scale) x = multiply(m, x, read_parameter(m, quantization.scale, &quantization, shape));
  return build_map(builder, shape, scalar_convert(m.context, type, x));
}

Value *tensor_quantize(Builder *builder, Value *value, Quantization quantization, Rounding rounding) {
  Math m = {builder->context, rounding.precision};
  const Shape *shape = &value->shape;
  Scalar *x = scalar_convert(m.context, m.type, broadcast_read(m.context, value, shape));
  if (quantization.scale) x = divide(m, x, read_parameter(m, quantization.scale, &quantization, shape));
  m.type = type_computed_in(m.type);
  x = scalar_convert(m.context, m.type, x);
  if (type_is_integer(rounding.type)) x = unary(m, SCALAR_ROUND_EVEN, x);
  if (quantization.zero_point) x = add(m, x, read_parameter(m, quantization.zero_point, &quantization, shape));
  if (type_is_float(rounding.type) && !rounding.overflows) {
    double largest = bits_to_double(rounding.type, float_landmarks(rounding.type).largest);
    x = at_most(m, at_least(m, x, -largest), largest);
  }
  return build_map(builder, shape, scalar_convert(m.context, rounding.type, x));
}

static Scalar *read_extreme(Builder *builder, Value *value, ReductionKind kind) {
  Value *extreme = tensor_reduce(builder, value, kind, axes_between(0, value->shape.rank), false);
  return scalar_convert(builder->context, TYPE_F32, scalar_read(builder->context, extreme, NULL));
}

Value *tensor_quantize_by_range(Builder *builder, Value *value, Quantization *quantization) {
  Math m = {builder->context, TYPE_F32};
  Scalar *low = at_most(m, read_extreme(builder, value, REDUCE_MIN), 0);
  Scalar *high = at_least(m, read_extreme(builder, value, REDUCE_MAX), 0);
  Scalar *step = except(m, is_equal(m, low, high), 1, divide(m, subtract(m, high, low), number(m, UINT8_MAX)));
  Value *scale = build_map(builder, &(Shape){0}, step);
  Scalar *steps = unary(m, SCALAR_ROUND_EVEN, negate(m, divide(m, low, scalar_read(m.context, scale, NULL))));
  *quantization = (Quantization){
      .scale = scale, .zero_point = build_map(builder, &(Shape){0}, scalar_convert(m.context, TYPE_U8, steps))};
  return tensor_quantize(builder, value, *quantization, (Rounding){.type = TYPE_U8, .precision = TYPE_F32});
}

Scalar *quantization_level(Builder *builder, const float *levels, Scalar *code) {
  Context *context = builder->context;
  Shape shape = {1, {expr_constant(context, LEVEL_COUNT)}};
  Expr *index = expr_data(context, scalar_convert(context, TYPE_I64, code), shape.extents[0]);
  return scalar_read(context, build_constant(builder, TYPE_F32, &shape, levels), &index);
}

Value *tensor_scale_sums(Builder *builder, Value *sums, double alpha, Value *left, Value *right, Value *divisor) {
  Math m = {builder->context, TYPE_F32};
  Shape shape;
  Scalar *scales[3];
  int count = divisor ? 3 : 2;
  if (!sums || !broadcast_operands(builder, count, (Value *[]){left, right, divisor}, &shape, scales)) return NULL;
  for (int i = 0; i < count; i++) scales[i] = scalar_convert(m.context, m.type, scales[i]);
  Scalar *factor = multiply(m, times(m, scales[0], alpha), scales[1]);
  Value *factors = build_map(builder, &shape, divisor ? divide(m, factor, scales[2]) : factor);
  return tensor_dequantize(builder, sums, (Quantization){.scale = factors}, m.type);
}
