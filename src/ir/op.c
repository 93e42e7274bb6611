#include "ir/op.h"

#include "ir/rewrite.h"

#define AS_INFO(opcode, ...) [OP_##opcode] = {__VA_ARGS__},
const OpInfo op_info[OP_COUNT] = {FOR_EACH_OP(AS_INFO)};

Function *function_create(Context *context) {
  Function *function = NEW(&context->arena, Function);
  function->level = LEVEL_GRAPH;
  return function;
}

static Expr *add_symbol(Context *context, Function *function, const char *name, Interval bounds, bool is_late) {
  Expr *symbol = expr_symbol(context, function->symbols.count, name, bounds, is_late);
  LIST_PUSH(&context->arena, &function->symbols, symbol);
  return symbol;
}

Expr *function_add_symbol(Context *context, Function *function, const char *name) {
  return add_symbol(context, function, name, EXTENT_BOUNDS, false);
}

Expr *function_add_late_symbol(Context *context, Function *function, const char *name, Interval bounds) {
  return add_symbol(context, function, name, bounds, true);
}

Value *function_add_input(Context *context, Function *function, const char *name, ElementType type,
                          const Shape *shape) {
  Value *value = value_create(context, type, shape, NULL);
  value->name = name;
  LIST_PUSH(&context->arena, &function->inputs, (Port){name, value, *shape, false});
  return value;
}

void function_add_output(Context *context, Function *function, const char *name, Value *value) {
  LIST_PUSH(&context->arena, &function->outputs, (Port){name, value, value->shape, false});
}

Value *value_create(Context *context, ElementType type, const Shape *shape, Op *op) {
  Value *value = NEW(&context->arena, Value);
  *value = (Value){.type = type, .shape = *shape, .op = op};
  return value;
}

bool value_is_constant(const Value *value) {
  if (!value_is(value, OP_GENERIC)) return value_is(value, OP_CONSTANT);
  const Op *op = value->op;
  if (!op->stores.count) return false;  // Text that the verifier has yet to refuse.
  bool is_dynamic = op->stores.items[0].value->is_dynamic;
  FOR_EACH (accumulator, op->accumulators)
    is_dynamic |= accumulator.initial->is_dynamic || accumulator.update->is_dynamic;
  for (int i = 0; i < op->domain.count; i++) is_dynamic |= op->domain.extents[i]->is_dynamic;
  return !is_dynamic;
}

const CarriedSize *loop_find_size(const Op *loop, const Expr *symbol) {
  for (int i = 0; symbol->is_late && i < loop->sizes.count; i++) {
    if (loop->sizes.items[i].symbol == symbol) return &loop->sizes.items[i];
  }
  return NULL;
}

bool value_is_resized(const Value *value) {
  for (int i = 0; value->op && i < value->shape.rank; i++) {
    if (loop_find_size(value->op, value->shape.extents[i])) return true;
  }
  return false;
}

ExprList op_bound_symbols(Context *context, const Op *op) {
  ExprList symbols = {0};
  if (op->symbol) LIST_PUSH(&context->scratch, &symbols, op->symbol);
  FOR_EACH (size, op->sizes) LIST_PUSH(&context->scratch, &symbols, size.symbol);
  return symbols;
}

bool shape_equal(const Shape *left, const Shape *right) {
  bool equal = left->rank == right->rank;
  for (int i = 0; equal && i < left->rank; i++) equal = left->extents[i] == right->extents[i];
  return equal;
}

bool shape_is_static(const Shape *shape) {
  for (int i = 0; i < shape->rank; i++) {
    if (!expr_is_constant(shape->extents[i])) return false;
  }
  return true;
}

Expr *shape_element_count(Context *context, const Shape *shape) {
  return expr_product(context, shape->rank, shape->extents);
}

Expr *shape_linearize(Context *context, const Shape *shape, Expr *const *indices) {
  Expr *offset = expr_constant(context, 0);
  for (int i = 0; i < shape->rank; i++)
    offset = expr_add(context, expr_multiply(context, offset, shape->extents[i]), indices[i]);
  return offset;
}

Expr **shape_delinearize(Context *context, const Shape *shape, Expr *offset) {
  Expr **indices = NEW_ARRAY(&context->arena, Expr *, shape->rank);
  for (int i = shape->rank; i-- > 0;) {
    // An offset in range needs no wrapping once only unit dimensions are left.
    bool is_outermost = expr_is(expr_product(context, i, shape->extents), 1);
    Expr *quotient = is_outermost ? expr_constant(context, 0) : expr_divide(context, offset, shape->extents[i]);
    indices[i] = expr_is(shape->extents[i], 1)
                     ? expr_constant(context, 0)
                     : expr_subtract(context, offset, expr_multiply(context, quotient, shape->extents[i]));
    offset = quotient;
  }
  return indices;
}

Expr **shape_variables(Context *context, const Shape *shape) {
  Expr **variables = NEW_ARRAY(&context->arena, Expr *, shape->rank);
  for (int i = 0; i < shape->rank; i++) variables[i] = expr_variable(context, i, shape->extents[i]);
  return variables;
}

ScalarList op_scalars(Context *context, const Op *op) {
  ScalarWalk walk = {0};
  if (op->opcode == OP_FOR) walk_expr(context, &walk, op->domain.extents[0]);
  FOR_EACH (accumulator, op->accumulators) {
    walk_scalar(context, &walk, accumulator.initial);
    walk_scalar(context, &walk, accumulator.update);
  }
  FOR_EACH (store, op->stores) {
    walk_scalar(context, &walk, store.value);
    if (store.condition) walk_expr(context, &walk, store.condition);
    for (int i = 0; i < store.target->shape.rank; i++) walk_expr(context, &walk, store.indices[i]);
  }
  return walk.nodes;
}

ScalarList op_reads(Context *context, const Op *op) {
  return scalars_with_opcode(context, op_scalars(context, op), SCALAR_READ);
}

typedef struct {
  ValueList values;
  Map seen;
} ValueSet;

static void add_value(Context *context, ValueSet *set, Value *value) {
  if (map_get(&set->seen, value)) return;
  map_put(&context->scratch, &set->seen, value, value);
  LIST_PUSH(&context->scratch, &set->values, value);
}

static void add_used_values(Context *context, ValueSet *set, const Op *op) {
  ScalarList reads = op_reads(context, op);
  FOR_EACH (operand, op->operands) add_value(context, set, operand);
  FOR_EACH (read, reads) add_value(context, set, read->tensor);
  FOR_EACH (store, op->stores) add_value(context, set, store.target);
  FOR_EACH (inner, op->body) add_used_values(context, set, inner);
  FOR_EACH (yield, op->yields) add_value(context, set, yield);
}

ValueList op_used_values(Context *context, const Op *op) {
  ValueSet set = {0};
  add_used_values(context, &set, op);
  return set.values;
}
