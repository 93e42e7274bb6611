// A run first plans every op (its programs, and the tensors that die with it), then walks the plans in order.
#include "ir/interpret.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ir/interpret_program.h"
#include "ir/lanes.h"
#include "ir/requirements.h"
#include "support/cancel.h"
#include "support/integers.h"

// As a float of any width this is a NaN, so a read of memory that was never written shows in the result.
enum { UNINITIALIZED_BYTE = 0xff };

typedef struct {
  Program *program;
  Step *result;
} Size;

typedef struct {
  Tensor *target;
  Step *offset, *condition, *value;
} StorePlan;

typedef struct Plan {
  const Op *op;
  Size *extents, trip_count;
  // The three phases of a generic, and a step for each accumulator in the first two. An assign has only the last.
  Program *initial, *update, *store;
  Step **initials, **updates;
  Bits *accumulators;
  Size condition;  // Of a generic's store.
  StorePlan *stores;
  int lane_count;
  VariableSet changed;  // Since `update` last ran.
  struct Plan *body;
  int64_t *next_sizes;
  ValueList borrowers;  // The buffers that it uses which lie in others.
  LIST(Tensor *) dying;
} Plan;

static Size plan_size(Interpreter *interpreter, const Op *op, const Expr *expr) {
  Program *program = program_create(interpreter, op, 1);
  return (Size){program, program_add_expr(program, expr)};
}

static bool evaluate_size(Size size, int64_t *value) {
  Bits bits;
  program_run(size.program, ALL_VARIABLES);
  if (!program_result(size.program, size.result, 0, &bits)) return false;
  *value = (int64_t)bits;
  return true;
}

static void plan_stores(Interpreter *interpreter, Plan *plan) {
  const Op *op = plan->op;
  Expr *lanes = op->opcode == OP_ASSIGN ? assign_lane_count(interpreter->context, op) : NULL;
  plan->lane_count = lanes ? (int)lanes->value : 1;
  plan->store = program_create(interpreter, op, plan->lane_count);
  plan->stores = NEW_ARRAY(&interpreter->context->arena, StorePlan, op->stores.count);
  FOR_EACH (store, op->stores) {
    StorePlan *planned = &plan->stores[store_index];
    planned->target = tensor_of(interpreter, store.target);
    planned->value = program_add_scalar(plan->store, store.value);
    planned->offset = program_add_offset(plan->store, store.target, store.indices);
    if (store.condition) planned->condition = program_add_expr(plan->store, store.condition);
  }
}

static void plan_generic(Interpreter *interpreter, Plan *plan) {
  Arena *arena = &interpreter->context->arena;
  const Op *op = plan->op;
  plan->initial = program_create(interpreter, op, 1);
  plan->update = program_create(interpreter, op, 1);
  plan->initials = NEW_ARRAY(arena, Step *, op->accumulators.count);
  plan->updates = NEW_ARRAY(arena, Step *, op->accumulators.count);
  plan->accumulators = NEW_ARRAY(arena, Bits, op->accumulators.count);
  FOR_EACH (accumulator, op->accumulators) {
    plan->initials[accumulator_index] = program_add_scalar(plan->initial, accumulator.initial);
    plan->updates[accumulator_index] = program_add_scalar(plan->update, accumulator.update);
  }
  if (op->stores.items[0].condition) plan->condition = plan_size(interpreter, op, op->stores.items[0].condition);
}

// Has each tensor that `op` defines die with its last user, unless that is the end of the block.
static void plan_deaths(Interpreter *interpreter, Plan *plan, const Map *last_users) {
  const Op *op = plan->op;
  for (int i = 0; i < (op->result ? 1 : op->results.count); i++) {
    const Value *value = op->result ? op->result : op->results.items[i];
    Plan *last = map_get(last_users, value);
    if (!last) last = plan;
    if (last->op) LIST_PUSH(&interpreter->context->arena, &last->dying, tensor_of(interpreter, value));
  }
}

static void plan_use(Interpreter *interpreter, Plan *plan, Value *value, Map *last_users) {
  Arena *arena = &interpreter->context->arena;
  map_put(arena, last_users, value, plan);
  if (buffer_storage(value) == value) return;
  map_put(arena, last_users, buffer_storage(value), plan);
  if (!plan->op || plan->op->opcode != OP_LOOP) LIST_PUSH(arena, &plan->borrowers, value);
}

// The plans end with one that has no op. `kept` values outlive the block.
static Plan *plan_block(Interpreter *interpreter, Block block, ValueList kept) {
  Arena *arena = &interpreter->context->arena;
  block = block_with_early_requirements(interpreter->context, block);
  Plan *plans = NEW_ARRAY(arena, Plan, block.count + 1);
  Map last_users = {0};
  FOR_EACH (op, block) {
    Plan *plan = &plans[op_index];
    plan->op = op;
    plan->extents = NEW_ARRAY(arena, Size, op->domain.count);
    for (int i = 0; i < op->domain.count; i++) plan->extents[i] = plan_size(interpreter, op, op->domain.extents[i]);
    if (op->opcode == OP_LOOP) plan->trip_count = plan_size(interpreter, op, op->expr);
    plan->next_sizes = NEW_ARRAY(arena, int64_t, op->sizes.count);
    if (op->opcode == OP_GENERIC) plan_generic(interpreter, plan);
    if (op->stores.count) plan_stores(interpreter, plan);
    plan->body = plan_block(interpreter, op->body, op->yields);
    ValueList used = op_used_values(interpreter->context, op);
    FOR_EACH (value, used) plan_use(interpreter, plan, value, &last_users);
  }
  FOR_EACH (value, kept) plan_use(interpreter, &plans[block.count], value, &last_users);
  for (int i = 0; i < block.count; i++) plan_deaths(interpreter, &plans[i], &last_users);
  return plans;
}

static int64_t evaluate_without_data(const Interpreter *interpreter, const Expr *expr) {
  return expr_evaluate(expr, &(ExprBindings){.symbols = interpreter->symbols, .variables = interpreter->variables});
}

static void tensor_free(Tensor *tensor) {
  if (tensor->owns_data) free(tensor->data);
  tensor->data = NULL;
  tensor->owns_data = false;
}

static void tensor_measure(const Interpreter *interpreter, Tensor *tensor) {
  const Value *value = tensor->value;
  int64_t bytes = type_bytes(value->type);
  for (int i = 0; i < value->shape.rank; i++) {
    tensor->extents[i] = max_of(evaluate_without_data(interpreter, value->shape.extents[i]), 0);
    bytes = saturating_multiply(bytes, tensor->extents[i]);
  }
  tensor->bytes = (size_t)bytes;
}

// Gives a value its extents for this run, and `data` to borrow.
static Tensor *tensor_bind(Interpreter *interpreter, const Value *value, const void *data) {
  Tensor *tensor = tensor_of(interpreter, value);
  tensor_free(tensor);
  tensor_measure(interpreter, tensor);
  tensor->data = (char *)data;
  return tensor;
}

static bool report_exhaustion(Interpreter *interpreter, const Tensor *tensor) {
  if (interpreter->lacks_memory) *interpreter->lacks_memory = true;
  return error_at(interpreter->context, tensor->value->op->location, "out of memory for a tensor of %zu bytes",
                  tensor->bytes);
}

static bool tensor_allocate(Interpreter *interpreter, const Value *value) {
  Tensor *tensor = tensor_bind(interpreter, value, NULL);
  tensor->data = tensor->bytes <= MAX_EXTENT ? malloc(tensor->bytes + 1) : NULL;
  if (!tensor->data) return report_exhaustion(interpreter, tensor);
  tensor->owns_data = true;
  tensor->capacity = tensor->bytes;
  memset(tensor->data, UNINITIALIZED_BYTE, tensor->bytes);
  return true;
}

// Makes room for `bytes` in an allocated tensor, which keeps what it holds.
static bool tensor_reserve(Interpreter *interpreter, Tensor *tensor, size_t bytes) {
  if (bytes <= tensor->capacity) return true;
  char *data = bytes <= MAX_EXTENT ? realloc(tensor->data, 2 * bytes) : NULL;
  if (!data) return report_exhaustion(interpreter, &(Tensor){.value = tensor->value, .bytes = bytes});
  memset(data + tensor->capacity, UNINITIALIZED_BYTE, 2 * bytes - tensor->capacity);
  tensor->data = data;
  tensor->capacity = 2 * bytes;
  return true;
}

// Gives an allocated value the extents that it has now.
static bool tensor_resize(Interpreter *interpreter, const Value *value) {
  Tensor *tensor = tensor_of(interpreter, value);
  tensor_measure(interpreter, tensor);
  return tensor_reserve(interpreter, tensor, tensor->bytes);
}

// Copies a value to element `position` of an array of such values.
static void tensor_copy_out(Interpreter *interpreter, const Value *value, void *array, int64_t position) {
  const Tensor *tensor = tensor_of(interpreter, value);
  if (tensor->bytes) memcpy((char *)array + (size_t)position * tensor->bytes, tensor->data, tensor->bytes);
}

static bool may_continue(Interpreter *interpreter) {
  return !cancel_is_requested(interpreter->cancel) || error_at(interpreter->context, NULL, CANCELLED_MESSAGE);
}

typedef bool Visit(Interpreter *interpreter, Plan *plan);

// Visits each point of loops `loop` to `end` of the op's domain, in order.
static bool for_each_point(Interpreter *interpreter, Plan *plan, int loop, int end, Visit *visit) {
  const Domain *domain = &plan->op->domain;
  while (loop < end && expr_is(domain->extents[loop], 1)) loop++;
  if (loop == end) return visit(interpreter, plan);
  int64_t extent;
  if (!evaluate_size(plan->extents[loop], &extent)) return false;
  for (int64_t i = 0; i < extent; i++) {
    interpreter->variables[domain->first + loop] = i;
    plan->changed |= variable_bit(domain->first + loop);
    if (!may_continue(interpreter) || !for_each_point(interpreter, plan, loop + 1, end, visit)) return false;
  }
  return true;
}

static bool run_store(Plan *plan, const StorePlan *store, int lane) {
  Bits value, offset, condition = 0;
  if (!program_result(plan->store, store->value, lane, &value)) return false;
  if (store->condition && !program_result(plan->store, store->condition, lane, &condition)) return false;
  if ((int64_t)condition < 0) return true;
  if (!program_result(plan->store, store->offset, lane, &offset)) return false;
  bits_store(store->target->value->type, store->target->data, (int64_t)offset, value);
  return true;
}

static bool run_statement(Interpreter *interpreter, Plan *plan) {
  (void)interpreter;
  if (!plan->store) return true;
  program_run(plan->store, ALL_VARIABLES);
  for (int i = 0; i < plan->op->stores.count; i++) {
    for (int lane = 0; lane < plan->lane_count; lane++)
      if (!run_store(plan, &plan->stores[i], lane)) return false;
  }
  return true;
}

static bool set_accumulators(Plan *plan, Program *program, Step *const *steps, VariableSet changed) {
  program_run(program, changed);
  for (int i = 0; i < plan->op->accumulators.count; i++)
    if (!program_result(program, steps[i], 0, &plan->accumulators[i])) return false;
  return true;
}

static bool run_reduction_point(Interpreter *interpreter, Plan *plan) {
  (void)interpreter;
  VariableSet changed = plan->changed;
  plan->changed = 0;
  return set_accumulators(plan, plan->update, plan->updates, changed);
}

static bool run_parallel_point(Interpreter *interpreter, Plan *plan) {
  const Domain *domain = &plan->op->domain;
  int64_t condition = 0;
  if (plan->condition.program && !evaluate_size(plan->condition, &condition)) return false;
  if (condition < 0) return true;
  if (plan->op->accumulators.count) {
    plan->changed = ALL_VARIABLES;
    if (!set_accumulators(plan, plan->initial, plan->initials, ALL_VARIABLES)) return false;
    if (!for_each_point(interpreter, plan, domain->parallel_count, domain->count, run_reduction_point)) return false;
  }
  return run_statement(interpreter, plan);
}

static bool run_generic(Interpreter *interpreter, Plan *plan) {
  const Op *op = plan->op;
  if (op->result && !tensor_allocate(interpreter, op->result)) return false;
  if (op->result && !tensor_of(interpreter, op->result)->bytes) return true;  // Its other extents may be vast.
  interpreter->accumulators = plan->accumulators;
  return for_each_point(interpreter, plan, 0, op->domain.parallel_count, run_parallel_point);
}

static bool run_body(Interpreter *interpreter, Plan *plan);

// Allocates the results of an update or a loop, and gives them the values of its operands.
static bool start_results(Interpreter *interpreter, const Op *op) {
  FOR_EACH (result, op->results) {
    if (!tensor_allocate(interpreter, result)) return false;
    if (result_index < op->operands.count)
      tensor_copy_out(interpreter, op->operands.items[result_index], tensor_of(interpreter, result)->data, 0);
  }
  return true;
}

static bool goes_on(Interpreter *interpreter, const Op *loop) {
  if (!loop->is_conditional) return true;
  return bits_load(TYPE_BOOL,
                   tensor_of(interpreter, (loop->results.count ? loop->results : loop->operands).items[0])->data, 0);
}

static void advance_sizes(Interpreter *interpreter, Plan *plan) {
  FOR_EACH (size, plan->op->sizes) plan->next_sizes[size_index] = evaluate_without_data(interpreter, size.next);
  FOR_EACH (size, plan->op->sizes) interpreter->symbols[size.symbol->value] = plan->next_sizes[size_index];
}

// The carried values wait in the results between trips, since a yield may be another argument.
static bool run_trip(Interpreter *interpreter, Plan *plan, int64_t trip) {
  const Op *loop = plan->op;
  interpreter->symbols[loop->counter->value] = trip;
  FOR_EACH (argument, loop->arguments) {
    if (!tensor_resize(interpreter, argument)) return false;
    tensor_copy_out(interpreter, loop->results.items[argument_index], tensor_of(interpreter, argument)->data, 0);
  }
  if (!run_body(interpreter, plan)) return false;
  advance_sizes(interpreter, plan);
  FOR_EACH (result, loop->results) {
    if (!tensor_resize(interpreter, result)) return false;
    tensor_copy_out(interpreter, loop->yields.items[result_index], tensor_of(interpreter, result)->data,
                    result_index < loop->arguments.count ? 0 : trip);
  }
  return true;
}

static bool run_loop(Interpreter *interpreter, Plan *plan) {
  const Op *loop = plan->op;
  FOR_EACH (size, loop->sizes)
    interpreter->symbols[size.symbol->value] = evaluate_without_data(interpreter, size.initial);
  int64_t trip_count;
  if (!evaluate_size(plan->trip_count, &trip_count) || !start_results(interpreter, loop)) return false;
  FOR_EACH (argument, loop->arguments)
    if (!tensor_allocate(interpreter, argument)) return false;
  for (int64_t trip = 0; trip < trip_count && goes_on(interpreter, loop); trip++)
    if (!may_continue(interpreter) || !run_trip(interpreter, plan, trip)) return false;
  FOR_EACH (argument, loop->arguments) tensor_free(tensor_of(interpreter, argument));
  return true;
}

static bool run_bind(Interpreter *interpreter, const Op *bind) {
  int64_t value = (int64_t)bits_load(TYPE_I64, tensor_of(interpreter, bind->operands.items[0])->data, 0);
  interpreter->symbols[bind->symbol->value] = value;
  return (value >= bind->symbol->bounds.min && value <= bind->symbol->bounds.max) ||
         error_at(interpreter->context, bind->location, "%s, found %" PRId64, bind->message, value);
}

static bool run_require(Interpreter *interpreter, const Op *require) {
  return evaluate_without_data(interpreter, require->expr) >= 0 ||
         error_at(interpreter->context, require->location, "%s", require->message);
}

// Growing may move a buffer's memory, so those that lie in it are told before each op that could use them.
static bool follow_storage(Interpreter *interpreter, const Plan *plan) {
  FOR_EACH (buffer, plan->borrowers) {
    size_t bytes = tensor_bind(interpreter, buffer, NULL)->bytes;
    if (!tensor_reserve(interpreter, tensor_of(interpreter, buffer_storage(buffer)), bytes)) return false;
  }
  FOR_EACH (buffer, plan->borrowers)
    tensor_of(interpreter, buffer)->data = tensor_of(interpreter, buffer_storage(buffer))->data;
  return true;
}

static bool run_op(Interpreter *interpreter, Plan *plan) {
  const Op *op = plan->op;
  switch (op->opcode) {
    case OP_CONSTANT:
      return !tensor_bind(interpreter, op->result, op->data)->bytes || op->data ||
             error_at(interpreter->context, op->location, "constant: its data is external, and was not supplied");
    case OP_CHECK:
      return bits_load(TYPE_BOOL, tensor_of(interpreter, op->operands.items[0])->data, 0) ||
             error_at(interpreter->context, op->location, "%s", op->message);
    case OP_GENERIC: return run_generic(interpreter, plan);
    case OP_LOOP: return run_loop(interpreter, plan);
    case OP_BIND: return run_bind(interpreter, op);
    case OP_REQUIRE: return run_require(interpreter, op);
    case OP_BUFFER:
    case OP_REGISTER: return op->operands.count || tensor_allocate(interpreter, op->result);
    case OP_KERNEL:
    case OP_FOR: return for_each_point(interpreter, plan, 0, op->domain.count, run_body);
    case OP_UPDATE:
      return start_results(interpreter, op) && for_each_point(interpreter, plan, 0, op->domain.count, run_statement);
    case OP_ASSIGN: return run_statement(interpreter, plan);
    case OP_PREFETCH:
    case OP_UPCOMING: break;
    default: return error_at(interpreter->context, op->location, "%s is only for a GPU", op_info[op->opcode].spelling);
  }
  return true;
}

static bool run_body(Interpreter *interpreter, Plan *plan) {
  for (Plan *child = plan->body; follow_storage(interpreter, child); child++) {
    if (!child->op) return true;
    if (!run_op(interpreter, child)) return false;
    FOR_EACH (tensor, child->dying) tensor_free(tensor);
  }
  return false;
}

static void free_tensors(void *resource) {
  Interpreter *interpreter = resource;
  FOR_EACH (tensor, interpreter->tensors) tensor_free(tensor);
}

const Bytes *interpret_outputs(Context *run, const Function *function, const void *const *inputs, int64_t *symbols,
                               const bool *cancel, bool *lacks_memory) {
  Interpreter *interpreter = NEW(&run->arena, Interpreter);
  interpreter->context = run;
  interpreter->symbols = symbols;
  interpreter->cancel = cancel;
  interpreter->lacks_memory = lacks_memory;
  context_defer(run, free_tensors, interpreter);

  Block ops = {0};
  ValueList kept = {0};
  FOR_EACH (op, function->setup) LIST_PUSH(&run->arena, &ops, op);
  FOR_EACH (op, function->body) LIST_PUSH(&run->arena, &ops, op);
  FOR_EACH (port, function->outputs) LIST_PUSH(&run->arena, &kept, port.value);

  FOR_EACH (port, function->inputs) tensor_bind(interpreter, port.value, inputs[port_index]);
  if (!run_body(interpreter, &(Plan){.body = plan_block(interpreter, ops, kept)})) return NULL;
  Bytes *results = NEW_ARRAY(&run->arena, Bytes, kept.count);
  FOR_EACH (value, kept) {
    const Tensor *tensor = tensor_of(interpreter, value);
    results[value_index] = (Bytes){.data = tensor->data, .size = tensor->bytes};
  }
  return results;
}

bool interpret_function(Context *run, const Function *function, const void *const *inputs, void *const *outputs,
                        const int64_t *symbols) {
  int64_t *own = NEW_ARRAY(&run->arena, int64_t, function->symbols.count);
  FOR_EACH (symbol, function->symbols) own[symbol_index] = symbol->is_late ? 0 : symbols[symbol_index];
  const Bytes *results = interpret_outputs(run, function, inputs, own, NULL, NULL);
  for (int i = 0; results && i < function->outputs.count; i++) {
    if (results[i].size) memcpy(outputs[i], results[i].data, results[i].size);
  }
  return results;
}
