// Operators that write into a copy of a tensor at indices that another holds.
#include "import/onnx/operators.h"
#include "ops/put.h"

static Value *scatter(Node *node, Value *indices, int axis) {
  static const char *const reductions[] = {[PUT_OVERWRITE] = "none",
                                           [PUT_SUM] = "add",
                                           [PUT_PRODUCT] = "mul",
                                           [PUT_MAX] = "max",
                                           [PUT_MIN] = "min",
                                           [PUT_MEAN] = "mean",
                                           NULL};
  Value *data = node->inputs[0], *updates = node->inputs[2];
  if (!check_type(node->builder, "the updates", updates, data->type)) return NULL;
  return tensor_put(node->builder, data, updates, (Places){indices, axis}, node_choice(node, "reduction", reductions));
}

static Value *import_scatter_elements(Node *node) {
  int axis;
  if (!node_axis(node, 0, &axis) || !check_signed(node->builder, "indices", node->inputs[1])) return NULL;
  return scatter(node, node->inputs[1], axis);
}

static Value *import_scatter_nd(Node *node) {
  Value *tuples = node_index_tuples(node, 1);
  return tuples ? scatter(node, tuples, BY_TUPLES) : NULL;
}

static const Operator rows[] = {
    {"Scatter", 9, 3, 3, 1, ON_ANY, 1, import_scatter_elements, 0},
    {"ScatterElements", 11, 3, 3, 1, ON_ANY, 1, import_scatter_elements, 0},
    {"ScatterND", 11, 3, 3, 1, ON_ANY, 1, import_scatter_nd, 0},
};

const OperatorTable onnx_scatters_table = {"", "Indexing", rows, COUNT_OF(rows)};
