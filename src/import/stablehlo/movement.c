// The ops that reshape, broadcast, cut, pad and join tensors. A `dynamic_` op takes as operands what its twin takes as
// attributes; they must follow from the sizes of the inputs, except where a comment says otherwise.
#include <inttypes.h>

#include "import/stablehlo/operands.h"
#include "import/stablehlo/tables.h"
#include "ops/broadcast.h"
#include "ops/scatter.h"
#include "ops/view.h"
#include "support/integers.h"

static Scalar *read_entry(Operation *op, Value *list, int index) {
  Scalar *known = operation_peek(op, list, index);
  return known ? known : scalar_read(op->context, list, (Expr *[]){expr_constant(op->context, index)});
}

static bool check_list(Operation *op, int operand, const char *subject, int count) {
  return operand_check_integers(op, operand, subject) &&
         check_extents(op->builder, subject, &op->inputs[operand]->shape,
                       &(Shape){1, {expr_constant(op->context, count)}}) &&
         (shape_is_static(&op->inputs[operand]->shape) ||
          REJECT(op->builder, "expected %s to have a static length", subject));
}

// The result's shape, which a dynamic op has as operand `operand`. If the type spells it out, that may be data.
static bool read_result_shape(Operation *op, int operand, Shape *shape) {
  Context *context = op->context;
  const MlirType *type = operation_result_type(op, 0);
  if (operand == op->operand_count) return operation_static_shape(op, 0, shape);
  if (!check_list(op, operand, "the output shape", type->rank)) return false;
  bool is_known = true;
  for (int i = 0; i < type->rank; i++) is_known &= !read_entry(op, op->inputs[operand], i)->has_read;
  if (is_known || mlir_element_count(type) < 0) return operation_known_shape(op, operand, "the output shape", shape);
  if (!operation_static_shape(op, 0, shape)) return false;
  Scalar *agrees = scalar_bits(context, TYPE_BOOL, 1);
  for (int i = 0; i < shape->rank; i++) {
    Scalar *extent = scalar_convert(context, TYPE_I64, read_entry(op, op->inputs[operand], i));
    agrees = scalar_binary(context, SCALAR_AND, agrees,
                           scalar_binary(context, SCALAR_EQUAL, extent, scalar_index(context, shape->extents[i])));
  }
  check_elements(op->builder, &(Shape){0}, agrees, "expected the output shape to be %s, found another",
                 describe_shape(context, shape));
  return true;
}

static bool import_reshape(Operation *op) {
  Shape shape;
  return read_result_shape(op, 1, &shape) && operation_give(op, tensor_reshape(op->builder, op->inputs[0], &shape));
}

static bool import_iota(Operation *op) {
  const MlirType *type = operation_result_type(op, 0);
  Shape shape;
  int axis;
  if (!read_result_shape(op, 0, &shape) || !operation_axis(op, "iota_dimension", shape.rank, &axis)) return false;
  if (type->is_complex)
    op->results[0].imaginary = build_map(op->builder, &shape, scalar_bits(op->context, type->element, 0));
  op->results[0].value = tensor_iota(op->builder, type->element, &shape, axis);
  return true;
}

static bool import_broadcast_in_dim(Operation *op) {
  Value *value = op->inputs[0];
  Shape shape;
  AxisList axes, expanding, kept;
  if (!read_result_shape(op, 1, &shape) ||
      !operation_fixed_axes(op, "broadcast_dimensions", shape.rank, value->shape.rank, &axes) ||
      !operation_axes(op, "known_expanding_dimensions", axes.count, &expanding) ||
      !operation_axes(op, "known_nonexpanding_dimensions", axes.count, &kept) ||
      !check_disjoint(op, "the expanding and the nonexpanding dimensions", expanding.set, kept.set)) {
    return false;
  }
  return operation_give(op, tensor_broadcast_along(op->builder, value, &shape, axes.items));
}

static bool import_broadcast(Operation *op) {
  Value *value = op->inputs[0];
  MlirIntegers sizes;
  if (!operation_integers(op, "broadcast_sizes", &sizes) || !check_rank(op->builder, sizes.count + value->shape.rank))
    return false;
  Shape shape = {.rank = sizes.count};
  if (!attribute_exprs(op, "broadcast_sizes", shape.rank, NO_FALLBACK, shape.extents)) return false;
  for (int i = 0; i < value->shape.rank; i++) shape.extents[shape.rank++] = value->shape.extents[i];
  return operation_give(op, tensor_broadcast(op->builder, value, &shape));
}

static bool import_transpose(Operation *op) {
  int rank = op->inputs[0]->shape.rank;
  AxisList permutation;
  return operation_fixed_axes(op, "permutation", rank, rank, &permutation) &&
         operation_give(op, tensor_transpose(op->builder, op->inputs[0], permutation.items));
}

static bool import_reverse(Operation *op) {
  Value *value = op->inputs[0];
  AxisList axes;
  if (!operation_axes(op, "dimensions", value->shape.rank, &axes)) return false;
  for (int i = 0; value && i < axes.count; i++) value = tensor_reverse(op->builder, value, axes.items[i]);
  return operation_give(op, value);
}

static bool check_stride(Operation *op, int64_t stride) {
  return (stride >= 1 && stride <= MAX_EXTENT) ||
         REJECT(op->builder, "expected a stride from 1 to %" PRId64 ", found %" PRId64, MAX_EXTENT, stride);
}

static bool span_between(Operation *op, int axis, Expr *start, Expr *limit, int64_t stride, Span *span) {
  Context *context = op->context;
  Expr *extent = op->inputs[0]->shape.extents[axis];
  Expr *crosses =
      expr_max(context, expr_condition_less(context, limit, start), expr_condition_less(context, extent, limit));
  if (!check_stride(op, stride) ||
      !require_that(op->builder, expr_min(context, start, expr_condition_not(context, crosses)),
                    "expected a slice within dimension %d, of size %s, found %s:%s", axis,
                    describe_extent(context, extent), describe_extent(context, start),
                    describe_extent(context, limit))) {
    return false;
  }
  *span = (Span){start, expr_ceil_divide(context, expr_subtract(context, limit, start), expr_constant(context, stride)),
                 stride};
  return true;
}

// `length` elements, moved from a `start` that is data until they fit.
static bool span_from_data(Operation *op, int axis, Scalar *start, Expr *length, int64_t stride, Span *span) {
  if (!span_between(op, axis, expr_constant(op->context, 0), length, stride, span)) return false;
  span->start = window_start_from_data(op->context, start, length, op->inputs[0]->shape.extents[axis]);
  return true;
}

static bool import_slice(Operation *op) {
  int rank = op->inputs[0]->shape.rank;
  Expr *starts[MAX_RANK], *limits[MAX_RANK];
  int64_t strides[MAX_RANK];
  Span spans[MAX_RANK];
  if (!attribute_exprs(op, "start_indices", rank, NO_FALLBACK, starts) ||
      !attribute_exprs(op, "limit_indices", rank, NO_FALLBACK, limits) ||
      !operation_fixed_integers(op, "strides", rank, NO_FALLBACK, strides)) {
    return false;
  }
  for (int i = 0; i < rank; i++) {
    if (!span_between(op, i, starts[i], limits[i], strides[i], &spans[i])) return false;
  }
  return operation_give(op, tensor_slice(op->builder, op->inputs[0], spans));
}

static Expr *known_entry(Operation *op, Value *list, int index) {
  return scalar_as_expr(op->context, read_entry(op, list, index));
}

// limit - start where either is data: from the result's type, or from limits that are computed as starts + lengths.
static Expr *slice_length(Operation *op, int axis, int64_t stride) {
  Context *context = op->context;
  const MlirType *type = operation_result_type(op, 0);
  if (type->rank > axis && type->extents[axis] != MLIR_DYNAMIC) {
    int64_t count = type->extents[axis];
    return expr_constant(context, count ? saturating_add(saturating_multiply(count - 1, stride), 1) : 0);
  }
  const Value *limits = op->inputs[2];
  const Scalar *sum = value_is(limits, OP_GENERIC) ? limits->op->stores.items[0].value : NULL;
  Scalar *start = broadcast_read(context, op->inputs[1], &limits->shape);
  for (int side = 0; sum && sum->opcode == SCALAR_ADD && side < 2; side++) {
    Scalar *other = sum->operands[!side];
    if (sum->operands[side] != start) continue;
    if (other->tensor && shape_equal(&other->tensor->shape, &limits->shape) &&
        other == broadcast_read(context, other->tensor, &limits->shape))
      other = read_entry(op, other->tensor, axis);
    Expr *length = other->variables ? NULL : scalar_as_expr(context, other);
    if (length) return length;
  }
  return REJECT(op->builder,
                "expected the size of dimension %d of the slice to follow from the sizes of the inputs, found one that "
                "depends on data",
                axis);
}

// The starts may be data.
static bool import_real_dynamic_slice(Operation *op) {
  int rank = op->inputs[0]->shape.rank;
  MlirIntegers strides;
  Span spans[MAX_RANK];
  if (!check_list(op, 1, "the start indices", rank) || !check_list(op, 2, "the limit indices", rank) ||
      !operation_known_integers(op, 3, "the strides", rank, &strides)) {
    return false;
  }
  for (int i = 0; i < rank; i++) {
    Expr *start = known_entry(op, op->inputs[1], i), *limit = known_entry(op, op->inputs[2], i);
    int64_t stride = strides.items[i];
    if (start && limit) {
      if (!span_between(op, i, start, limit, stride, &spans[i])) return false;
      continue;
    }
    Expr *length = check_stride(op, stride) ? slice_length(op, i, stride) : NULL;
    if (!length || !span_from_data(op, i, read_entry(op, op->inputs[1], i), length, stride, &spans[i])) return false;
  }
  return operation_give(op, tensor_slice(op->builder, op->inputs[0], spans));
}

// The operands from `first` on: one for each dimension of operand 0.
static bool read_starts(Operation *op, int first, Scalar **starts) {
  int rank = op->inputs[0]->shape.rank;
  if (op->operand_count - first != rank)
    return REJECT(op->builder, "expected %d start indices, found %d", rank, op->operand_count - first);
  for (int i = 0; i < rank; i++) {
    starts[i] = operand_scalar(op, first + i, "a start index");
    if (!starts[i] || !operand_check_integers(op, first + i, "a start index") ||
        !operand_check_like(op, first + i, "each start index", first)) {
      return false;
    }
  }
  return true;
}

static bool import_dynamic_slice(Operation *op) {
  int rank = op->inputs[0]->shape.rank;
  Scalar *starts[MAX_RANK];
  Expr *sizes[MAX_RANK];
  Span spans[MAX_RANK];
  if (!read_starts(op, 1, starts) || !attribute_exprs(op, "slice_sizes", rank, NO_FALLBACK, sizes)) return false;
  for (int i = 0; i < rank; i++) {
    if (!span_from_data(op, i, starts[i], sizes[i], 1, &spans[i])) return false;
  }
  return operation_give(op, tensor_slice(op->builder, op->inputs[0], spans));
}

static bool import_dynamic_update_slice(Operation *op) {
  Value *base = op->inputs[0], *update = op->inputs[1];
  Scalar *starts[MAX_RANK];
  return read_starts(op, 2, starts) && operand_check_like(op, 1, "the update", 0) &&
         check_fits_within(op->builder, "the update", &update->shape, &base->shape) &&
         operation_give(op, tensor_update_slice(op->builder, base, update, starts));
}

// From an attribute, or from `operand` if the op has it.
static bool read_amounts(Operation *op, const char *name, int operand, Expr **amounts) {
  int rank = op->inputs[0]->shape.rank;
  if (operand >= op->operand_count) return attribute_exprs(op, name, rank, NO_FALLBACK, amounts);
  ExprList known;
  if (!operation_known_exprs(op, operand, name, rank, &known)) return false;
  FOR_EACH (amount, known) amounts[amount_index] = amount;
  return true;
}

static bool import_pad(Operation *op) {
  Padding padding = {.fill = operand_scalar(op, 1, "the padding value")};
  return padding.fill && operand_check_like(op, 1, "the padding value", 0) &&
         read_amounts(op, "edge_padding_low", 2, padding.low) &&
         read_amounts(op, "edge_padding_high", 3, padding.high) &&
         read_amounts(op, "interior_padding", 4, padding.interior) &&
         operation_give(op, tensor_pad(op->builder, op->inputs[0], &padding));
}

static bool import_concatenate(Operation *op) {
  int axis;
  for (int i = 1; i < op->operand_count; i++) {
    if (!operand_check_like(op, i, "each part", 0)) return false;
  }
  return operation_axis(op, "dimension", op->inputs[0]->shape.rank, &axis) &&
         operation_give(op, tensor_concatenate(op->builder, op->operand_count, op->inputs, axis));
}

static bool import_get_dimension_size(Operation *op) {
  const Shape *shape = &op->inputs[0]->shape;
  int axis;
  if (!operation_axis(op, "dimension", shape->rank, &axis)) return false;
  Scalar *size = scalar_convert(op->context, TYPE_I32, scalar_index(op->context, shape->extents[axis]));
  return operation_give(op, build_map(op->builder, &(Shape){0}, size));
}

// A tensor here has no room beyond its size, so a dimension can only shrink.
static bool import_set_dimension_size(Operation *op) {
  int axis;
  ExprList size;
  Span span;
  return operation_axis(op, "dimension", op->inputs[0]->shape.rank, &axis) &&
         operation_known_exprs(op, 1, "the size", 1, &size) &&
         span_between(op, axis, expr_constant(op->context, 0), size.items[0], 1, &span) &&
         operation_give(op, tensor_slice_axis(op->builder, op->inputs[0], axis, span));
}

static const OpRow rows[] = {
    {"stablehlo.broadcast", 1, 1, 0, PART_BY_PART, import_broadcast, 0},
    {"stablehlo.broadcast_in_dim", 1, 1, 0, PART_BY_PART, import_broadcast_in_dim, 0},
    {"stablehlo.concatenate", AT_LEAST(1), 1, 0, PART_BY_PART, import_concatenate, 0},
    {"stablehlo.dynamic_broadcast_in_dim", 2, 1, 0, PART_BY_PART, import_broadcast_in_dim, 0},
    {"stablehlo.dynamic_iota", 1, 1, 0, COMPLEX_TENSORS, import_iota, 0},
    {"stablehlo.dynamic_pad", 5, 1, 0, PART_BY_PART, import_pad, 0},
    {"stablehlo.dynamic_reshape", 2, 1, 0, PART_BY_PART, import_reshape, 0},
    {"stablehlo.dynamic_slice", AT_LEAST(1), 1, 0, PART_BY_PART, import_dynamic_slice, 0},
    {"stablehlo.dynamic_update_slice", AT_LEAST(2), 1, 0, PART_BY_PART, import_dynamic_update_slice, 0},
    {"stablehlo.get_dimension_size", 1, 1, 0, COMPLEX_TENSORS, import_get_dimension_size, 0},
    {"stablehlo.iota", 0, 1, 0, COMPLEX_TENSORS, import_iota, 0},
    {"stablehlo.pad", 2, 1, 0, PART_BY_PART, import_pad, 0},
    {"stablehlo.real_dynamic_slice", 4, 1, 0, PART_BY_PART, import_real_dynamic_slice, 0},
    {"stablehlo.reshape", 1, 1, 0, PART_BY_PART, import_reshape, 0},
    {"stablehlo.reverse", 1, 1, 0, PART_BY_PART, import_reverse, 0},
    {"stablehlo.set_dimension_size", 2, 1, 0, PART_BY_PART, import_set_dimension_size, 0},
    {"stablehlo.slice", 1, 1, 0, PART_BY_PART, import_slice, 0},
    {"stablehlo.transpose", 1, 1, 0, PART_BY_PART, import_transpose, 0},
};

const OpTable stablehlo_movement_table = {rows, COUNT_OF(rows)};
