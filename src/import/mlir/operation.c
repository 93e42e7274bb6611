// An op's results, and its operands that must be known at compile time.
#include <inttypes.h>

#include "import/mlir/driver.h"

enum { MAX_KNOWN_ELEMENTS = 1 << 16 };

bool operation_give(Operation *op, Value *result) {
  op->results[0] = (Imported){.value = result};
  return result;
}

bool operation_give_all(Operation *op, ImportedList results) {
  if (results.count != op->result_count) {
    return REJECT(op->builder, "expected %d result(s), found %d", op->result_count, results.count);
  }
  FOR_EACH (result, results) op->results[result_index] = result;
  return true;
}

bool operation_pass_through(Operation *op) {
  return operation_give_all(op, operation_operands(op, 0, op->operand_count));
}

bool operation_static_shape(Operation *op, int result, Shape *shape) {
  const MlirType *type = operation_result_type(op, result);
  if (mlir_element_count(type) < 0)
    return REJECT(op->builder, "expected a result of static shape, found %s", type->text);
  *shape = static_shape_of(op->context, type);
  return true;
}

Variables *operation_variables(Operation *op) { return &op->driver->variables; }

bool operation_known_exprs(Operation *op, int operand, const char *subject, int count, ExprList *exprs) {
  Context *context = op->context;
  Value *tensor = op->inputs[operand];
  Expr *found = tensor ? shape_element_count(context, &tensor->shape) : NULL;
  if (!tensor || !type_is_integer(tensor->type) || !shape_is_static(&tensor->shape) ||
      found->value > MAX_KNOWN_ELEMENTS) {
    return REJECT(op->builder, "expected %s to be a few integers, found %s", subject,
                  operation_operand_type(op, operand)->text);
  }
  if (count != ANY_COUNT && found->value != count) {
    return REJECT(op->builder, "expected %s to have %d element(s), found %" PRId64, subject, count, found->value);
  }
  *exprs = (ExprList){0};
  for (int i = 0; i < found->value; i++) {
    Scalar *element = symbolic_element(&op->driver->evaluator, tensor, i);
    Expr *expr = element ? scalar_as_expr(context, element) : NULL;
    if (!expr) {
      return REJECT(op->builder, "expected %s to follow from constants and the sizes of the inputs, found that it %s",
                    subject, element ? "takes more than index arithmetic" : "depends on data");
    }
    LIST_PUSH(&context->scratch, exprs, expr);
  }
  return true;
}

bool operation_known_shape(Operation *op, int operand, const char *subject, Shape *shape) {
  ExprList extents;
  if (!operation_known_exprs(op, operand, subject, ANY_COUNT, &extents) || !check_rank(op->builder, extents.count)) {
    return false;
  }
  *shape = (Shape){.rank = extents.count};
  FOR_EACH (extent, extents) shape->extents[extent_index] = extent;
  return check_shape(op->builder, shape);
}

bool operation_known_integers(Operation *op, int operand, const char *subject, int count, MlirIntegers *values) {
  ExprList exprs;
  if (!operation_known_exprs(op, operand, subject, count, &exprs)) return false;
  *values = (MlirIntegers){NEW_ARRAY(&op->context->scratch, int64_t, exprs.count), exprs.count};
  FOR_EACH (expr, exprs) {
    if (!expr_is_constant(expr)) {
      return REJECT(op->builder, "expected %s to be constant, found %s; fix the input sizes", subject,
                    describe_extent(op->context, expr));
    }
    values->items[expr_index] = expr->value;
  }
  return true;
}

Scalar *operation_peek(Operation *op, Value *tensor, int64_t offset) {
  return symbolic_element(&op->driver->peeker, tensor, offset);
}
