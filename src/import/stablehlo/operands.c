#include "import/stablehlo/operands.h"

#include <inttypes.h>

#include "ops/broadcast.h"
#include "ops/view.h"

bool operand_check_rank(Operation *op, int operand, const char *subject, int rank) {
  return op->inputs[operand]->shape.rank == rank || REJECT(op->builder, "expected %s to have rank %d, found %s",
                                                           subject, rank, operation_operand_type(op, operand)->text);
}

bool operand_check_integers(Operation *op, int operand, const char *subject) {
  return type_is_integer(op->inputs[operand]->type) || REJECT(op->builder, "expected %s to hold integers, found %s",
                                                              subject, operation_operand_type(op, operand)->text);
}

bool operand_check_like(Operation *op, int operand, const char *subject, int like) {
  const MlirType *found = operation_operand_type(op, operand), *expected = operation_operand_type(op, like);
  return (found->element == expected->element && found->is_complex == expected->is_complex) ||
         REJECT(op->builder, "expected %s to hold %s, found %s", subject, expected->element_text, found->text);
}

Scalar *operand_scalar(Operation *op, int operand, const char *subject) {
  Value *value = op->inputs[operand];
  return operand_check_rank(op, operand, subject, 0) ? broadcast_read(op->context, value, &value->shape) : NULL;
}

bool operand_tensors(Operation *op, int first, int count, const char *subject, ValueList *tensors) {
  *tensors = imported_flatten(op->context, operation_operands(op, first, count));
  FOR_EACH (tensor, *tensors) {
    tensors->items[tensor_index] = tensor_conform(op->builder, subject, tensor, &op->inputs[first]->shape);
    if (!tensors->items[tensor_index]) return false;
  }
  return true;
}

bool give_like_operands(Operation *op, Value *const *tensors) {
  return operation_give_all(op, imported_rebuild(op->context, operation_operands(op, 0, op->result_count), tensors));
}

bool attribute_exprs(Operation *op, const char *name, int count, int64_t fallback, Expr **exprs) {
  int64_t *values = NEW_ARRAY(&op->context->scratch, int64_t, count);
  if (!operation_fixed_integers(op, name, count, fallback, values)) return false;
  for (int i = 0; i < count; i++) {
    if (values[i] < -MAX_EXTENT || values[i] > MAX_EXTENT) {
      return REJECT(op->builder, "expected `%s` of magnitude at most %" PRId64 ", found %" PRId64, name, MAX_EXTENT,
                    values[i]);
    }
    exprs[i] = expr_constant(op->context, values[i]);
  }
  return true;
}

bool check_disjoint(Operation *op, const char *subject, AxisSet first, AxisSet second) {
  return !(first & second) || REJECT(op->builder, "expected %s to be distinct, found dimension %d twice", subject,
                                     __builtin_ctz(first & second));
}

bool check_sorted(Operation *op, const char *name, const AxisList *axes) {
  for (int i = 1; i < axes->count; i++) {
    if (axes->items[i] < axes->items[i - 1]) {
      return REJECT(op->builder, "expected `%s` in ascending order, found %d after %d", name, axes->items[i],
                    axes->items[i - 1]);
    }
  }
  return true;
}
