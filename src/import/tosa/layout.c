// Operators that move elements to places that no data decides. Shape operands are known at compile time, in terms of
// the sizes of the inputs. In them, MLIR writes -1 for a size that follows from the rest.
#include "import/tosa/operands.h"
#include "import/tosa/tables.h"
#include "ops/view.h"

enum { INFERRED = -1 };

static bool import_concat(Operation *op) {
  int axis;
  return tosa_check_alike(op, 0, op->operand_count) && operation_axis(op, "axis", op->inputs[0]->shape.rank, &axis) &&
         operation_give(op, tensor_concatenate(op->builder, op->operand_count, op->inputs, axis));
}

static bool import_pad(Operation *op) {
  Value *input = op->inputs[0];
  ExprList amounts;
  if (!operation_known_exprs(op, 1, "the padding", 2 * input->shape.rank, &amounts)) return false;
  Padding padding = {.fill = tosa_scalar(op, 2, "the padding's value", input->type)};
  if (!padding.fill) return false;
  FOR_EACH (amount, amounts) {
    (amount_index % 2 ? padding.high : padding.low)[amount_index / 2] = amount;
    if (!require_that(op->builder, amount, "expected padding of at least 0, found %s",
                      describe_extent(op->context, amount)))
      return false;
  }
  return operation_give(op, tensor_pad(op->builder, input, &padding));
}

static bool import_reshape(Operation *op) {
  ExprList extents;
  if (!operation_known_exprs(op, 1, "the shape", ANY_COUNT, &extents) || !check_rank(op->builder, extents.count))
    return false;
  Shape shape = {.rank = extents.count};
  int inferred = -1;
  FOR_EACH (extent, extents) {
    shape.extents[extent_index] = extent;
    if (expr_is(extent, INFERRED)) inferred = extent_index;
  }
  return operation_give(op, inferred < 0 ? tensor_reshape(op->builder, op->inputs[0], &shape)
                                         : tensor_reshape_inferring(op->builder, op->inputs[0], &shape, inferred));
}

static bool import_reverse(Operation *op) {
  int axis;
  return operation_axis(op, "axis", op->inputs[0]->shape.rank, &axis) &&
         operation_give(op, tensor_reverse(op->builder, op->inputs[0], axis));
}

static bool check_span(Operation *op, int axis, Span span) {
  Context *context = op->context;
  Expr *extent = op->inputs[0]->shape.extents[axis];
  Expr *spare = expr_subtract(context, expr_subtract(context, extent, span.start), span.count);
  Expr *is_valid = expr_min(context, expr_min(context, span.start, expr_offset(context, span.count, -1)), spare);
  return require_that(op->builder, is_valid,
                      "expected a slice with elements within dimension %d, of size %s, found %s from %s on", axis,
                      describe_extent(context, extent), describe_extent(context, span.count),
                      describe_extent(context, span.start));
}

static bool import_slice(Operation *op) {
  const Shape *shape = &op->inputs[0]->shape;
  ExprList starts, sizes;
  if (!operation_known_exprs(op, 1, "the start", shape->rank, &starts) ||
      !operation_known_exprs(op, 2, "the size", shape->rank, &sizes)) {
    return false;
  }
  Span spans[MAX_RANK];
  FOR_EACH (size, sizes) {
    int i = size_index;
    Expr *start = starts.items[i];
    if (!check_shape(op->builder, &(Shape){1, {start}})) return false;
    spans[i] = (Span){start, expr_is(size, INFERRED) ? expr_subtract(op->context, shape->extents[i], start) : size, 1};
    if (!check_shape(op->builder, &(Shape){1, {spans[i].count}}) || !check_span(op, i, spans[i])) return false;
  }
  return operation_give(op, tensor_slice(op->builder, op->inputs[0], spans));
}

static bool import_tile(Operation *op) {
  ExprList multiples;
  if (!operation_known_exprs(op, 1, "the multiples", op->inputs[0]->shape.rank, &multiples)) return false;
  Shape repeats = {.rank = multiples.count};
  FOR_EACH (multiple, multiples) repeats.extents[multiple_index] = multiple;
  return operation_give(op, tensor_tile(op->builder, op->inputs[0], &repeats));
}

static bool import_transpose(Operation *op) {
  int rank = op->inputs[0]->shape.rank;
  AxisList permutation;
  return operation_fixed_axes(op, "perms", rank, rank, &permutation) &&
         operation_give(op, tensor_transpose(op->builder, op->inputs[0], permutation.items));
}

static const OpRow rows[] = {
    {"tosa.concat", AT_LEAST(1), 1, 0, REAL_TENSORS, import_concat, 0},
    {"tosa.pad", 3, 1, 0, REAL_TENSORS, import_pad, 0},
    {"tosa.reshape", 2, 1, 0, REAL_TENSORS, import_reshape, 0},
    {"tosa.reverse", 1, 1, 0, REAL_TENSORS, import_reverse, 0},
    {"tosa.slice", 3, 1, 0, REAL_TENSORS, import_slice, 0},
    {"tosa.tile", 2, 1, 0, REAL_TENSORS, import_tile, 0},
    {"tosa.transpose", 1, 1, 0, REAL_TENSORS, import_transpose, 0},
};

const OpTable tosa_layout_table = {rows, COUNT_OF(rows)};
