// Makes one contraction of several that multiply the same data by weights of one shape, as a transformer's queries,
// keys and values do. That saves launches, and gives a small batch more tiles to share out.
//
//   y0 = f0(sum(x * w0)),  y1 = f1(sum(x * w1))  ->  y[s] = f[s](sum(x * w[s]))
//
// The new loop comes just before the last parallel one, so that the two merge. All constants must be in the setup.
#include <assert.h>
#include <string.h>

#include "transform/arrange/constant_budget.h"
#include "transform/common/contraction.h"
#include "transform/common/dead_ops.h"
#include "transform/common/outline.h"
#include "transform/common/uses.h"
#include "transform/common/views.h"
#include "transform/passes.h"

enum { MAX_STACKED = 4 };

typedef struct {
  Builder setup;
  Op *stacked;
  Expr *member;  // The new loop's variable.
  int count;
  Map merged;  // From a node of the first member to the nodes of all of them, and last their merger.
} Stacker;

static bool have_one_form(int count, Scalar *const *nodes) {
  const Scalar *first = nodes[0];
  bool agree = scalar_operand_count(first) > 0;
  for (int i = 1; agree && i < count; i++) {
    agree = nodes[i]->opcode == first->opcode && nodes[i]->expr == first->expr &&
            nodes[i]->operands[0]->type == first->operands[0]->type;
  }
  return agree;
}

static Scalar *merge(Stacker *stacker, Scalar *const *nodes);

// What the members have in common is kept, so that narrow weights stay narrow and an epilogue is written once.
static Scalar *merge_anew(Stacker *stacker, Scalar *const *nodes) {
  Context *context = stacker->setup.context;
  const Scalar *first = nodes[0];
  if (!have_one_form(stacker->count, nodes)) {
    Scalar *chosen = scalar_choose(context, stacker->member, stacker->count, nodes);
    bool is_stored =
        chosen->has_read && !chosen->is_dynamic && !chosen->has_accumulator && reads_are_in_range(context, chosen);
    return is_stored ? outline_along_sum(&stacker->setup, stacker->stacked, chosen) : chosen;
  }
  Scalar *operands[3] = {0}, *parts[MAX_STACKED] = {0};
  for (int operand = 0; operand < scalar_operand_count(first); operand++) {
    for (int i = 0; i < stacker->count; i++) parts[i] = nodes[i]->operands[operand];
    operands[operand] = merge(stacker, parts);
  }
  return first->opcode == SCALAR_GUARD ? scalar_guard(context, first->expr, operands[0], operands[1])
                                       : scalar_apply(context, first->opcode, first->type, operands);
}

static Scalar *merge(Stacker *stacker, Scalar *const *nodes) {
  assert(stacker->count > 1 && nodes[0]);
  Arena *scratch = &stacker->setup.context->scratch;
  size_t bytes = (size_t)stacker->count * sizeof(Scalar *);
  if (!memcmp(nodes, nodes + 1, bytes - sizeof(Scalar *))) return nodes[0];
  Scalar **known = map_get(&stacker->merged, nodes[0]);
  if (known && !memcmp(known, nodes, bytes)) return known[stacker->count];
  known = memcpy(NEW_ARRAY(scratch, Scalar *, stacker->count + 1), nodes, bytes);
  known[stacker->count] = merge_anew(stacker, nodes);
  map_put(scratch, &stacker->merged, nodes[0], known);
  return known[stacker->count];
}

typedef struct {
  const Value *old;
  Value *stacked;
  Expr *member;
} Redirection;

static Scalar *read_stacked(Rewriter *rewriter, Scalar *node) {
  const Redirection *redirection = rewriter->state;
  if (node->tensor != redirection->old) return node;
  int last = node->tensor->shape.rank - 1;
  Expr *indices[MAX_RANK];
  for (int i = 0; i <= last; i++) indices[i + (i == last)] = node->indices[i];
  indices[last] = redirection->member;
  return scalar_masked_read(rewriter->context, redirection->stacked, indices, node->expr);
}

static Value *build_stacked(Builder *builder, Block members) {
  Context *context = builder->context;
  Op form = {.domain = members.items[0]->domain};
  Domain *domain = &form.domain;
  int place = domain->parallel_count++ - 1;
  Rewriter rewriter = {.context = context};
  for (int loop = domain->count++; loop > place; loop--) {
    domain->extents[loop] = domain->extents[loop - 1];
    rewriter.variables[loop - 1] = domain_variable(context, domain, loop);
  }
  domain->extents[place] = expr_constant(context, members.count);
  Scalar *parts[3][MAX_STACKED] = {0};
  FOR_EACH (member, members) {
    parts[0][member_index] = rewrite_scalar(&rewriter, member->accumulators.items[0].initial);
    parts[1][member_index] = rewrite_scalar(&rewriter, member->accumulators.items[0].update);
    parts[2][member_index] = rewrite_scalar(&rewriter, generic_store(member)->value);
    builder->location = member_index ? location_join(context, builder->location, member->location) : member->location;
  }
  Stacker stacker = {{context, builder->function, &builder->function->setup, builder->location},
                     &form,
                     domain_variable(context, domain, place),
                     members.count,
                     {0}};
  Accumulator accumulator = {merge(&stacker, parts[0]), NULL};
  accumulator.update = merge(&stacker, parts[1]);
  return build_over_domain(builder, domain, 1, &accumulator, merge(&stacker, parts[2]));
}

// The data that the op multiplies by weights, if it may be stacked. A result that would be computed in its place within
// another tensor stays on its own.
static Scalar *shared_data(const Map *all_uses, const Op *op) {
  Scalar *data, *weights;
  if (op->opcode != OP_GENERIC || !match_weighted_sum(op, &data, &weights)) return NULL;
  int rank = op->domain.parallel_count;
  const Uses *uses = map_get(all_uses, op->result);
  if (!rank || op->domain.count >= MAX_RANK || uses_loop(data->variables, op, rank - 1) || uses->is_pinned) return NULL;
  FOR_EACH (reader, uses->readers) {
    if (op_is_concatenation(reader) || op_is_view(reader)) return NULL;
  }
  return data;
}

// Whether `op` is like the first member, and needs nothing that is computed after that.
static bool can_join(Context *context, const Op *first, const Op *op) {
  if (first->domain.count != op->domain.count || !shape_equal(&first->result->shape, &op->result->shape) ||
      memcmp(first->domain.extents, op->domain.extents, (size_t)op->domain.count * sizeof(Expr *)) != 0 ||
      first->result->type != op->result->type ||
      first->accumulators.items[0].update->operands[0]->is_dynamic !=
          op->accumulators.items[0].update->operands[0]->is_dynamic)
    return false;
  ScalarWalk known = {0};
  walk_scalar(context, &known, first->accumulators.items[0].initial);
  walk_scalar(context, &known, first->accumulators.items[0].update);
  walk_scalar(context, &known, generic_store(first)->value);
  ScalarList nodes = op_scalars(context, op);
  FOR_EACH (node, nodes) {
    if ((node->tensor || node->expr) && node->is_dynamic && !map_get(&known.seen, node)) return false;
  }
  return true;
}

// Maps each member of a stack to all of them.
static Map find_stacks(Context *context, const Map *uses, Block ops) {
  Map by_data = {0}, stacks = {0};
  FOR_EACH (op, ops) {
    Scalar *data = shared_data(uses, op);
    if (!data) continue;
    Block *stack = map_get(&by_data, data);
    if (!stack || stack->count == MAX_STACKED || !can_join(context, stack->items[0], op)) {
      stack = NEW(&context->scratch, Block);
      map_put(&context->scratch, &by_data, data, stack);
    }
    LIST_PUSH(&context->scratch, stack, op);
    map_put(&context->scratch, &stacks, op, stack);
  }
  return stacks;
}

static void stack_block(Context *context, Function *function, const Map *uses, Block *block) {
  Block ops;
  Builder builder = rebuild_block(context, function, block, &ops);
  Map stacks = find_stacks(context, uses, ops);
  FOR_EACH (op, ops) {
    if (op->opcode == OP_LOOP) stack_block(context, function, uses, &op->body);
    const Block *stack = map_get(&stacks, op);
    if (!stack || stack->count == 1) {
      LIST_PUSH(&context->arena, block, op);
    } else if (op == stack->items[0]) {
      Value *stacked = build_stacked(&builder, *stack);
      FOR_EACH (member, *stack) {
        Redirection redirection = {member->result, stacked, expr_constant(context, member_index)};
        FOR_EACH (reader, ((const Uses *)map_get(uses, member->result))->readers)
          op_rewrite(reader, &(Rewriter){.context = context, .after = read_stacked, .state = &redirection});
      }
    }
  }
}

static bool has_constant_work(Block block) {
  FOR_EACH (op, block) {
    if (op_is_constant_work(op) || has_constant_work(op->body)) return true;
  }
  return false;
}

static void stack_products(Context *context, Function *function, const Machine *machine) {
  (void)machine;
  if (has_constant_work(function->body)) return;
  Map uses = find_uses(context, function);
  stack_block(context, function, &uses, &function->body);
  remove_dead_ops(context, function);
}

const Pass stack_products_pass = {"stack-products", LEVEL_GRAPH, stack_products};
