// A `while` has no outputs for each trip, so a scan carries a whole tensor and overwrites one slice at a time. This
// makes such a tensor a stacked result: it needs no first value, and its slices are plain maps that can be fused.
#include "transform/common/generic.h"
#include "transform/passes.h"

typedef struct {
  Builder after;  // For the ops that follow the loop.
  Op *loop;
  Map use_counts;  // Of values, among the loop's ops and yields.
} Stacker;

static void count_uses(Stacker *stacker, ValueList values) {
  Arena *scratch = &stacker->after.context->scratch;
  FOR_EACH (value, values) {
    int *count = map_get(&stacker->use_counts, value);
    if (!count) map_put(scratch, &stacker->use_counts, value, count = NEW(scratch, int));
    ++*count;
  }
}

static int use_count(const Stacker *stacker, const Value *value) {
  const int *count = map_get(&stacker->use_counts, value);
  return count ? *count : 0;
}

// Whether the update stores all of one slice along the first dimension, and reads none of the tensor.
static bool overwrites_slice(Context *context, const Op *update) {
  const Store *store = generic_store(update);
  const Shape *shape = &store->target->shape;
  const Domain *domain = &update->domain;
  if (update->stores.count != 1 || store->condition || !shape->rank || domain->count != shape->rank ||
      domain->parallel_count != shape->rank || !expr_is(domain->extents[0], 1) || store->indices[0]->variables)
    return false;
  for (int i = 1; i < shape->rank; i++) {
    if (domain->extents[i] != shape->extents[i] || store->indices[i] != domain_variable(context, domain, i))
      return false;
  }
  ScalarList reads = op_reads(context, update);
  FOR_EACH (read, reads) {
    if (read->tensor == store->target || read->tensor == update->operands.items[0]) return false;
  }
  return true;
}

// The slice that trip `d0` writes, if the trips write them all, forwards or backwards; otherwise NULL.
static Expr *find_written_slice(const Stacker *stacker, int number) {
  Context *context = stacker->after.context;
  const Op *loop = stacker->loop;
  const Value *argument = loop->arguments.items[number], *yield = loop->yields.items[number];
  // The update counts as a use of its own result.
  if (!value_is(yield, OP_UPDATE) || yield->op->operands.count != 1 || yield->op->operands.items[0] != argument ||
      use_count(stacker, argument) != 1 || use_count(stacker, yield) != 2 || !overwrites_slice(context, yield->op) ||
      yield->shape.extents[0] != loop->expr)
    return NULL;
  Expr *trip = expr_variable(context, 0, loop->expr);
  Rewriter rewriter = {.context = context, .symbol = loop->counter, .symbol_value = trip};
  Expr *slice = rewrite_expr(&rewriter, generic_store(yield->op)->indices[0]);
  return slice == trip || slice == expr_subtract(context, expr_offset(context, loop->expr, -1), trip) ? slice : NULL;
}

// Turns the update into the generic that computes its slice.
static Value *become_slice(const Stacker *stacker, Op *update) {
  Context *context = stacker->after.context;
  Shape shape = {.rank = update->domain.count - 1};
  Rewriter rewriter = {.context = context};
  for (int i = 0; i < shape.rank; i++) {
    shape.extents[i] = update->domain.extents[i + 1];
    rewriter.variables[i + 1] = expr_variable(context, i, shape.extents[i]);
  }
  Builder detached = {context, stacker->after.function, &(Block){0}, update->location};
  Value *slice = build_map(&detached, &shape, rewrite_scalar(&rewriter, generic_store(update)->value));
  *update = *slice->op;
  slice->op = update;
  return slice;
}

static void remove_value(ValueList *values, int number) {
  for (int i = number + 1; i < values->count; i++) values->items[i - 1] = values->items[i];
  values->count--;
}

// The old result becomes a view of the stack. Reversing is its own inverse, so `slice` also finds each slice's trip.
static void stack_result(Stacker *stacker, int number, Expr *slice) {
  Context *context = stacker->after.context;
  Op *loop = stacker->loop;
  Value *result = loop->results.items[number], *stack = value_create(context, result->type, &result->shape, loop);
  LIST_PUSH(&context->arena, &loop->yields, become_slice(stacker, loop->yields.items[number]->op));
  LIST_PUSH(&context->arena, &loop->results, stack);
  ValueList *lists[] = {&loop->operands, &loop->arguments, &loop->yields, &loop->results};
  for (int i = 0; i < COUNT_OF(lists); i++) remove_value(lists[i], number);
  Expr **indices = shape_variables(context, &result->shape);
  indices[0] = slice;
  value_redefine(result, build_map(&stacker->after, &result->shape, scalar_read(context, stack, indices)));
}

static bool stack_in_loop(Builder after, Op *loop) {
  Stacker stacker = {.after = after, .loop = loop};
  stacker.after.location = loop->location;
  FOR_EACH (op, loop->body) count_uses(&stacker, op_used_values(after.context, op));
  count_uses(&stacker, loop->yields);
  int carried = loop->arguments.count;
  for (int i = carried; i-- > 0;) {
    Expr *slice = find_written_slice(&stacker, i);
    if (slice) stack_result(&stacker, i, slice);
  }
  return loop->arguments.count < carried;
}

static bool stack_in_block(Context *context, Function *function, Block *block) {
  Block ops;
  Builder builder = rebuild_block(context, function, block, &ops);
  bool changes = false;
  FOR_EACH (op, ops) {
    LIST_PUSH(&context->arena, block, op);
    if (op->opcode != OP_LOOP) continue;
    changes |= stack_in_block(context, function, &op->body);
    if (!op->is_conditional && !op->sizes.count) changes |= stack_in_loop(builder, op);
  }
  return changes;
}

static void stack_updates(Context *context, Function *function, const Machine *machine) {
  if (stack_in_block(context, function, &function->body)) simplify_pass.run(context, function, machine);
}

const Pass stack_updates_pass = {"stack-updates", LEVEL_GRAPH, stack_updates};
