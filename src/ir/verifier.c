// What is in scope, and the checks of the nodes and values that ops are made of.
#include "ir/verifier.h"

#include "ir/print.h"

bool verifier_fail(Verifier *verifier, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *message = arena_format_list(&verifier->context->scratch, format, arguments);
  va_end(arguments);
  const Op *op = verifier->op;
  if (!op) return error_at(verifier->context, NULL, "function: %s", message);
  return error_at(verifier->context, op->location, "%s: %s", op_info[op->opcode].spelling, message);
}

const char *verifier_describe_expr(Verifier *verifier, const Expr *expr) {
  Text text = {.arena = &verifier->context->scratch};
  print_expr(&text, expr);
  return text_string(&text);
}

const char *verifier_describe(Verifier *verifier, const Value *value) {
  Text text = {.arena = &verifier->context->scratch};
  print_type(&text, value->type, &value->shape);
  return text_string(&text);
}

void verifier_focus(Verifier *verifier, const Op *op) {
  verifier->op = op;
  verifier->checked = (Map){0};
}

static bool was_checked(Verifier *verifier, const void *node) {
  if (map_get(&verifier->checked, node)) return true;
  map_put(&verifier->context->scratch, &verifier->checked, node, verifier);
  return false;
}

bool verify_use(Verifier *verifier, const Value *value) {
  const Definition *definition = map_get(&verifier->definitions, value);
  if (!definition)
    return verifier_fail(verifier, "uses a value of type %s before its definition", verifier_describe(verifier, value));
  if (!definition->in_scope)
    return verifier_fail(verifier, "uses a value of type %s outside its block", verifier_describe(verifier, value));
  if (verifier->in_setup && !value->op) return verifier_fail(verifier, "setup uses input \"%s\"", value->name);
  return true;
}

bool function_has_symbol(const Function *function, const Expr *symbol) {
  return symbol && symbol->kind == EXPR_SYMBOL && symbol->value >= 0 && symbol->value < function->symbols.count &&
         function->symbols.items[symbol->value] == symbol;
}

static bool verify_symbol(Verifier *verifier, const Expr *symbol) {
  if (!function_has_symbol(verifier->function, symbol))
    return verifier_fail(verifier, "symbol %s is not the function's", symbol->name);
  SymbolState state = verifier->symbols[symbol->value];
  if (state == SYMBOL_OF_INPUT && verifier->in_setup)
    return verifier_fail(verifier, "setup depends on the size %s", symbol->name);
  if (state != SYMBOL_UNBOUND) return true;
  return verifier_fail(verifier, "symbol %s is neither an extent of an input nor bound by an op in scope",
                       symbol->name);
}

bool verifier_bind_symbol(Verifier *verifier, const char *role, Expr *symbol) {
  if (!function_has_symbol(verifier->function, symbol)) return verifier_fail(verifier, "%s must be a symbol", role);
  SymbolState *state = &verifier->symbols[symbol->value];
  if (*state != SYMBOL_UNBOUND) return verifier_fail(verifier, "%s %s already has a value", role, symbol->name);
  if (!symbol->is_late) return verifier_fail(verifier, "%s %s must be a late symbol", role, symbol->name);
  *state = SYMBOL_BOUND;
  LIST_PUSH(&verifier->context->scratch, &verifier->bound_symbols, symbol);
  return true;
}

void verifier_unbind_symbols(Verifier *verifier, int outer_count) {
  while (verifier->bound_symbols.count > outer_count)
    verifier->symbols[verifier->bound_symbols.items[--verifier->bound_symbols.count]->value] = SYMBOL_UNBOUND;
}

static bool verify_variable(Verifier *verifier, const Expr *variable) {
  const Expr *extent = verifier->extents[variable->value];
  if (!extent)
    return verifier_fail(verifier, "variable %s is not in scope", verifier_describe_expr(verifier, variable));
  if (extent == variable->operands[0]) return true;
  return verifier_fail(
      verifier, "variable %s has extent %s, but its loop has %s", verifier_describe_expr(verifier, variable),
      verifier_describe_expr(verifier, variable->operands[0]), verifier_describe_expr(verifier, extent));
}

bool verify_expr(Verifier *verifier, const Expr *expr) {
  if (!expr) return verifier_fail(verifier, "an expression is missing");
  if (expr->kind == EXPR_CONSTANT) return true;
  if (expr->kind == EXPR_SYMBOL) return verify_symbol(verifier, expr);
  if (expr->kind == EXPR_VARIABLE) return verify_variable(verifier, expr);
  if (was_checked(verifier, expr)) return true;
  for (int i = 0; i < expr->count; i++)
    if (!verify_expr(verifier, expr->operands[i])) return false;
  return !expr->data || verify_scalar(verifier, expr->data);
}

static bool is_register_index(const Value *tensor, const Expr *index) {
  return !(index->variables & ~variable_bit(LANE_VARIABLE)) && !index->is_dynamic && !index->has_data &&
         index->bounds.min >= 0 && index->bounds.max < tensor->shape.extents[0]->value;
}

bool verify_access(Verifier *verifier, const Value *tensor, Expr *const *indices, const Expr *condition) {
  if (!verify_use(verifier, tensor) || (condition && !verify_expr(verifier, condition))) return false;
  for (int i = 0; i < tensor->shape.rank; i++)
    if (!verify_expr(verifier, indices[i])) return false;
  if (!value_is(tensor, OP_REGISTER) || is_register_index(tensor, indices[0])) return true;
  return verifier_fail(verifier, "a register of type %s has no fixed elements at index %s",
                       verifier_describe(verifier, tensor), verifier_describe_expr(verifier, indices[0]));
}

bool verify_type(Verifier *verifier, const char *what, ElementType expected, ElementType found) {
  if (expected == found) return true;
  return verifier_fail(verifier, "%s must be %s, but is %s", what, type_info[expected].spelling,
                       type_info[found].spelling);
}

static bool verify_accumulator(Verifier *verifier, const Scalar *use) {
  int count = verifier->op ? verifier->op->accumulators.count : 0;
  if (use->bits >= (Bits)count)
    return verifier_fail(verifier, "uses accumulator %d, but has %d", (int)use->bits, count);
  return verify_type(verifier, "a use of an accumulator", verifier->op->accumulators.items[use->bits].initial->type,
                     use->type);
}

// The constructors have checked the types of operands.
bool verify_scalar(Verifier *verifier, const Scalar *scalar) {
  if (!scalar) return verifier_fail(verifier, "a scalar is missing");
  if (was_checked(verifier, scalar)) return true;
  if (scalar->opcode == SCALAR_ACCUMULATOR) return verify_accumulator(verifier, scalar);
  if (scalar->opcode == SCALAR_READ) {
    return verify_access(verifier, scalar->tensor, scalar->indices, scalar->expr) &&
           verify_type(verifier, "a read", scalar->tensor->type, scalar->type);
  }
  if (scalar->opcode == SCALAR_ACROSS_LANES && !verifier->extents[LANE_VARIABLE])
    return verifier_fail(verifier, "across_lanes has no lanes to combine");
  for (int i = 0; i < scalar_operand_count(scalar); i++)
    if (!verify_scalar(verifier, scalar->operands[i])) return false;
  return !scalar->expr || verify_expr(verifier, scalar->expr);
}

bool verify_shape(Verifier *verifier, const Shape *shape) {
  if (shape->rank < 0 || shape->rank > MAX_RANK)
    return verifier_fail(verifier, "rank %d is not in 0..%d", shape->rank, MAX_RANK);
  for (int i = 0; i < shape->rank; i++) {
    const Expr *extent = shape->extents[i];
    if (!verify_expr(verifier, extent)) return false;
    if (extent->has_data || extent->bounds.max < 0)
      return verifier_fail(verifier, "extent %s is negative or depends on data",
                           verifier_describe_expr(verifier, extent));
  }
  return true;
}

bool verifier_define(Verifier *verifier, Value *value) {
  Arena *arena = &verifier->context->scratch;
  if (!value) return verifier_fail(verifier, "the result is missing");
  if (map_get(&verifier->definitions, value)) return verifier_fail(verifier, "defines a value for the second time");
  if (value->op != verifier->op) return verifier_fail(verifier, "defines a value that belongs to another op");
  if (!verify_shape(verifier, &value->shape)) return false;
  if (verifier->function->level == LEVEL_VECTOR && value->shape.rank != 1)
    return verifier_fail(verifier, "values have rank 1 at the vector level, found %s",
                         verifier_describe(verifier, value));
  Definition *definition = NEW(arena, Definition);
  *definition = (Definition){true, value_is(value, OP_BUFFER) || value_is(value, OP_REGISTER)};
  map_put(arena, &verifier->definitions, value, definition);
  LIST_PUSH(arena, &verifier->scope, value);
  return true;
}

Definition *verifier_definition(Verifier *verifier, const Value *value) {
  return map_get(&verifier->definitions, value);
}

void verifier_close_scope(Verifier *verifier, int outer_count) {
  while (verifier->scope.count > outer_count)
    verifier_definition(verifier, verifier->scope.items[--verifier->scope.count])->in_scope = false;
}

bool verifier_enter_loops(Verifier *verifier, int begin, int end) {
  const Domain *domain = &verifier->op->domain;
  if (domain->parallel_count < 0 || domain->parallel_count > domain->count || domain->count > MAX_LOOPS)
    return verifier_fail(verifier, "has %d loops, of which %d are parallel", domain->count, domain->parallel_count);
  for (int i = begin; i < end; i++) {
    if (domain->first + i != verifier->loop_count)
      return verifier_fail(verifier, "the next variable is d%d, found d%d", verifier->loop_count, domain->first + i);
    if (verifier->loop_count == LANE_VARIABLE)
      return verifier_fail(verifier, "more than %d loops are nested", LANE_VARIABLE);
    if (!verify_expr(verifier, domain->extents[i])) return false;
    verifier->extents[verifier->loop_count++] = domain->extents[i];
  }
  return true;
}

void verifier_leave_loops(Verifier *verifier, int outer_count) {
  while (verifier->loop_count > outer_count) verifier->extents[--verifier->loop_count] = NULL;
}

bool verify_size(Verifier *verifier, const Expr *size) {
  return verify_expr(verifier, size) && (!size->has_data || verifier_fail(verifier, "depends on data"));
}

bool verify_same_type(Verifier *verifier, const char *what, int number, const Value *expected, const Value *found) {
  if (expected->type == found->type && shape_equal(&expected->shape, &found->shape)) return true;
  return verifier_fail(verifier, "%s %d must be %s, but is %s", what, number, verifier_describe(verifier, expected),
                       verifier_describe(verifier, found));
}

bool verify_condition(Verifier *verifier, const Value *condition) {
  if (condition->type == TYPE_BOOL && expr_is(shape_element_count(verifier->context, &condition->shape), 1))
    return true;
  return verifier_fail(verifier, "the condition must be one bool, but is %s", verifier_describe(verifier, condition));
}

bool verify_operands(Verifier *verifier, const Op *op) {
  FOR_EACH (operand, op->operands)
    if (!verify_use(verifier, operand)) return false;
  return true;
}
