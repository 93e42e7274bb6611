// Operators that reduce whole dimensions.
#include "import/onnx/operators.h"
#include "ops/softmax.h"

static Value *import_reduce(Node *node) {
  Value *input = node->inputs[0];
  Axes axes;
  if (!node_axes(node, (ListSource){"axes", 1, node->variant == REDUCE_SUM ? 13 : 18}, input->shape.rank, &axes))
    return NULL;
  bool empty_means_none = node_integer(node, "noop_with_empty_axes", 0);
  AxisSet reduced = axes.count || empty_means_none ? axes.set : axes_between(0, input->shape.rank);
  return tensor_reduce(node->builder, input, node->variant, reduced, node_integer(node, "keepdims", 1));
}

static Value *import_global_pool(Node *node) {
  Value *input = node->inputs[0];
  if (!node_check_rank(node, 0, 2, MAX_RANK)) return NULL;
  return tensor_reduce(node->builder, input, node->variant, axes_between(2, input->shape.rank), true);
}

static Value *import_extreme_position(Node *node) {
  int axis;
  if (!node_axis(node, 0, &axis)) return NULL;
  return tensor_extreme_position(node->builder, node->inputs[0], node->variant, axis, node_integer(node, "keepdims", 1),
                                 node_integer(node, "select_last_index", 0));
}

// Before opset 13, all the dimensions from the axis on count as one. The empty set after an error.
static AxisSet softmax_axes(Node *node) {
  int axis;
  if (!node_axis(node, node->opset < 13 ? 1 : -1, &axis)) return 0;
  return node->opset < 13 ? axes_between(axis, node->inputs[0]->shape.rank) : axis_bit(axis);
}

static Value *import_softmax(Node *node) {
  AxisSet axes = softmax_axes(node);
  return axes ? tensor_softmax(node->builder, node->inputs[0], axes) : NULL;
}

static Value *import_log_softmax(Node *node) {
  AxisSet axes = softmax_axes(node);
  return axes ? tensor_log_softmax(node->builder, node->inputs[0], axes) : NULL;
}

static Value *import_hardmax(Node *node) {
  AxisSet axes = softmax_axes(node);
  return axes ? tensor_hardmax(node->builder, node->inputs[0], axes) : NULL;
}

static const Operator rows[] = {
    {"ArgMax", 1, 1, 1, 1, ON_NUMBER, 1, import_extreme_position, SCALAR_MAX},
    {"ArgMin", 1, 1, 1, 1, ON_NUMBER, 1, import_extreme_position, SCALAR_MIN},
    {"GlobalAveragePool", 1, 1, 1, 1, ON_FLOAT, 1, import_global_pool, REDUCE_MEAN},
    {"GlobalMaxPool", 1, 1, 1, 1, ON_FLOAT, 1, import_global_pool, REDUCE_MAX},
    {"Hardmax", 1, 1, 1, 1, ON_FLOAT, 1, import_hardmax, 0},
    {"LogSoftmax", 1, 1, 1, 1, ON_FLOAT, 1, import_log_softmax, 0},
    {"ReduceL1", 1, 1, 2, 1, ON_NUMBER, 1, import_reduce, REDUCE_ABSOLUTE_SUM},
    {"ReduceL2", 1, 1, 2, 1, ON_NUMBER, 1, import_reduce, REDUCE_EUCLIDEAN_NORM},
    {"ReduceLogSum", 1, 1, 2, 1, ON_NUMBER, 1, import_reduce, REDUCE_LOG_SUM},
    {"ReduceLogSumExp", 1, 1, 2, 1, ON_NUMBER, 1, import_reduce, REDUCE_LOG_SUM_EXP},
    {"ReduceMax", 1, 1, 2, 1, ON_ANY, 1, import_reduce, REDUCE_MAX},
    {"ReduceMean", 1, 1, 2, 1, ON_NUMBER, 1, import_reduce, REDUCE_MEAN},
    {"ReduceMin", 1, 1, 2, 1, ON_ANY, 1, import_reduce, REDUCE_MIN},
    {"ReduceProd", 1, 1, 2, 1, ON_NUMBER, 1, import_reduce, REDUCE_PRODUCT},
    {"ReduceSum", 1, 1, 2, 1, ON_NUMBER, 1, import_reduce, REDUCE_SUM},
    {"ReduceSumSquare", 1, 1, 2, 1, ON_NUMBER, 1, import_reduce, REDUCE_SUM_OF_SQUARES},
    {"Softmax", 1, 1, 1, 1, ON_FLOAT, 1, import_softmax, 0},
};

const OperatorTable onnx_reductions_table = {"", "Reductions", rows, COUNT_OF(rows)};
