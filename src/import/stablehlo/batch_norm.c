// Batch normalisation, for inference, training and its gradient. Floats narrower than f32 are computed in f32.
#include "import/stablehlo/operands.h"
#include "import/stablehlo/tables.h"
#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/normalization.h"
#include "ops/view.h"

enum { MAX_STATISTICS = 4 };

typedef struct {
  const Shape *shape;
  Shape features, kept;  // Of a statistic: alone, and with the operand's rank.
  AxisSet others;
  double epsilon;
  Value *statistics[MAX_STATISTICS];  // The operands after the first, with its rank.
} BatchNorm;

static bool read_batch_norm(Operation *op, int statistic_count, BatchNorm *norm) {
  Value *operand = op->inputs[0];
  if (!type_is_float(operand->type))
    return REJECT(op->builder, "expected an operand of floats, found %s", type_info[operand->type].spelling);
  int axis;
  if (!operation_axis(op, "feature_index", operand->shape.rank, &axis) || !operation_required(op, "epsilon"))
    return false;
  *norm = (BatchNorm){.shape = &operand->shape,
                      .features = {1, {operand->shape.extents[axis]}},
                      .others = axes_between(0, operand->shape.rank) & ~axis_bit(axis),
                      .epsilon = operation_number(op, "epsilon", 0)};
  norm->kept = reduction_over(op->context, norm->shape, norm->others, true).shape;
  for (int i = 0; i < statistic_count; i++) {
    Value *statistic = tensor_conform(op->builder, "each statistic", op->inputs[1 + i], &norm->features);
    if (!statistic || !operand_check_like(op, 1 + i, "each statistic", 0)) return false;
    norm->statistics[i] = tensor_broadcast_along(op->builder, statistic, &norm->kept, &axis);
  }
  return true;
}

static bool give_normalized(Operation *op, const BatchNorm *norm, Value *mean, Value *variance) {
  BatchStatistics statistics = {norm->statistics[0], norm->statistics[1], mean, variance, norm->epsilon};
  return operation_give(op, tensor_batch_normalize(op->builder, op->inputs[0], &statistics));
}

static bool give_statistic(Operation *op, const BatchNorm *norm, int result, Value *statistic) {
  statistic = tensor_convert(op->builder, statistic, op->inputs[0]->type);
  op->results[result].value = tensor_reshape(op->builder, statistic, &norm->features);
  return op->results[result].value;
}

static Scalar *widened(Operation *op, const BatchNorm *norm, Value *value) {
  return broadcast_read_widened(op->context, value, norm->shape);
}

static Value *over_batch(Operation *op, const BatchNorm *norm, ReductionKind kind, Scalar *element) {
  return tensor_reduce(op->builder, build_map(op->builder, norm->shape, element), kind, norm->others, true);
}

static bool import_inference(Operation *op) {
  BatchNorm norm;
  return read_batch_norm(op, 4, &norm) && give_normalized(op, &norm, norm.statistics[2], norm.statistics[3]);
}

static bool import_training(Operation *op) {
  BatchNorm norm;
  if (!read_batch_norm(op, 2, &norm)) return false;
  Value *mean = over_batch(op, &norm, REDUCE_MEAN, widened(op, &norm, op->inputs[0]));
  Value *variance = tensor_variance(op->builder, op->inputs[0], norm.others, mean);
  return give_normalized(op, &norm, mean, variance) && give_statistic(op, &norm, 1, mean) &&
         give_statistic(op, &norm, 2, variance);
}

// With y the normalised operand and g the gradient: scale / deviation * (g - mean(g) - y * mean(g * y)).
static bool import_gradient(Operation *op) {
  Context *context = op->context;
  BatchNorm norm;
  if (!read_batch_norm(op, 3, &norm) || !operand_check_like(op, 4, "the gradient", 0)) return false;
  Value *gradient = tensor_conform(op->builder, "the gradient", op->inputs[4], norm.shape);
  if (!gradient) return false;
  Scalar *g = widened(op, &norm, gradient), *variance = widened(op, &norm, norm.statistics[2]);
  Math m = {context, g->type};
  Scalar *deviation = root(m, plus(m, variance, norm.epsilon));
  Scalar *y =
      divide(m, subtract(m, widened(op, &norm, op->inputs[0]), widened(op, &norm, norm.statistics[1])), deviation);
  Value *by_scale = over_batch(op, &norm, REDUCE_SUM, multiply(m, g, y)),
        *by_offset = over_batch(op, &norm, REDUCE_SUM, g);
  Reduction batch = reduction_over(context, norm.shape, norm.others, true);
  Scalar *count = scalar_convert(context, g->type, scalar_index(context, shape_element_count(context, &batch.reduced)));
  Scalar *shared = divide(m, multiply_add(m, y, widened(op, &norm, by_scale), widened(op, &norm, by_offset)), count);
  Scalar *result = multiply(m, divide(m, widened(op, &norm, norm.statistics[0]), deviation), subtract(m, g, shared));
  return operation_give(op, build_map(op->builder, norm.shape, scalar_convert(context, gradient->type, result))) &&
         give_statistic(op, &norm, 1, by_scale) && give_statistic(op, &norm, 2, by_offset);
}

static const OpRow rows[] = {
    {"stablehlo.batch_norm_grad", 5, 3, 0, REAL_TENSORS, import_gradient, 0},
    {"stablehlo.batch_norm_inference", 5, 1, 0, REAL_TENSORS, import_inference, 0},
    {"stablehlo.batch_norm_training", 3, 3, 0, REAL_TENSORS, import_training, 0},
};

const OpTable stablehlo_batch_norm_table = {rows, COUNT_OF(rows)};
