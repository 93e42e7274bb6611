// Operators that move the elements of images and sequences about.
#include "import/onnx/operators.h"
#include "ops/arithmetic.h"
#include "ops/view.h"
#include "ops/window.h"

// Splits `value` as `split`, permutes that, and merges it as `result`.
static Value *regroup(Builder *builder, Value *value, const Shape *split, const int *permutation, const Shape *result) {
  value = tensor_reshape(builder, value, split);
  value = value ? tensor_transpose(builder, value, permutation) : NULL;
  return value ? tensor_reshape(builder, value, result) : NULL;
}

// NULL after an error. A block's place goes outside the channels in the depth, unless it `is_inner`.
static Expr *read_block(Node *node, bool *is_inner) {
  const AttributeProto *size = node_required_attribute(node, "blocksize", ATTRIBUTE_INTEGER);
  *is_inner = node_choice(node, "mode", (const char *[]){"DCR", "CRD", NULL});
  if (!size || !node_check_rank(node, 0, 4, 4) || !window_check_step(node->builder, "block size", size->integer))
    return NULL;
  return expr_constant(node->context, size->integer);
}

static Value *import_depth_to_space(Node *node) {
  Context *context = node->context;
  bool is_inner;
  Expr *block = read_block(node, &is_inner), *const *extents = node->inputs[0]->shape.extents;
  if (!block || !check_divides(node->builder, "channels", extents[1], block->value * block->value)) return NULL;
  Expr *channels = expr_divide(context, extents[1], expr_multiply(context, block, block));
  Shape split = {6,
                 {extents[0], is_inner ? channels : block, block, is_inner ? block : channels, extents[2], extents[3]}};
  if (!check_shape(node->builder, &split)) return NULL;
  Shape result = {
      4, {extents[0], channels, expr_multiply(context, extents[2], block), expr_multiply(context, extents[3], block)}};
  return regroup(node->builder, node->inputs[0], &split,
                 is_inner ? (int[]){0, 1, 4, 2, 5, 3} : (int[]){0, 3, 4, 1, 5, 2}, &result);
}

static Value *import_space_to_depth(Node *node) {
  Context *context = node->context;
  bool is_inner;
  Expr *block = read_block(node, &is_inner), *const *extents = node->inputs[0]->shape.extents;
  if (!block || !check_divides(node->builder, "rows", extents[2], block->value) ||
      !check_divides(node->builder, "columns", extents[3], block->value)) {
    return NULL;
  }
  Expr *height = expr_divide(context, extents[2], block), *width = expr_divide(context, extents[3], block);
  Shape split = {6, {extents[0], extents[1], height, block, width, block}};
  if (!check_shape(node->builder, &split)) return NULL;
  Shape result = {4, {extents[0], expr_scale(context, extents[1], block->value * block->value), height, width}};
  return regroup(node->builder, node->inputs[0], &split,
                 is_inner ? (int[]){0, 1, 3, 5, 2, 4} : (int[]){0, 3, 5, 1, 2, 4}, &result);
}

static Value *import_center_crop_pad(Node *node) {
  Context *context = node->context;
  Value *input = node->inputs[0];
  Shape sizes;
  Axes axes;
  if (!node_shape(node, (ListSource){.name = "shape", .input = 1}, &sizes) || !check_shape(node->builder, &sizes) ||
      !node_attribute_axes(node, input->shape.rank, &axes)) {
    return NULL;
  }
  int count = axes.is_given ? axes.count : input->shape.rank;
  if (sizes.rank != count)
    return REJECT(node->builder, "expected %d entries in \"shape\", found %d", count, sizes.rank);
  Padding padding = {.fill = scalar_number(context, input->type, 0)};
  for (int i = 0; i < count; i++) {
    int axis = axes.is_given ? axes.items[i] : i;
    Expr *change = expr_subtract(context, sizes.extents[i], input->shape.extents[axis]);
    // Half of it, rounded toward 0.
    padding.low[axis] = expr_divide(context, expr_select(context, change, change, expr_offset(context, change, 1)),
                                    expr_constant(context, 2));
    padding.high[axis] = expr_subtract(context, change, padding.low[axis]);
  }
  return tensor_pad(node->builder, input, &padding);
}

static Value *import_reverse_sequence(Node *node) {
  Context *context = node->context;
  Value *input = node->inputs[0], *lengths = node->inputs[1];
  const Shape *shape = &input->shape;
  int batch, time;
  if (!node_check_rank(node, 0, 2, MAX_RANK) ||
      !node_resolve_axis(node, node_integer(node, "batch_axis", 1), shape->rank, &batch) ||
      !node_resolve_axis(node, node_integer(node, "time_axis", 0), shape->rank, &time) ||
      !check_type(node->builder, "the lengths", lengths, TYPE_I64) ||
      !check_extents(node->builder, "the lengths", &lengths->shape, &(Shape){1, {shape->extents[batch]}})) {
    return NULL;
  }
  if (batch == time) return REJECT(node->builder, "expected distinct batch and time axes, found %d twice", time);
  check_between(node->builder, "sequence lengths", lengths, expr_constant(context, 0), shape->extents[time]);
  Math m = {context, TYPE_I64};
  Expr **at = shape_variables(context, shape);
  Scalar *step = size_of(m, at[time]), *length = scalar_read(context, lengths, &at[batch]);
  at[time] = expr_data(context, choose(m, is_less(m, step, length), subtract(m, plus(m, length, -1), step), step),
                       shape->extents[time]);
  return build_map(node->builder, shape, scalar_read(context, input, at));
}

static const Operator rows[] = {
    {"CenterCropPad", 18, 2, 2, 1, ON_ANY, 1, import_center_crop_pad, 0},
    {"DepthToSpace", 1, 1, 1, 1, ON_ANY, 1, import_depth_to_space, 0},
    {"ReverseSequence", 10, 2, 2, 1, ON_ANY, 1, import_reverse_sequence, 0},
    {"SpaceToDepth", 1, 1, 1, 1, ON_ANY, 1, import_space_to_depth, 0},
};

const OperatorTable onnx_rearrangements_table = {"", "Indexing", rows, COUNT_OF(rows)};
