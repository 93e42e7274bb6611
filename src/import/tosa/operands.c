#include "import/tosa/operands.h"

#include <inttypes.h>

#include "ops/arithmetic.h"
#include "ops/broadcast.h"

bool tosa_check_kind(Operation *op, const char *subject, ElementType type, unsigned kinds) {
  static const char *const names[ON_ANY + 1] = {[ON_BOOL] = "bools",
                                                [ON_INTEGER] = "integers",
                                                [ON_FLOAT] = "floats",
                                                [ON_NUMBER] = "integers or floats",
                                                [ON_BITS] = "bools or integers"};
  return kinds & 1U << type_info[type].kind || REJECT(op->builder, "expected %s to hold %s, found %s", subject,
                                                      names[kinds & ON_ANY], type_info[type].spelling);
}

bool tosa_check_ranks(Operation *op, int count, int rank) {
  for (int i = 0; i < count; i++) {
    const Shape *shape = &op->inputs[i]->shape;
    if (shape->rank == rank) continue;
    return REJECT(op->builder, "expected operand %d to have rank %d, found shape %s", i, rank,
                  describe_shape(op->context, shape));
  }
  return true;
}

bool tosa_check_alike(Operation *op, int first, int end) {
  for (int i = first + 1; i < end; i++) {
    const char *subject = arena_format(&op->context->scratch, "operand %d", i);
    if (!check_type(op->builder, subject, op->inputs[i], op->inputs[first]->type)) return false;
  }
  return true;
}

bool tosa_check_range(Operation *op, const char *subject, int64_t value, int64_t least, int64_t most) {
  return (value >= least && value <= most) ||
         REJECT(op->builder, "expected %s from %" PRId64 " to %" PRId64 ", found %" PRId64, subject, least, most,
                value);
}

bool tosa_broadcast(Operation *op, int count, Shape *shape, Scalar **elements) {
  return tosa_check_ranks(op, count, op->inputs[0]->shape.rank) &&
         broadcast_operands(op->builder, count, op->inputs, shape, elements);
}

Scalar *tosa_scalar(Operation *op, int operand, const char *subject, ElementType type) {
  Context *context = op->context;
  Value *tensor = op->inputs[operand];
  Expr *count = shape_element_count(context, &tensor->shape), *origin[MAX_RANK];
  if (!check_type(op->builder, subject, tensor, type) ||
      !check_extent(op->builder, arena_format(&context->scratch, "the size of %s", subject), count,
                    expr_constant(context, 1))) {
    return NULL;
  }
  Scalar *known = expr_is_constant(count) ? operation_peek(op, tensor, 0) : NULL;
  for (int i = 0; i < tensor->shape.rank; i++) origin[i] = expr_constant(context, 0);
  return known ? known : scalar_read(context, tensor, origin);
}

Scalar *tosa_zero_point(Operation *op, int operand, ElementType type) {
  Scalar *point = tosa_scalar(op, operand, "a zero point", type);
  if (!point || type == TYPE_I8 || type == TYPE_U8) return point;
  const char *message =
      arena_format(&op->context->scratch, "expected a zero point of 0 for %s, found another in operand %d",
                   type_info[type].spelling, operand);
  Math m = {op->context, type};
  return check_truth(op->builder, equals(m, point, 0), message) ? number(m, 0) : NULL;
}

bool tosa_flag(Operation *op, const char *name) {
  return operation_required(op, name) && operation_integer(op, name, false);
}

bool tosa_ignores_nan(Operation *op, ElementType type) {
  return operation_choice(op, "nan_mode", (const char *[]){"PROPAGATE", "IGNORE", NULL}) && type_is_float(type);
}

bool tosa_check_accumulator(Operation *op, ElementType type) {
  const MlirAttribute *attribute = operation_required(op, "acc_type");
  if (!attribute) return false;
  if (attribute->kind != MLIR_TYPE || attribute->type->element == TYPE_COUNT)
    return REJECT(op->builder, "expected `acc_type` to be an element type");
  ElementType accumulator = attribute->type->element;
  bool is_float = type_is_float(type);
  if (type_is_float(accumulator) == is_float && type_bits(accumulator) >= (is_float ? type_bits(type) : 32))
    return true;
  return REJECT(op->builder, "expected an accumulator that can sum %s, found %s", type_info[type].spelling,
                attribute->type->text);
}

static bool check_exact_fit(Operation *op, const WindowDimension *dimension) {
  Context *context = op->context;
  Expr *span = window_span(op->builder, dimension), *extent = op->inputs[0]->shape.extents[dimension->axis];
  if (!span) return false;
  Expr *padded = expr_add(context, extent, expr_add(context, dimension->low, dimension->high));
  Expr *left = expr_modulo(context, expr_subtract(context, padded, span), expr_constant(context, dimension->stride));
  return require_that(op->builder, expr_scale(context, left, -1),
                      "expected windows of %s at stride %" PRId64 " to fill dimension %d, padded, found size %s",
                      describe_extent(context, span), dimension->stride, dimension->axis,
                      describe_extent(context, padded));
}

bool tosa_window(Operation *op, int rank, Expr *const *sizes, Window *window) {
  int64_t pads[MAX_RANK][2], strides[MAX_RANK], dilations[MAX_RANK];
  if (!operation_fixed_integers(op, "pad", 2 * rank, NO_FALLBACK, (int64_t *)pads) ||
      !operation_fixed_integers(op, "stride", rank, NO_FALLBACK, strides) ||
      !operation_fixed_integers(op, "dilation", rank, 1, dilations)) {
    return false;
  }
  window->rank = rank;
  for (int i = 0; i < rank; i++) {
    window->dimensions[i] = (WindowDimension){.axis = 1 + i,
                                              .size = sizes[i],
                                              .stride = strides[i],
                                              .dilation = dilations[i],
                                              .low = expr_constant(op->context, pads[i][0]),
                                              .high = expr_constant(op->context, pads[i][1])};
    if (!tosa_check_range(op, "padding", pads[i][0], 0, INT32_MAX) ||
        !tosa_check_range(op, "padding", pads[i][1], 0, INT32_MAX) || !check_exact_fit(op, &window->dimensions[i])) {
      return false;
    }
  }
  return true;
}
