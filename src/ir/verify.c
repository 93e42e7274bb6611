// One walk in program order, carrying what is in scope. Each node of an op is checked once.
#include "ir/verify.h"

#include "ir/lanes.h"
#include "ir/print.h"
#include "ir/verifier.h"

static bool verify_store(Verifier *verifier, const Store *store) {
  if (!verify_scalar(verifier, store->value)) return false;
  if (!verify_type(verifier, "the stored value", store->target->type, store->value->type)) return false;
  if (verifier->function->level == LEVEL_GRAPH) return true;
  if (!verify_access(verifier, store->target, store->indices, store->condition)) return false;
  return verifier_definition(verifier, store->target)->is_writable ||
         verifier_fail(verifier, "stores into a read-only value of type %s",
                       verifier_describe(verifier, store->target));
}

static bool verify_graph_store(Verifier *verifier, const Op *generic) {
  const Store *store = generic->stores.items;
  const Domain *domain = &generic->domain;
  if (!verifier_define(verifier, generic->result)) return false;
  const Shape *shape = &generic->result->shape;
  bool is_identity = store->target == generic->result && !store->condition && shape->rank == domain->parallel_count;
  for (int i = 0; is_identity && i < shape->rank; i++) {
    is_identity =
        shape->extents[i] == domain->extents[i] && store->indices[i] == domain_variable(verifier->context, domain, i);
  }
  return is_identity || verifier_fail(verifier, "must store each element of its result, %s, at its parallel variables",
                                      verifier_describe(verifier, generic->result));
}

static bool verify_generic(Verifier *verifier, const Op *generic) {
  const Domain *domain = &generic->domain;
  bool is_graph = verifier->function->level == LEVEL_GRAPH;
  if (generic->stores.count != 1)
    return verifier_fail(verifier, "must have one store, but has %d", generic->stores.count);
  if (!verifier_enter_loops(verifier, 0, domain->parallel_count)) return false;
  FOR_EACH (accumulator, generic->accumulators) {
    if (accumulator.initial->has_accumulator) return verifier_fail(verifier, "an initial value uses an accumulator");
    if (!verify_scalar(verifier, accumulator.initial)) return false;
  }
  if (!verify_store(verifier, generic->stores.items)) return false;
  if (!verifier_enter_loops(verifier, domain->parallel_count, domain->count)) return false;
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
    return verifier_fail(verifier, "the lane count must be a constant in 1..%d, but is %s", MAX_LANES,
                         verifier_describe_expr(verifier, lanes));
  }
  verifier->extents[LANE_VARIABLE] = lanes;
  FOR_EACH (store, assign->stores)
    if (!verify_store(verifier, &store)) return false;
  verifier->extents[LANE_VARIABLE] = NULL;
  return true;
}

static bool verify_nest(Verifier *verifier, const Op *op) {
  const Domain *domain = &op->domain;
  if (op->opcode != OP_KERNEL && domain->count != 1)
    return verifier_fail(verifier, "must have one loop, but has %d", domain->count);
  if (op->opcode == OP_KERNEL && domain->count != domain->parallel_count)
    return verifier_fail(verifier, "has a reduction loop");
  if (!verifier_enter_loops(verifier, 0, domain->count) || (op->expr && !verify_expr(verifier, op->expr))) return false;
  int outer_count = verifier->scope.count;
  verifier->in_kernel = true;
  verifier->in_threads |= op->opcode == OP_THREADS;
  if (!verify_block(verifier, op->body)) return false;
  verifier->in_threads &= op->opcode != OP_THREADS;
  verifier->in_kernel = op->opcode != OP_KERNEL;
  verifier_close_scope(verifier, outer_count);
  return true;
}

static bool verify_update(Verifier *verifier, const Op *update) {
  bool is_graph = verifier->function->level == LEVEL_GRAPH;
  if (update->operands.count != update->results.count || is_graph != (update->results.count > 0) ||
      !update->stores.count) {
    return verifier_fail(verifier, "%d operands, %d results and %d stores do not suit its level",
                         update->operands.count, update->results.count, update->stores.count);
  }
  FOR_EACH (result, update->results) {
    const Value *operand = update->operands.items[result_index];
    if (!verify_use(verifier, operand) || !verify_same_type(verifier, "result", result_index, operand, result) ||
        !verifier_define(verifier, result))
      return false;
  }
  if (!verifier_enter_loops(verifier, 0, update->domain.count)) return false;
  FOR_EACH (store, update->stores) {
    if (!verify_store(verifier, &store) || !verify_access(verifier, store.target, store.indices, store.condition))
      return false;
    if (is_graph && store.target->op != update)
      return verifier_fail(verifier, "stores into a value that is not its result");
  }
  return true;
}

static bool verify_operand(Verifier *verifier, const Op *op) {
  if (op->operands.count != 1) return verifier_fail(verifier, "must have one operand, but has %d", op->operands.count);
  return verify_use(verifier, op->operands.items[0]);
}

static bool verify_upcoming(Verifier *verifier, const Op *op) {
  if (op->operands.count < 1 || op->operands.count > 2)
    return verifier_fail(verifier, "must have one or two operands, but has %d", op->operands.count);
  return verify_operands(verifier, op) && verify_expr(verifier, op->expr) && verifier_define(verifier, op->result);
}

static bool verify_bind(Verifier *verifier, const Op *bind) {
  if (!verify_operand(verifier, bind)) return false;
  const Value *value = bind->operands.items[0];
  if (value->type != TYPE_I64 || !expr_is(shape_element_count(verifier->context, &value->shape), 1))
    return verifier_fail(verifier, "the operand must be one i64, but is %s", verifier_describe(verifier, value));
  return verifier_bind_symbol(verifier, "the size", bind->symbol);
}

static bool verify_storage(Verifier *verifier, const Op *buffer) {
  if (!buffer->operands.count) return true;
  if (!verify_operand(verifier, buffer)) return false;
  const Value *storage = buffer->operands.items[0];
  if (verifier->function->level != LEVEL_GRAPH && !verifier->in_kernel &&
      verifier_definition(verifier, storage)->is_writable && buffer_storage(storage) == storage)
    return true;
  return verifier_fail(verifier,
                       "can only lie in a buffer with memory of its own, outside kernels and below the graph level");
}

static bool verify_placement(Verifier *verifier, const Op *op) {
  Level level = verifier->function->level;
  if (!(op_info[op->opcode].levels & level))
    return verifier_fail(verifier, "is not allowed at the %s level", level_spelling(level));
  if (op_is_for_gpu(op) && op->opcode != OP_THREADS)
    return verifier->in_threads || verifier_fail(verifier, "must be within threads");
  switch (op->opcode) {
    case OP_BUFFER: return true;
    case OP_THREADS:
      return (verifier->in_kernel && !verifier->in_threads) || verifier_fail(verifier, "must be once in a kernel");
    case OP_GENERIC:
    case OP_UPDATE:
      if (level == LEVEL_GRAPH) return true;
      if (op->result) return verifier_fail(verifier, "has a result below the graph level");
      __attribute__((fallthrough));
    case OP_REGISTER:
    case OP_FOR:
    case OP_ASSIGN:
    case OP_UPCOMING:
    case OP_PREFETCH: return verifier->in_kernel || verifier_fail(verifier, "must be within a kernel");
    default: return !verifier->in_kernel || verifier_fail(verifier, "must not be within a kernel");
  }
}

static bool verify_op(Verifier *verifier, const Op *op) {
  switch (op->opcode) {
    case OP_CONSTANT:
    case OP_REGISTER:
      if (!verifier_define(verifier, op->result)) return false;
      return shape_is_static(&op->result->shape) ||
             verifier_fail(verifier, "the shape must be static, but is %s", verifier_describe(verifier, op->result));
    case OP_BUFFER: return verify_storage(verifier, op) && verifier_define(verifier, op->result);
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
             verifier_fail(verifier, "must count by a constant");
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

bool verify_block(Verifier *verifier, Block block) {
  int outer_count = verifier->loop_count;
  FOR_EACH (op, block) {
    verifier_focus(verifier, op);
    if (!verify_placement(verifier, op) || !verify_op(verifier, op)) return false;
    verifier_leave_loops(verifier, outer_count);
  }
  return true;
}

static bool verify_port(Verifier *verifier, const Port *port) {
  if (!verify_shape(verifier, &port->shape)) return false;
  Context *context = verifier->context;
  if (shape_element_count(context, &port->shape) == shape_element_count(context, &port->value->shape)) return true;
  return verifier_fail(verifier, "\"%s\" is %s, but its value is %s", port->name,
                       verifier_describe(verifier, &(Value){.type = port->value->type, .shape = port->shape}),
                       verifier_describe(verifier, port->value));
}

static bool verify_inputs(Verifier *verifier) {
  const Function *function = verifier->function;
  FOR_EACH (port, function->inputs) {
    for (int i = 0; i < port.shape.rank; i++)
      if (function_has_symbol(function, port.shape.extents[i]))
        verifier->symbols[port.shape.extents[i]->value] = SYMBOL_OF_INPUT;
  }
  FOR_EACH (port, function->inputs)
    if (!verifier_define(verifier, port.value) || !verify_port(verifier, &port)) return false;
  return true;
}

static bool verify_caches(Verifier *verifier) {
  const Function *function = verifier->function;
  FOR_EACH (cache, function->caches) {
    if (function->level == LEVEL_GRAPH || cache.input < 0 || cache.input >= function->inputs.count ||
        cache.output < 0 || cache.output >= function->outputs.count || cache.axis < 0 ||
        cache.axis >= function->outputs.items[cache.output].shape.rank || !function_has_symbol(function, cache.spare))
      return verifier_fail(verifier,
                           "a cache must name an input, an output, its axis and a symbol, below the graph level");
    verifier->symbols[cache.spare->value] = SYMBOL_OF_INPUT;
  }
  return true;
}

static bool verify_outputs(Verifier *verifier) {
  verifier_focus(verifier, NULL);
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
    Definition *definition = verifier_definition(verifier, port.value);
    if (!definition->is_writable)
      return verifier_fail(verifier, "output \"%s\" must be a buffer of its own in the body", port.name);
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
  FOR_EACH (value, verifier.scope) verifier_definition(&verifier, value)->is_writable = false;
  return verify_block(&verifier, function->body) && verify_outputs(&verifier);
}
