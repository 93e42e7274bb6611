// The classification losses, of scores [batch, classes, ...] and labels [batch, ...].
#include "import/onnx/operators.h"
#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/softmax.h"

typedef enum { LOSS_MEAN, LOSS_SUM, LOSS_EACH } LossReduction;

static bool check_labels(Node *node, const Shape *scores) {
  Builder *builder = node->builder;
  Value *labels = node->inputs[1], *weights = node->inputs[2];
  Shape expected = {scores->rank - 1, {scores->extents[0]}};
  for (int i = 1; i < expected.rank; i++) expected.extents[i] = scores->extents[1 + i];
  return check_signed(builder, "labels", labels) && check_extents(builder, "the labels", &labels->shape, &expected) &&
         require_that(builder, expr_offset(node->context, scores->extents[1], -1), "expected a class, found none") &&
         (!weights || (check_type(builder, "the weights", weights, node->inputs[0]->type) &&
                       check_extents(builder, "the weights", &weights->shape, &(Shape){1, {scores->extents[1]}})));
}

static Scalar *total_of(Builder *builder, const Shape *shape, Scalar *element) {
  Value *total =
      tensor_reduce(builder, build_map(builder, shape, element), REDUCE_SUM, axes_between(0, shape->rank), false);
  return scalar_read(builder->context, total, NULL);
}

static Value *loss_of(Node *node, Value *logarithms) {
  Context *context = node->context;
  Builder *builder = node->builder;
  if (!check_labels(node, &logarithms->shape)) return NULL;
  const Shape *shape = &node->inputs[1]->shape;
  Expr *classes = logarithms->shape.extents[1], **variables = shape_variables(context, shape);
  Math integers = {context, TYPE_I64}, m = {context, type_computed_in(logarithms->type)};
  Scalar *label = converted(integers, scalar_read(context, node->inputs[1], variables));
  const AttributeProto *ignored = node_attribute(node, "ignore_index", ATTRIBUTE_INTEGER);
  Scalar *is_ignored = ignored ? is_equal(m, label, scalar_integer(context, TYPE_I64, ignored->integer))
                               : scalar_bits(context, TYPE_BOOL, 0);
  Scalar *exists = both(m, is_above(integers, label, -1), is_less(m, label, size_of(integers, classes)));
  check_elements(builder, shape, either(m, exists, is_ignored), "expected labels of %s classes, found one out of range",
                 describe_extent(context, classes));

  Expr *at[MAX_RANK] = {variables[0], expr_data(context, label, classes)};
  for (int i = 1; i < shape->rank; i++) at[1 + i] = variables[i];
  Scalar *weight = node->inputs[2] ? converted(m, scalar_read(context, node->inputs[2], &at[1])) : number(m, 1);
  Scalar *loss =
      except(m, is_ignored, 0, negate(m, multiply(m, weight, converted(m, scalar_read(context, logarithms, at)))));
  LossReduction reduction = node_choice(node, "reduction", (const char *[]){"mean", "sum", "none", NULL});
  if (reduction != LOSS_EACH) loss = total_of(builder, shape, loss);
  if (reduction == LOSS_MEAN) loss = divide(m, loss, total_of(builder, shape, except(m, is_ignored, 0, weight)));
  return build_map(builder, reduction == LOSS_EACH ? shape : &(Shape){0},
                   scalar_convert(context, node->inputs[0]->type, loss));
}

static Value *import_negative_log_likelihood(Node *node) {
  return node_check_rank(node, 0, 2, MAX_RANK) ? loss_of(node, node->inputs[0]) : NULL;
}

static Value *import_softmax_cross_entropy(Node *node) {
  Builder *builder = node->builder;
  Value *scores = node->inputs[0];
  if (!node_check_rank(node, 0, 2, MAX_RANK)) return NULL;
  Value *logarithms =
      tensor_log_softmax(builder, tensor_convert(builder, scores, type_computed_in(scores->type)), axis_bit(1));
  node->outputs[1] = tensor_convert(builder, logarithms, scores->type);
  return loss_of(node, logarithms);
}

static const Operator rows[] = {
    {"NegativeLogLikelihoodLoss", 12, 2, 3, 1, ON_FLOAT, 1, import_negative_log_likelihood, 0},
    {"SoftmaxCrossEntropyLoss", 12, 2, 3, 2, ON_FLOAT, 1, import_softmax_cross_entropy, 0},
};

const OperatorTable onnx_losses_table = {"", "Losses", rows, COUNT_OF(rows)};
