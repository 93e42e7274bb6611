#include "ops/softmax.h"

#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/formula.h"

// The greatest element of each row, or `least` (optional) if that is greater.
static Value *row_maxima(Builder *builder, const Reduction *reduction, Value *value, Scalar *least) {
  Context *context = builder->context;
  Scalar *element = reduction_read(context, reduction, value), *result = scalar_accumulator(context, element->type, 0);
  if (least) result = scalar_binary(context, SCALAR_MAX, result, least);
  return reduction_build(builder, reduction, SCALAR_MAX, element, result);
}

// x - max(x), at the variables of the operand's shape.
static Scalar *subtract_maximum(Context *context, Value *value, Value *maxima) {
  return scalar_binary(context, SCALAR_SUBTRACT, broadcast_read_widened(context, value, &value->shape),
                       broadcast_read(context, maxima, &value->shape));
}

// exp(x - maximum) / total, where `total` is a function of accumulator 0, the sum of a row's numerators.
static Value *share_out(Builder *builder, const Reduction *reduction, Value *value, Value *maxima, Scalar *total) {
  Context *context = builder->context;
  const Shape *shape = &value->shape;
  Value *powers =
      build_map(builder, shape, scalar_unary(context, SCALAR_EXP, subtract_maximum(context, value, maxima)));
  Value *scales = reduction_build(builder, reduction, SCALAR_ADD, reduction_read(context, reduction, powers),
                                  formula_reciprocal(context, total));
  Scalar *result = scalar_binary(context, SCALAR_MULTIPLY, broadcast_read(context, powers, shape),
                                 broadcast_read(context, scales, shape));
  return build_map(builder, shape, scalar_convert(context, value->type, result));
}

Value *tensor_softmax(Builder *builder, Value *value, AxisSet axes) {
  Reduction reduction = reduction_over(builder->context, &value->shape, axes, true);
  Value *maxima = row_maxima(builder, &reduction, value, NULL);
  return share_out(builder, &reduction, value, maxima, scalar_accumulator(builder->context, maxima->type, 0));
}

// A finite maximum makes every power in a row of -inf 0. Any other row's total is at least 1.
Value *tensor_masked_softmax(Builder *builder, Value *value, AxisSet axes, Value *sinks) {
  Context *context = builder->context;
  Reduction reduction = reduction_over(context, &value->shape, axes, true);
  ElementType type = type_computed_in(value->type);
  FloatLandmarks landmarks = float_landmarks(type);
  Scalar *least = scalar_bits(context, type, landmarks.sign | landmarks.largest);
  if (sinks)
    least = scalar_binary(context, SCALAR_MAX, least, broadcast_read_widened(context, sinks, &reduction.shape));
  Value *maxima = row_maxima(builder, &reduction, value, least);
  Scalar *total = scalar_accumulator(context, type, 0);
  if (sinks) {
    Scalar *shifted = scalar_binary(context, SCALAR_SUBTRACT, broadcast_read_widened(context, sinks, &reduction.shape),
                                    broadcast_read(context, maxima, &reduction.shape));
    total = scalar_binary(context, SCALAR_ADD, total, scalar_unary(context, SCALAR_EXP, shifted));
  }
  return share_out(builder, &reduction, value, maxima,
                   scalar_binary(context, SCALAR_MAX, total, scalar_number(context, type, 1)));
}

// log(sum(power)). The powers that are 1, as those of a row's maxima, are counted apart: 1 would swallow a sum of small
// terms.
static Value *log_of_total(Builder *builder, const Reduction *reduction, Scalar *power, Scalar *is_one) {
  Math m = {builder->context, power->type};
  Scalar *sum = scalar_accumulator(m.context, m.type, 0);
  Value *counts = reduction_build(builder, reduction, SCALAR_ADD, scalar_convert(m.context, m.type, is_one), sum);
  Scalar *ones = broadcast_read(m.context, counts, &reduction->shape);
  return reduction_build(builder, reduction, SCALAR_ADD, choose(m, is_one, number(m, 0), power),
                         choose(m, equals(m, ones, 0), unary(m, SCALAR_LOG, sum),
                                unary(m, SCALAR_LOG1P, add(m, sum, subtract(m, ones, number(m, 1))))));
}

static const Scalar *without_conversion(const Scalar *value) {
  bool converts_floats =
      value->opcode == SCALAR_CONVERT && type_computed_in(value->type) == type_computed_in(value->operands[0]->type);
  return converts_floats ? value->operands[0] : value;
}

// The term, if `value` is a plain sum over a tensor of exponentials; else NULL.
static Scalar *summed_power(Context *context, const Value *value) {
  if (!value_is(value, OP_GENERIC) || value->op->accumulators.count != 1) return NULL;
  Accumulator accumulator = value->op->accumulators.items[0];
  Scalar *update = accumulator.update, *sum = scalar_accumulator(context, update->type, 0);
  if (update->opcode != SCALAR_ADD || accumulator.initial != scalar_identity(context, SCALAR_ADD, update->type) ||
      without_conversion(value->op->stores.items[0].value) != sum)
    return NULL;
  Scalar *term = update->operands[update->operands[0] == sum];
  const Value *powers = without_conversion(term)->tensor;
  if (update != scalar_binary(context, SCALAR_ADD, sum, term) || !powers || !value_is(powers, OP_GENERIC)) return NULL;
  return without_conversion(powers->op->stores.items[0].value)->opcode == SCALAR_EXP ? term : NULL;
}

Value *tensor_log(Builder *builder, Value *value) {
  Context *context = builder->context;
  const Shape *shape = &value->shape;
  Scalar *power = summed_power(context, value);
  const Domain *domain = power ? &value->op->domain : NULL;
  if (!power || domain->count - shape->rank > MAX_RANK)
    return build_map(builder, shape, scalar_unary(context, SCALAR_LOG, broadcast_read(context, value, shape)));
  Reduction reduction = {.shape = *shape, .reduced.rank = domain->count - shape->rank};
  for (int i = 0; i < reduction.reduced.rank; i++) reduction.reduced.extents[i] = domain->extents[shape->rank + i];
  Value *logarithms = log_of_total(builder, &reduction, power, equals((Math){context, power->type}, power, 1));
  return build_map(builder, shape, scalar_convert(context, value->type, broadcast_read(context, logarithms, shape)));
}

Value *tensor_log_softmax(Builder *builder, Value *value, AxisSet axes) {
  Context *context = builder->context;
  const Shape *shape = &value->shape;
  Reduction reduction = reduction_over(context, shape, axes, true);
  Value *shifted =
      build_map(builder, shape, subtract_maximum(context, value, row_maxima(builder, &reduction, value, NULL)));
  Scalar *element = reduction_read(context, &reduction, shifted);
  Math m = {context, element->type};
  Value *logarithms = log_of_total(builder, &reduction, unary(m, SCALAR_EXP, element), equals(m, element, 0));
  Scalar *result = scalar_binary(context, SCALAR_SUBTRACT, broadcast_read(context, shifted, shape),
                                 broadcast_read(context, logarithms, shape));
  return build_map(builder, shape, scalar_convert(context, value->type, result));
}

Value *tensor_hardmax(Builder *builder, Value *value, AxisSet axes) {
  Context *context = builder->context;
  const Shape *shape = &value->shape;
  Reduction reduction = reduction_over(context, shape, axes, true);
  Value *firsts =
      reduction_build_position(builder, &reduction, SCALAR_MAX, reduction_read(context, &reduction, value),
                               scalar_index(context, shape_linearize(context, shape, reduction.indices)), false);
  Scalar *own = scalar_index(context, shape_linearize(context, shape, shape_variables(context, shape)));
  Scalar *is_first = scalar_binary(context, SCALAR_EQUAL, own, broadcast_read(context, firsts, shape));
  return build_map(builder, shape, scalar_convert(context, value->type, is_first));
}
