#include "transform/tile/caches.h"

#include "support/integers.h"
#include "transform/common/views.h"

// What a run is known to check first, as conditions that are no conjunctions.
static void collect_conditions(Context *context, Expr *condition, Map *required) {
  if (condition->kind != EXPR_MIN) map_put(&context->scratch, required, condition, condition);
  for (int i = 0; condition->kind == EXPR_MIN && i < condition->count; i++)
    collect_conditions(context, condition->operands[i], required);
}

static bool are_equal(Context *context, const Map *required, Expr *left, Expr *right) {
  return left == right || (map_get(required, expr_subtract(context, left, right)) &&
                           map_get(required, expr_subtract(context, right, left)));
}

// The input that a concatenation starts with along `axis`, all of it and in order; or NULL.
static Value *first_piece(Context *context, const Map *required, const Value *whole, int axis) {
  const Shape *shape = &whole->shape;
  ScalarList reads = op_reads(context, whole->op);
  FOR_EACH (read, reads) {
    Value *input = read->tensor;
    if (input->op || input->shape.rank != shape->rank || expr_is_constant(input->shape.extents[axis])) continue;
    Shape start = *shape;
    start.extents[axis] = input->shape.extents[axis];
    bool is_whole = expr_always_holds(context, expr_subtract(context, shape->extents[axis], start.extents[axis]));
    for (int i = 0; i < shape->rank; i++)
      is_whole &= are_equal(context, required, start.extents[i], input->shape.extents[i]);
    Expr **variables = shape_variables(context, &start);
    if (is_whole && generic_value_at(context, whole->op, variables) == scalar_read(context, input, variables))
      return input;
  }
  return NULL;
}

static bool is_fixed_by_inputs(const Shape *shape) {
  bool is_late = false;
  for (int i = 0; i < shape->rank; i++) is_late |= shape->extents[i]->is_late;
  return !is_late;
}

CacheList find_caches(Context *context, const Function *function) {
  Map required = {0}, untaken = {0};
  FOR_EACH (op, function->body) {
    if (op_is_checked_first(op)) collect_conditions(context, op->expr, &required);
  }
  FOR_EACH (input, function->inputs)
    map_put(&context->scratch, &untaken, input.value, &function->inputs.items[input_index]);
  CacheList caches = {0};
  FOR_EACH (output, function->outputs) {
    const Value *value = output.value;
    if (!value_is(value, OP_GENERIC) || !op_is_concatenation(value->op) || !is_fixed_by_inputs(&value->shape) ||
        output.is_complex)
      continue;
    VariableSet variables = generic_store(value->op)->value->expr->variables;
    int axis = variables ? lowest_bit(variables) : -1;
    // A matrix that grows sideways is a list of tokens or of sizes, which a variant may be specialised on.
    if (axis < 0 || (axis > 0 && value->shape.rank < 3)) continue;
    const Value *input = first_piece(context, &required, value, axis);
    const Port *port = input ? map_get(&untaken, input) : NULL;
    if (!port) continue;
    map_put(&context->scratch, &untaken, input, NULL);
    LIST_PUSH(&context->arena, &caches, (Cache){(int)(port - function->inputs.items), output_index, axis, NULL});
  }
  return caches;
}
