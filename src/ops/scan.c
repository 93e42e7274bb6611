#include "ops/scan.h"

void tensor_scan(Builder *builder, int count, Value *const *operands, int axis, bool is_reversed,
                 ScalarFunction combine, Value **results) {
  Context *context = builder->context;
  Shape lines = operands[0]->shape;
  Shape steps = {1, {expr_max(context, expr_offset(context, lines.extents[axis], -1), expr_constant(context, 0))}};
  lines.extents[axis] = expr_constant(context, 1);
  Op *op = build_update(builder, &lines, &steps, count, operands);
  Expr **before = shape_variables(context, &lines), **present = shape_variables(context, &lines);
  Expr *step = expr_variable(context, lines.rank, steps.extents[0]);
  before[axis] = is_reversed ? expr_subtract(context, steps.extents[0], step) : step;
  present[axis] = expr_offset(context, before[axis], is_reversed ? -1 : 1);
  Scalar **arguments = NEW_ARRAY(&context->scratch, Scalar *, 3 * count), **totals = arguments + 2 * count;
  for (int i = 0; i < count; i++) {
    results[i] = op->results.items[i];
    arguments[i] = scalar_read(context, results[i], before);
    arguments[count + i] = scalar_read(context, results[i], present);
  }
  combine.apply(context, combine.state, arguments, totals);
  for (int i = 0; i < count; i++) update_add_store(context, op, i, present, totals[i], NULL);
}

Value *tensor_accumulate_along(Builder *builder, Value *value, ScalarOpcode combiner, int axis, bool is_reversed) {
  Value *totals;
  tensor_scan(builder, 1, &value, axis, is_reversed, scalar_function_of(&combiner), &totals);
  return totals;
}

Value *tensor_accumulate(Builder *builder, Value *list, ScalarOpcode combiner) {
  return tensor_accumulate_along(builder, list, combiner, 0, false);
}
