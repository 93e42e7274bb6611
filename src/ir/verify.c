// One walk in program order, carrying what is in scope. Each node of an op is checked once.
#include "ir/verify.h"

#include "ir/lanes.h"
#include "ir/print.h"

typedef enum { SYMBOL_UNBOUND, SYMBOL_OF_INPUT, SYMBOL_BOUND } SymbolState;

typedef struct {
  bool in_scope, is_writable;
} Definition;

typedef struct {
  Context *context;
  const Function *function;
  const Op *op;  // The one being checked, if any.
  Map definitions;
  ValueList scope;
  SymbolState *symbols;
  ExprList bound_symbols;
  Expr *extents[MAX_VARIABLES];  // Of the variables in scope.
  int loop_count;
  bool in_setup, in_kernel, in_threads;
  Map checked;  // Nodes of `op`. Its scope only grows, so what was valid once stays valid.
} Verifier;

PRINTF_LIKE(2, 3) static bool fail(Verifier *verifier, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *message = arena_format_list(&verifier->context->scratch, format, arguments);
  va_end(arguments);
  const Op *op = verifier->op;
  if (!op) return error_at(verifier->context, NULL, "function: %s", message);
  return error_at(verifier->context, op->location, "%s: %s", op_info[op->opcode].spelling, message);
}

static const char *describe_expr(Verifier *verifier, const Expr *expr) {
  Text text = {.arena = &verifier->context->scratch};
  print_expr(&text, expr);
  return text_string(&text);
}

static const char *describe(Verifier *verifier, const Value *value) {
  Text text = {.arena = &verifier->context->scratch};
  print_type(&text, value->type, &value->shape);
  return text_string(&text);
}

static void focus(Verifier *verifier, const Op *op) {
  verifier->op = op;
  verifier->checked = (Map){0};
}

static bool was_checked(Verifier *verifier, const void *node) {
  if (map_get(&verifier->checked, node)) return true;
  map_put(&verifier->context->scratch, &verifier->checked, node, verifier);
  return false;
}

static bool verify_use(Verifier *verifier, const Value *value) {
  const Definition *definition = map_get(&verifier->definitions, value);
  if (!definition) return fail(verifier, "uses a value of type %s before its definition", describe(verifier, value));
  if (!definition->in_scope)
    return fail(verifier, "uses a value of type %s outside its block", describe(verifier, value));
  if (verifier->in_setup && !value->op) return fail(verifier, "setup uses input \"%s\"", value->name);
  return true;
}

static bool is_own_symbol(const Function *function, const Expr *symbol) {
  return symbol && symbol->kind == EXPR_SYMBOL && symbol->value >= 0 && symbol->value < function->symbols.count &&
         function->symbols.items[symbol->value] == symbol;
}

static bool verify_symbol(Verifier *verifier, const Expr *symbol) {
  if (!is_own_symbol(verifier->function, symbol))
    return fail(verifier, "symbol %s is not the function's", symbol->name);
  SymbolState state = verifier->symbols[symbol->value];
  if (state == SYMBOL_OF_INPUT && verifier->in_setup)
    return fail(verifier, "setup depends on the size %s", symbol->name);
  if (state != SYMBOL_UNBOUND) return true;
  return fail(verifier, "symbol %s is neither an extent of an input nor bound by an op in scope", symbol->name);
}

// `role` names the symbol in errors.
static bool bind_symbol(Verifier *verifier, const char *role, Expr *symbol) {
  if (!is_own_symbol(verifier->function, symbol)) return fail(verifier, "%s must be a symbol", role);
  SymbolState *state = &verifier->symbols[symbol->value];
  if (*state != SYMBOL_UNBOUND) return fail(verifier, "%s %s already has a value", role, symbol->name);
  if (!symbol->is_late) return fail(verifier, "%s %s must be a late symbol", role, symbol->name);
  *state = SYMBOL_BOUND;
  LIST_PUSH(&verifier->context->scratch, &verifier->bound_symbols, symbol);
  return true;
}

static void unbind_symbols(Verifier *verifier, int outer_count) {
  while (verifier->bound_symbols.count > outer_count)
    verifier->symbols[verifier->bound_symbols.items[--verifier->bound_symbols.count]->value] = SYMBOL_UNBOUND;
}

static bool verify_variable(Verifier *verifier, const Expr *variable) {
  const Expr *extent = verifier->extents[variable->value];
  if (!extent) return fail(verifier, "variable %s is not in scope", describe_expr(verifier, variable));
  if (extent == variable->operands[0]) return true;
  return fail(verifier, "variable %s has extent %s, but its loop has %s", describe_expr(verifier, variable),
              describe_expr(verifier, variable->operands[0]), describe_expr(verifier, extent));
}

static bool verify_scalar(Verifier *verifier, const Scalar *scalar);

static bool verify_expr(Verifier *verifier, const Expr *expr) {
  if (!expr) return fail(verifier, "an expression is missing");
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

static bool verify_access(Verifier *verifier, const Value *tensor, Expr *const *indices, const Expr *condition) {
  if (!verify_use(verifier, tensor) || (condition && !verify_expr(verifier, condition))) return false;
  for (int i = 0; i < tensor->shape.rank; i++)
    if (!verify_expr(verifier, indices[i])) return false;
  if (!value_is(tensor, OP_REGISTER) || is_register_index(tensor, indices[0])) return true;
  return fail(verifier, "a register of type %s has no fixed elements at index %s", describe(verifier, tensor),
              describe_expr(verifier, indices[0]));
}

static bool verify_type(Verifier *verifier, const char *what, ElementType expected, ElementType found) {
  if (expected == found) return true;
  return fail(verifier, "%s must be %s, but is %s", what, type_info[expected].spelling, type_info[found].spelling);
}

static bool verify_accumulator(Verifier *verifier, const Scalar *use) {
  int count = verifier->op ? verifier->op->accumulators.count : 0;
  if (use->bits >= (Bits)count) return fail(verifier, "uses accumulator %d, but has %d", (int)use->bits, count);
  return verify_type(verifier, "a use of an accumulator", verifier->op->accumulators.items[use->bits].initial->type,
                     use->type);
}

// The constructors have checked the types of operands.
static bool verify_scalar(Verifier *verifier, const Scalar *scalar) {
  if (!scalar) return fail(verifier, "a scalar is missing");
  if (was_checked(verifier, scalar)) return true;
  if (scalar->opcode == SCALAR_ACCUMULATOR) return verify_accumulator(verifier, scalar);
  if (scalar->opcode == SCALAR_READ) {
    return verify_access(verifier, scalar->tensor, scalar->indices, scalar->expr) &&
           verify_type(verifier, "a read", scalar->tensor->type, scalar->type);
  }
  if (scalar->opcode == SCALAR_ACROSS_LANES && !verifier->extents[LANE_VARIABLE])
    return fail(verifier, "across_lanes has no lanes to combine");
  for (int i = 0; i < scalar_operand_count(scalar); i++)
    if (!verify_scalar(verifier, scalar->operands[i])) return false;
  return !scalar->expr || verify_expr(verifier, scalar->expr);
}

static bool verify_shape(Verifier *verifier, const Shape *shape) {
  if (shape->rank < 0 || shape->rank > MAX_RANK)
    return fail(verifier, "rank %d is not in 0..%d", shape->rank, MAX_RANK);
  for (int i = 0; i < shape->rank; i++) {
    const Expr *extent = shape->extents[i];
    if (!verify_expr(verifier, extent)) return false;
    if (extent->has_data || extent->bounds.max < 0)
      return fail(verifier, "extent %s is negative or depends on data", describe_expr(verifier, extent));
  }
  return true;
}

static bool define(Verifier *verifier, Value *value) {
  Arena *arena = &verifier->context->scratch;
  if (!value) return fail(verifier, "the result is missing");
  if (map_get(&verifier->definitions, value)) return fail(verifier, "defines a value for the second time");
  if (value->op != verifier->op) return fail(verifier, "defines a value that belongs to another op");
  if (!verify_shape(verifier, &value->shape)) return false;
  if (verifier->function->level == LEVEL_VECTOR && value->shape.rank != 1)
    return fail(verifier, "values have rank 1 at the vector level, found %s", describe(verifier, value));
  Definition *definition = NEW(arena, Definition);
  *definition = (Definition){true, value_is(value, OP_BUFFER) || value_is(value, OP_REGISTER)};
  map_put(arena, &verifier->definitions, value, definition);
  LIST_PUSH(arena, &verifier->scope, value);
  return true;
}

static Definition *definition_of(Verifier *verifier, const Value *value) {
  return map_get(&verifier->definitions, value);
}

static void close_scope(Verifier *verifier, int outer_count) {
  while (verifier->scope.count > outer_count)
    definition_of(verifier, verifier->scope.items[--verifier->scope.count])->in_scope = false;
}

// Brings loops `begin` to `end` of the op's domain into scope.
static bool enter_loops(Verifier *verifier, int begin, int end) {
  const Domain *domain = &verifier->op->domain;
  if (domain->parallel_count < 0 || domain->parallel_count > domain->count || domain->count > MAX_LOOPS)
    return fail(verifier, "has %d loops, of which %d are parallel", domain->count, domain->parallel_count);
  for (int i = begin; i < end; i++) {
    if (domain->first + i != verifier->loop_count)
      return fail(verifier, "the next variable is d%d, found d%d", verifier->loop_count, domain->first + i);
    if (verifier->loop_count == LANE_VARIABLE) return fail(verifier, "more than %d loops are nested", LANE_VARIABLE);
    if (!verify_expr(verifier, domain->extents[i])) return false;
    verifier->extents[verifier->loop_count++] = domain->extents[i];
  }
  return true;
}

static void leave_loops(Verifier *verifier, int outer_count) {
  while (verifier->loop_count > outer_count) verifier->extents[--verifier->loop_count] = NULL;
}

static bool verify_store(Verifier *verifier, const Store *store) {
  if (!verify_scalar(verifier, store->value)) return false;
  if (!verify_type(verifier, "the stored value", store->target->type, store->value->type)) return false;
  if (verifier->function->level == LEVEL_GRAPH) return true;
  if (!verify_access(verifier, store->target, store->indices, store->condition)) return false;
  return definition_of(verifier, store->target)->is_writable ||
         fail(verifier, "stores into a read-only value of type %s", describe(verifier, store->target));
}

static bool verify_graph_store(Verifier *verifier, const Op *generic) {
  const Store *store = generic->stores.items;
  const Domain *domain = &generic->domain;
  if (!define(verifier, generic->result)) return false;
  const Shape *shape = &generic->result->shape;
  bool is_identity = store->target == generic->result && !store->condition && shape->rank == domain->parallel_count;
  for (int i = 0; is_identity && i < shape->rank; i++) {
    is_identity =
        shape->extents[i] == domain->extents[i] && store->indices[i] == domain_variable(verifier->context, domain, i);
  }
  return is_identity || fail(verifier, "must store each element of its result, %s, at its parallel variables",
                             describe(verifier, generic->result));
}

static bool verify_generic(Verifier *verifier, const Op *generic) {
  const Domain *domain = &generic->domain;
  bool is_graph = verifier->function->level == LEVEL_GRAPH;
  if (generic->stores.count != 1) return fail(verifier, "must have one store, but has %d", generic->stores.count);
  if (!enter_loops(verifier, 0, domain->parallel_count)) return false;
  FOR_EACH (accumulator, generic->accumulators) {
    if (accumulator.initial->has_accumulator) return fail(verifier, "an initial value uses an accumulator");
    if (!verify_scalar(verifier, accumulator.initial)) return false;
  }
  if (!verify_store(verifier, generic->stores.items)) return false;
  if (!enter_loops(verifier, domain->parallel_count, domain->count)) return false;
  FOR_EACH (accumulator, generic->accumulators) {
    if (!verify_scalar(verifier, accumulator.update)) return false;
    if (!verify_type(verifier, "an accumulator's update", accumulator.initial->type, accumulator.update->type))
      return false;
  }
  return !is_graph || verify_graph_store(verifier, generic);
}

static bool verify_assign(Verifier *verifier, const Op *assign) {
  Expr *lanes = assign_lane_count(verifier->context, assign);
  if (lanes && (!expr_is_constant(lanes) || lanes->value < 1 || lanes->value > MAX_LANES)) {
    return fail(verifier, "the lane count must be a constant in 1..%d, but is %s", MAX_LANES,
                describe_expr(verifier, lanes));
  }
  verifier->extents[LANE_VARIABLE] = lanes;
  FOR_EACH (store, assign->stores)
    if (!verify_store(verifier, &store)) return false;
  verifier->extents[LANE_VARIABLE] = NULL;
  return true;
}

static bool verify_block(Verifier *verifier, Block block);

static bool verify_nest(Verifier *verifier, const Op *op) {
  const Domain *domain = &op->domain;
  if (op->opcode != OP_KERNEL && domain->count != 1)
    return fail(verifier, "must have one loop, but has %d", domain->count);
  if (op->opcode == OP_KERNEL && domain->count != domain->parallel_count) return fail(verifier, "has a reduction loop");
  if (!enter_loops(verifier, 0, domain->count) || (op->expr && !verify_expr(verifier, op->expr))) return false;
  int outer_count = verifier->scope.count;
  verifier->in_kernel = true;
  verifier->in_threads |= op->opcode == OP_THREADS;
  if (!verify_block(verifier, op->body)) return false;
  verifier->in_threads &= op->opcode != OP_THREADS;
  verifier->in_kernel = op->opcode != OP_KERNEL;
  close_scope(verifier, outer_count);
  return true;
}

static bool verify_same_type(Verifier *verifier, const char *what, int number, const Value *expected,
                             const Value *found) {
  if (expected->type == found->type && shape_equal(&expected->shape, &found->shape)) return true;
  return fail(verifier, "%s %d must be %s, but is %s", what, number, describe(verifier, expected),
              describe(verifier, found));
}

static bool verify_update(Verifier *verifier, const Op *update) {
  bool is_graph = verifier->function->level == LEVEL_GRAPH;
  if (update->operands.count != update->results.count || is_graph != (update->results.count > 0) ||
      !update->stores.count) {
    return fail(verifier, "%d operands, %d results and %d stores do not suit its level", update->operands.count,
                update->results.count, update->stores.count);
  }
  FOR_EACH (result, update->results) {
    const Value *operand = update->operands.items[result_index];
    if (!verify_use(verifier, operand) || !verify_same_type(verifier, "result", result_index, operand, result) ||
        !define(verifier, result))
      return false;
  }
  if (!enter_loops(verifier, 0, update->domain.count)) return false;
  FOR_EACH (store, update->stores) {
    if (!verify_store(verifier, &store) || !verify_access(verifier, store.target, store.indices, store.condition))
      return false;
    if (is_graph && store.target->op != update) return fail(verifier, "stores into a value that is not its result");
  }
  return true;
}

static bool verify_condition(Verifier *verifier, const Value *condition) {
  if (condition->type == TYPE_BOOL && expr_is(shape_element_count(verifier->context, &condition->shape), 1))
    return true;
  return fail(verifier, "the condition must be one bool, but is %s", describe(verifier, condition));
}

// What `value`, an argument or a result of the loop, is before the first trip or else after a trip.
static Value with_carried_sizes(const Op *loop, const Value *value, bool is_initial) {
  Value substituted = *value;
  for (int i = 0; i < value->shape.rank; i++) {
    const CarriedSize *size = loop_find_size(loop, value->shape.extents[i]);
    if (size) substituted.shape.extents[i] = is_initial ? size->initial : size->next;
  }
  return substituted;
}

static bool verify_carried(Verifier *verifier, const Op *loop, int number) {
  const Value *argument = loop->arguments.items[number];
  Value initial = with_carried_sizes(loop, argument, true), next = with_carried_sizes(loop, argument, false);
  return verify_same_type(verifier, "argument", number, loop->operands.items[number], &initial) &&
         verify_same_type(verifier, "yield", number, &next, loop->yields.items[number]) &&
         verify_same_type(verifier, "result", number, argument, loop->results.items[number]);
}

static bool verify_stacked(Verifier *verifier, const Op *loop, int number) {
  const Value *yield = loop->yields.items[number];
  if (yield->shape.rank >= MAX_RANK) return fail(verifier, "yield %d has too many dimensions to stack", number);
  Expr *length = loop->is_conditional ? expr_offset(verifier->context, loop->counter, 1) : loop->expr;
  Value expected = {.type = yield->type, .shape = {yield->shape.rank + 1, {length}}};
  for (int i = 0; i < yield->shape.rank; i++) expected.shape.extents[i + 1] = yield->shape.extents[i];
  Value found = with_carried_sizes(loop, loop->results.items[number], false);
  return verify_same_type(verifier, "result", number, &expected, &found);
}

static bool verify_loop_signature(Verifier *verifier, const Op *loop) {
  int carried = loop->operands.count;
  if (loop->is_conditional) {
    if (!carried) return fail(verifier, "must carry its condition");
    if (!verify_condition(verifier, loop->operands.items[0])) return false;
    carried -= verifier->function->level != LEVEL_GRAPH;
  }
  if (loop->arguments.count != carried || loop->yields.count < carried || loop->results.count != loop->yields.count) {
    return fail(verifier, "%d operands, %d arguments, %d yields and %d results do not match", carried,
                loop->arguments.count, loop->yields.count, loop->results.count);
  }
  if (verifier->function->level != LEVEL_GRAPH && loop->yields.count)
    return fail(verifier, "yields below the graph level");
  for (int i = 0; i < loop->yields.count; i++)
    if (!(i < carried ? verify_carried : verify_stacked)(verifier, loop, i)) return false;
  return true;
}

static bool verify_size(Verifier *verifier, const Expr *size) {
  return verify_expr(verifier, size) && (!size->has_data || fail(verifier, "depends on data"));
}

static bool verify_loop(Verifier *verifier, const Op *loop) {
  if (!verify_expr(verifier, loop->expr) || !verify_loop_signature(verifier, loop)) return false;
  FOR_EACH (operand, loop->operands)
    if (!verify_use(verifier, operand)) return false;
  FOR_EACH (size, loop->sizes)
    if (!verify_size(verifier, size.initial)) return false;
  FOR_EACH (size, loop->sizes)
    if (!bind_symbol(verifier, "the size", size.symbol)) return false;

  int outer_count = verifier->scope.count, outer_symbol_count = verifier->bound_symbols.count;
  FOR_EACH (argument, loop->arguments)
    if (!define(verifier, argument)) return false;
  if (!bind_symbol(verifier, "the counter", loop->counter) || !verify_block(verifier, loop->body)) return false;
  focus(verifier, loop);
  FOR_EACH (yield, loop->yields)
    if (!verify_use(verifier, yield)) return false;
  FOR_EACH (size, loop->sizes)
    if (!verify_size(verifier, size.next)) return false;
  unbind_symbols(verifier, outer_symbol_count);
  close_scope(verifier, outer_count);
  focus(verifier, loop);
  FOR_EACH (result, loop->results)
    if (!define(verifier, result)) return false;
  return true;
}

static bool verify_operand(Verifier *verifier, const Op *op) {
  if (op->operands.count != 1) return fail(verifier, "must have one operand, but has %d", op->operands.count);
  return verify_use(verifier, op->operands.items[0]);
}

static bool verify_upcoming(Verifier *verifier, const Op *op) {
  if (op->operands.count < 1 || op->operands.count > 2)
    return fail(verifier, "must have one or two operands, but has %d", op->operands.count);
  FOR_EACH (operand, op->operands)
    if (!verify_use(verifier, operand)) return false;
  return verify_expr(verifier, op->expr) && define(verifier, op->result);
}

static bool verify_bind(Verifier *verifier, const Op *bind) {
  if (!verify_operand(verifier, bind)) return false;
  const Value *value = bind->operands.items[0];
  if (value->type != TYPE_I64 || !expr_is(shape_element_count(verifier->context, &value->shape), 1))
    return fail(verifier, "the operand must be one i64, but is %s", describe(verifier, value));
  return bind_symbol(verifier, "the size", bind->symbol);
}

static bool verify_storage(Verifier *verifier, const Op *buffer) {
  if (!buffer->operands.count) return true;
  if (!verify_operand(verifier, buffer)) return false;
  const Value *storage = buffer->operands.items[0];
  if (verifier->function->level != LEVEL_GRAPH && !verifier->in_kernel &&
      definition_of(verifier, storage)->is_writable && buffer_storage(storage) == storage)
    return true;
  return fail(verifier, "can only lie in a buffer with memory of its own, outside kernels and below the graph level");
}

static bool verify_copy(Verifier *verifier, const Op *copy) {
  Expr *lanes = assign_lane_count(verifier->context, copy);
  FOR_EACH (store, copy->stores) {
    int64_t bytes = type_bytes(store.target->type) * (lanes ? lanes->value : 1);
    bool copies =
        store.value->opcode == SCALAR_READ || store.value == scalar_bits(verifier->context, store.value->type, 0);
    if (!copies || store.condition || (bytes != 4 && bytes != 8 && bytes != 16))
      return fail(verifier, "must store reads of 4, 8 or 16 bytes, without a condition");
  }
  return true;
}

// 0 for any other value.
static int64_t register_bytes(const Value *value) {
  return value_is(value, OP_REGISTER) ? value->shape.extents[0]->value * type_bytes(value->type) : 0;
}

static bool verify_matrix_load(Verifier *verifier, const Op *load) {
  int64_t total = 0;
  FOR_EACH (operand, load->operands) {
    if (!verify_use(verifier, operand)) return false;
    int64_t bytes = register_bytes(operand);
    if (operand_index ? !bytes || bytes % 4 : bytes)
      return fail(verifier, "must load from a buffer into registers of whole words");
    total += bytes;
  }
  return verify_expr(verifier, load->expr) &&
         (total == 4 || total == 8 || total == 16 || fail(verifier, "must load 1, 2 or 4 words"));
}

static bool verify_operands(Verifier *verifier, const Op *op) {
  FOR_EACH (operand, op->operands)
    if (!verify_use(verifier, operand)) return false;
  return true;
}

static bool verify_mma(Verifier *verifier, const Op *mma) {
  Value *const *operands = mma->operands.items;
  if (!verify_operands(verifier, mma)) return false;
  if (mma->operands.count != 3 || register_bytes(operands[0]) != 16 || register_bytes(operands[1]) != 16 ||
      register_bytes(operands[2]) != 8)
    return fail(verifier, "must have registers of 16, 16 and 8 bytes");
  ElementType left = operands[1]->type, right = operands[2]->type;
  bool are_bytes = (left == TYPE_I8 || left == TYPE_U8) && (right == TYPE_I8 || right == TYPE_U8);
  if (!are_bytes && (left != right || (left != TYPE_F16 && left != TYPE_BF16 && left != TYPE_F32)))
    return fail(verifier, "cannot multiply %s by %s", type_info[left].spelling, type_info[right].spelling);
  return verify_type(verifier, "the sum", are_bytes ? TYPE_I32 : TYPE_F32, operands[0]->type);
}

static bool verify_placement(Verifier *verifier, const Op *op) {
  Level level = verifier->function->level;
  if (!(op_info[op->opcode].levels & level))
    return fail(verifier, "is not allowed at the %s level", level_spelling(level));
  if (op_is_for_gpu(op) && op->opcode != OP_THREADS)
    return verifier->in_threads || fail(verifier, "must be within threads");
  switch (op->opcode) {
    case OP_BUFFER: return true;
    case OP_THREADS:
      return (verifier->in_kernel && !verifier->in_threads) || fail(verifier, "must be once in a kernel");
    case OP_GENERIC:
    case OP_UPDATE:
      if (level == LEVEL_GRAPH) return true;
      if (op->result) return fail(verifier, "has a result below the graph level");
      __attribute__((fallthrough));
    case OP_REGISTER:
    case OP_FOR:
    case OP_ASSIGN:
    case OP_UPCOMING:
    case OP_PREFETCH: return verifier->in_kernel || fail(verifier, "must be within a kernel");
    default: return !verifier->in_kernel || fail(verifier, "must not be within a kernel");
  }
}

static bool verify_op(Verifier *verifier, const Op *op) {
  switch (op->opcode) {
    case OP_CONSTANT:
    case OP_REGISTER:
      if (!define(verifier, op->result)) return false;
      return shape_is_static(&op->result->shape) ||
             fail(verifier, "the shape must be static, but is %s", describe(verifier, op->result));
    case OP_BUFFER: return verify_storage(verifier, op) && define(verifier, op->result);
    case OP_GENERIC: return verify_generic(verifier, op);
    case OP_REQUIRE: return verify_size(verifier, op->expr);
    case OP_BIND: return verify_bind(verifier, op);
    case OP_UPDATE: return verify_update(verifier, op);
    case OP_CHECK: return verify_operand(verifier, op) && verify_condition(verifier, op->operands.items[0]);
    case OP_LOOP: return verify_loop(verifier, op);
    case OP_KERNEL:
    case OP_THREADS:
    case OP_FOR: return verify_nest(verifier, op);
    case OP_SHUFFLE: return verify_expr(verifier, op->expr) && verify_assign(verifier, op);
    case OP_COPY: return verify_assign(verifier, op) && verify_copy(verifier, op);
    case OP_ASSIGN: return verify_assign(verifier, op);
    case OP_BARRIER:
    case OP_WARP_BARRIER:
    case OP_COMMIT: return true;
    case OP_AWAIT:
      return (op->expr && expr_is_constant(op->expr) && op->expr->value >= 0) ||
             fail(verifier, "must count by a constant");
    case OP_LOAD_MATRIX:
    case OP_LOAD_TRANSPOSED: return verify_matrix_load(verifier, op);
    case OP_FOLLOW: return verify_operands(verifier, op);
    case OP_MMA: return verify_mma(verifier, op);
    case OP_PREFETCH: return verify_operand(verifier, op) && verify_expr(verifier, op->expr);
    case OP_UPCOMING: return verify_upcoming(verifier, op);
    case OP_COUNT: break;
  }
  return false;
}

static bool verify_block(Verifier *verifier, Block block) {
  int outer_count = verifier->loop_count;
  FOR_EACH (op, block) {
    focus(verifier, op);
    if (!verify_placement(verifier, op) || !verify_op(verifier, op)) return false;
    leave_loops(verifier, outer_count);
  }
  return true;
}

static bool verify_port(Verifier *verifier, const Port *port) {
  if (!verify_shape(verifier, &port->shape)) return false;
  Context *context = verifier->context;
  if (shape_element_count(context, &port->shape) == shape_element_count(context, &port->value->shape)) return true;
  return fail(verifier, "\"%s\" is %s, but its value is %s", port->name,
              describe(verifier, &(Value){.type = port->value->type, .shape = port->shape}),
              describe(verifier, port->value));
}

static bool verify_inputs(Verifier *verifier) {
  const Function *function = verifier->function;
  FOR_EACH (port, function->inputs) {
    for (int i = 0; i < port.shape.rank; i++)
      if (is_own_symbol(function, port.shape.extents[i]))
        verifier->symbols[port.shape.extents[i]->value] = SYMBOL_OF_INPUT;
  }
  FOR_EACH (port, function->inputs)
    if (!define(verifier, port.value) || !verify_port(verifier, &port)) return false;
  return true;
}

static bool verify_caches(Verifier *verifier) {
  const Function *function = verifier->function;
  FOR_EACH (cache, function->caches) {
    if (function->level == LEVEL_GRAPH || cache.input < 0 || cache.input >= function->inputs.count ||
        cache.output < 0 || cache.output >= function->outputs.count || cache.axis < 0 ||
        cache.axis >= function->outputs.items[cache.output].shape.rank || !is_own_symbol(function, cache.spare))
      return fail(verifier, "a cache must name an input, an output, its axis and a symbol, below the graph level");
    verifier->symbols[cache.spare->value] = SYMBOL_OF_INPUT;
  }
  return true;
}

static bool verify_outputs(Verifier *verifier) {
  focus(verifier, NULL);
  const PortList *outputs = &verifier->function->outputs;
  PortList stored = {COPY_ARRAY(&verifier->context->scratch, Port, outputs->items, outputs->count),
                     .count = outputs->count};
  FOR_EACH (cache, verifier->function->caches) {
    Expr **extent = &stored.items[cache.output].shape.extents[cache.axis];
    *extent = expr_add(verifier->context, *extent, cache.spare);
  }
  FOR_EACH (port, stored) {
    if (!verify_use(verifier, port.value) || !verify_port(verifier, &port)) return false;
    if (verifier->function->level == LEVEL_GRAPH) continue;
    Definition *definition = definition_of(verifier, port.value);
    if (!definition->is_writable)
      return fail(verifier, "output \"%s\" must be a buffer of its own in the body", port.name);
    definition->is_writable = false;
  }
  return true;
}

bool verify_function(Context *context, const Function *function) {
  Verifier verifier = {.context = context, .function = function};
  verifier.symbols = NEW_ARRAY(&context->scratch, SymbolState, function->symbols.count);
  if (!verify_inputs(&verifier) || !verify_caches(&verifier)) return false;
  verifier.in_setup = true;
  if (!verify_block(&verifier, function->setup)) return false;
  verifier.in_setup = false;
  FOR_EACH (value, verifier.scope) definition_of(&verifier, value)->is_writable = false;
  return verify_block(&verifier, function->body) && verify_outputs(&verifier);
}
