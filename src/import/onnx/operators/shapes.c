// Operators that rearrange or repeat a whole tensor.
#include "import/onnx/operators.h"
#include "ops/broadcast.h"
#include "ops/view.h"

// An entry of 0 stands for the input's extent. A symbolic entry is taken to mean itself, which a run then confirms.
static Expr *resolve_zero(Node *node, Expr *entry, int axis) {
  Context *context = node->context;
  const Shape *input = &node->inputs[0]->shape;
  Expr *copied = axis < input->rank ? input->extents[axis] : NULL;
  if (expr_is(entry, 0)) {
    return copied ? copied
                  : REJECT(node->builder, "expected a dimension %d to copy, found shape %s", axis,
                           describe_shape(context, input));
  }
  if (expr_is_constant(entry) || !copied || entry == copied) return entry;
  Expr *means_itself = expr_max(context, expr_offset(context, entry, -1), expr_scale(context, copied, -1));
  bool is_valid = require_that(node->builder, means_itself, "expected the size %s to be positive, found 0 or less",
                               describe_extent(context, entry));
  return is_valid ? entry : NULL;
}

static Value *import_reshape(Node *node) {
  Shape shape;
  if (!node_shape(node, (ListSource){.name = "shape", .input = 1}, &shape)) return NULL;
  bool allows_zero = node_integer(node, "allowzero", 0);
  int inferred = -1;
  for (int i = 0; i < shape.rank; i++) {
    if (expr_is(shape.extents[i], -1)) {
      if (inferred >= 0)
        return REJECT(node->builder, "expected at most one -1, found %s", describe_shape(node->context, &shape));
      inferred = i;
    } else if (!allows_zero) {
      shape.extents[i] = resolve_zero(node, shape.extents[i], i);
      if (!shape.extents[i]) return NULL;
    }
  }
  if (inferred >= 0) return tensor_reshape_inferring(node->builder, node->inputs[0], &shape, inferred);
  return tensor_reshape(node->builder, node->inputs[0], &shape);
}

static Value *import_flatten(Node *node) {
  const Shape *input = &node->inputs[0]->shape;
  int axis = input->rank;
  if (node_integer(node, "axis", 1) != input->rank && !node_axis(node, 1, &axis)) return NULL;
  Shape shape = {2,
                 {expr_product(node->context, axis, input->extents),
                  expr_product(node->context, input->rank - axis, input->extents + axis)}};
  return tensor_reshape(node->builder, node->inputs[0], &shape);
}

static const ListSource squeezed_axes = {"axes", 1, 13};

static Value *import_squeeze(Node *node) {
  Context *context = node->context;
  Value *value = node->inputs[0];
  Axes axes;
  if (!node_axes(node, squeezed_axes, value->shape.rank, &axes)) return NULL;
  Shape shape = {0};
  Expr *one = expr_constant(context, 1), *indices[MAX_RANK];
  for (int i = 0; i < value->shape.rank; i++) {
    Expr *extent = value->shape.extents[i];
    if (axes.count ? axes.set & axis_bit(i) : extent == one) {
      if (!check_extent(node->builder, "the size of a squeezed dimension", extent, one)) return NULL;
      indices[i] = expr_constant(context, 0);
      continue;
    }
    if (!axes.count &&
        !require_that(
            node->builder, expr_condition_not(context, expr_condition_equal(context, extent, one)),
            "expected the size %s not to be 1, which would change the result's rank; name the axes to squeeze",
            describe_extent(context, extent))) {
      return NULL;
    }
    indices[i] = expr_variable(context, shape.rank, extent);
    shape.extents[shape.rank++] = extent;
  }
  return build_map(node->builder, &shape, scalar_read(context, value, indices));
}

static Value *import_unsqueeze(Node *node) {
  Value *value = node->inputs[0];
  Shape list;
  if (!node_shape(node, squeezed_axes, &list)) return NULL;
  Shape shape = {.rank = value->shape.rank + list.rank};
  Axes axes;
  if (!check_rank(node->builder, shape.rank) ||
      !node_resolve_axes(node, (ExprList){.items = list.extents, .count = list.rank}, shape.rank, &axes)) {
    return NULL;
  }
  for (int i = 0, kept = 0; i < shape.rank; i++) {
    shape.extents[i] = axes.set & axis_bit(i) ? expr_constant(node->context, 1) : value->shape.extents[kept++];
  }
  return tensor_reshape(node->builder, value, &shape);
}

static Value *import_transpose(Node *node) {
  int rank = node->inputs[0]->shape.rank, permutation[MAX_RANK];
  const AttributeProto *given = node_attribute(node, "perm", ATTRIBUTE_INTEGERS);
  if (given && given->integers.count != rank) {
    return REJECT(node->builder, "expected a permutation of %d axes, found %d", rank, given->integers.count);
  }
  for (int i = 0; i < rank; i++) {
    if (!node_resolve_axis(node, given ? given->integers.items[i] : rank - 1 - i, rank, &permutation[i])) return NULL;
  }
  return tensor_transpose(node->builder, node->inputs[0], permutation);
}

static Value *import_expand(Node *node) {
  Shape shape;
  if (!node_shape(node, (ListSource){.name = "shape", .input = 1}, &shape)) return NULL;
  return tensor_broadcast(node->builder, node->inputs[0], &shape);
}

static Value *import_tile(Node *node) {
  Shape repeats;
  if (!node_shape(node, (ListSource){.name = "repeats", .input = 1}, &repeats) ||
      !node_check_rank(node, 0, repeats.rank, repeats.rank)) {
    return NULL;
  }
  return tensor_tile(node->builder, node->inputs[0], &repeats);
}

static const Operator rows[] = {
    {"Expand", 8, 2, 2, 1, ON_ANY, 1, import_expand, 0},
    {"Flatten", 1, 1, 1, 1, ON_ANY, 1, import_flatten, 0},
    {"Reshape", 1, 2, 2, 1, ON_ANY, 1, import_reshape, 0},
    {"Squeeze", 1, 1, 2, 1, ON_ANY, 1, import_squeeze, 0},
    {"Tile", 1, 2, 2, 1, ON_ANY, 1, import_tile, 0},
    {"Transpose", 1, 1, 1, 1, ON_ANY, 1, import_transpose, 0},
    {"Unsqueeze", 1, 1, 2, 1, ON_ANY, 1, import_unsqueeze, 0},
};

const OperatorTable onnx_shapes_table = {"", "Shapes", rows, COUNT_OF(rows)};
