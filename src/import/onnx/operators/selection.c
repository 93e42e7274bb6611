// Operators that choose elements by their values.
#include "ops/selection.h"

#include "import/onnx/operators.h"
#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/gather.h"
#include "ops/suppression.h"
#include "ops/top_k.h"
#include "ops/view.h"

// Older exporters count up to n as the nonzeros of n ones, which needs no late size.
static Value *positions_of_nonzeros(Node *node, Value *value) {
  Scalar *element = value_is(value, OP_GENERIC) ? value->op->stores.items[0].value : NULL;
  if (!element || element->opcode != SCALAR_CONSTANT) element = broadcast_read(node->context, value, &value->shape);
  Scalar *holds = scalar_convert(node->context, TYPE_BOOL, element);
  return tensor_positions_where(node->builder, node->evaluator, &value->shape, holds);
}

static Value *import_nonzero(Node *node) {
  Context *context = node->context;
  const Shape *input = &node->inputs[0]->shape;
  Value *offsets = positions_of_nonzeros(node, node->inputs[0]);
  Shape shape = {2, {expr_constant(context, input->rank), offsets->shape.extents[0]}};
  if (expr_is(shape_element_count(context, &shape), 0)) return tensor_iota(node->builder, TYPE_I64, &shape, 0);
  Expr *offset = expr_data(context, broadcast_read(context, offsets, &shape), shape_element_count(context, input));
  Expr **place = shape_delinearize(context, input, offset);
  Scalar *coordinates[MAX_RANK];
  for (int i = 0; i < input->rank; i++) coordinates[i] = scalar_index(context, place[i]);
  return build_map(node->builder, &shape,
                   scalar_choose(context, expr_variable(context, 0, shape.extents[0]), input->rank, coordinates));
}

// Input 0 and its axis; flattened if the node names none.
static Value *read_along_axis(Node *node, int *axis) {
  Value *value = node->inputs[0];
  if (node_attribute(node, "axis", ATTRIBUTE_INTEGER)) return node_axis(node, 0, axis) ? value : NULL;
  *axis = 0;
  return tensor_reshape(node->builder, value, &(Shape){1, {shape_element_count(node->context, &value->shape)}});
}

static Value *import_compress(Node *node) {
  int axis;
  Value *value = read_along_axis(node, &axis);
  if (!value || !check_type(node->builder, "the condition", node->inputs[1], TYPE_BOOL) ||
      !node_check_rank(node, 1, 1, 1))
    return NULL;
  return tensor_take(node->builder, value, positions_of_nonzeros(node, node->inputs[1]), axis);
}

// One row for each slice along `axis`.
static Value *as_rows(Node *node, Value *value, int axis) {
  Context *context = node->context;
  Shape slice = value->shape;
  slice.extents[axis] = expr_constant(context, 1);
  Shape shape = {2, {value->shape.extents[axis], shape_element_count(context, &slice)}};
  Expr **indices = shape_delinearize(context, &slice, expr_variable(context, 1, shape.extents[1]));
  indices[axis] = expr_variable(context, 0, shape.extents[0]);
  return build_map(node->builder, &shape, scalar_read(context, value, indices));
}

static Value *import_unique(Node *node) {
  int axis;
  Value *value = read_along_axis(node, &axis);
  if (!value) return NULL;
  DistinctRows rows =
      tensor_distinct_rows(node->builder, node->evaluator, as_rows(node, value, axis), node_integer(node, "sorted", 1));
  node->outputs[1] = rows.firsts;
  node->outputs[2] = rows.groups;
  node->outputs[3] = rows.counts;
  return tensor_take(node->builder, value, rows.firsts, axis);
}

static Expr *read_k(Node *node) {
  if (node->opset >= 10)
    return node->inputs[1] ? node_size(node, 1, SIZE_NATURAL, "k")
                           : REJECT(node->builder, "expected input 1, found none");
  if (node->inputs[1])
    return REJECT(node->builder, "expected \"k\" as an attribute in opset %d, found an input", node->opset);
  const AttributeProto *k = node_required_attribute(node, "k", ATTRIBUTE_INTEGER);
  return k ? expr_constant(node->context, k->integer) : NULL;
}

static Value *import_top_k(Node *node) {
  Context *context = node->context;
  Value *value = node->inputs[0], *extreme_keys, *positions;
  node_attribute(node, "sorted", ATTRIBUTE_INTEGER);  // Sorted is one of the orders that 0 allows.
  ScalarOpcode extreme = node_integer(node, "largest", 1) ? SCALAR_MAX : SCALAR_MIN;
  int axis;
  Expr *k = node_axis(node, -1, &axis) ? read_k(node) : NULL;
  Value *keys =
      build_map(node->builder, &value->shape, comparison_key(context, broadcast_read(context, value, &value->shape)));
  if (!k || !tensor_top_k(node->builder, keys, axis, k, extreme, &extreme_keys, &positions)) return NULL;
  node->outputs[1] = tensor_convert(node->builder, positions, TYPE_I64);
  Expr **indices = shape_variables(context, &positions->shape);
  indices[axis] = expr_data(context, scalar_read(context, node->outputs[1], indices), value->shape.extents[axis]);
  return build_map(node->builder, &positions->shape, scalar_read(context, value, indices));
}

// Leaves `*scalar` as it is if the input is absent or empty.
static bool read_setting(Node *node, int input, ElementType type, const char *subject, Scalar **scalar) {
  Value *value = node->inputs[input];
  if (!value || expr_is(shape_element_count(node->context, &value->shape), 0)) return true;
  *scalar = check_type(node->builder, subject, value, type) ? node_known_scalar(node, input, subject) : NULL;
  return *scalar;
}

static Value *import_non_max_suppression(Node *node) {
  Context *context = node->context;
  Builder *builder = node->builder;
  Math m = {context, TYPE_F32};
  Suppression suppression = {.scores = node->inputs[1],
                             .is_centred = node_integer(node, "center_point_box", 0),
                             .most_per_class = scalar_integer(context, TYPE_I64, 0),
                             .most_overlap = number(m, 0)};
  if (!check_type(builder, "the boxes", node->inputs[0], TYPE_F32) || !node_check_rank(node, 1, 3, 3) ||
      !read_setting(node, 2, TYPE_I64, "the most boxes of a class", &suppression.most_per_class) ||
      !read_setting(node, 3, TYPE_F32, "the IoU threshold", &suppression.most_overlap) ||
      !read_setting(node, 4, TYPE_F32, "the score threshold", &suppression.score_to_beat)) {
    return NULL;
  }
  Scalar *most = suppression.most_overlap;
  if (!check_truth(builder, is_equal(m, most, at_most(m, at_least(m, most, 0), 1)),
                   "expected an IoU threshold from 0 to 1, found another"))
    return NULL;
  Expr *const *extents = suppression.scores->shape.extents;
  suppression.boxes = tensor_conform(builder, "the boxes", node->inputs[0],
                                     &(Shape){3, {extents[0], extents[2], expr_constant(context, 4)}});
  return suppression.boxes ? tensor_suppress_boxes(builder, node->evaluator, &suppression) : NULL;
}

static Value *import_one_hot(Node *node) {
  Context *context = node->context;
  Builder *builder = node->builder;
  Math m = {context, TYPE_I64};
  Value *indices = node->inputs[0];
  Shape shape = {.rank = indices->shape.rank + 1};
  int axis;
  if (!check_rank(builder, shape.rank) || !node_resolve_axis(node, node_integer(node, "axis", -1), shape.rank, &axis))
    return NULL;
  Value *values = tensor_conform(builder, "the values", node->inputs[2], &(Shape){1, {expr_constant(context, 2)}});
  Scalar *given = values ? node_scalar(node, 1, "the depth") : NULL;
  if (!given) return NULL;
  Expr *depth =
      size_from_scalar(builder, node->evaluator, scalar_convert(context, TYPE_I64, given), SIZE_NATURAL, "the depth");
  Expr *at[MAX_RANK];
  for (int i = 0; i < shape.rank; i++) {
    shape.extents[i] = i == axis ? depth : indices->shape.extents[i - (i > axis)];
    if (i != axis) at[i - (i > axis)] = expr_variable(context, i, shape.extents[i]);
  }
  if (!check_shape(builder, &shape)) return NULL;
  Scalar *index = scalar_convert(context, TYPE_I64, scalar_read(context, indices, at));
  if (node->opset >= 11) index = choose(m, is_below(m, index, 0), add(m, index, scalar_index(context, depth)), index);
  Scalar *is_hot = is_equal(m, index, scalar_index(context, expr_variable(context, axis, depth)));
  Scalar *off = scalar_read(context, values, (Expr *[]){expr_constant(context, 0)});
  Scalar *on = scalar_read(context, values, (Expr *[]){expr_constant(context, 1)});
  return build_map(builder, &shape, choose(m, is_hot, on, off));
}

static const Operator rows[] = {
    {"Compress", 9, 2, 2, 1, ON_ANY, 1, import_compress, 0},
    {"NonMaxSuppression", 10, 2, 5, 1, ON_FLOAT, 2, import_non_max_suppression, 0},
    {"NonZero", 9, 1, 1, 1, ON_ANY, 1, import_nonzero, 0},
    {"OneHot", 9, 3, 3, 1, ON_NUMBER, 1, import_one_hot, 0},
    {"TopK", 1, 1, 2, 2, ON_NUMBER, 1, import_top_k, 0},
    {"Unique", 11, 1, 1, 4, ON_ANY, 1, import_unique, 0},
};

const OperatorTable onnx_selection_table = {"", "Selection", rows, COUNT_OF(rows)};
