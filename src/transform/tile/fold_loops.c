// Turns a loop whose kernels are each a single task into one kernel, since a step of a small recurrence costs less
// than a launch. The loop's counter becomes the outermost variable.
#include "transform/tile/fold_loops.h"

#include "transform/common/generic.h"
#include "transform/passes.h"

// Vectorising adds loops of its own.
enum { MAX_FOLDED_DEPTH = 24 };

static bool can_fold(const Block *block, const Expr *counter, bool takes_tasks) {
  FOR_EACH (op, *block) {
    if (op->opcode == OP_LOOP || op->message || (op->result && buffer_storage(op->result) != op->result) ||
        (op->opcode == OP_KERNEL && op->domain.count && !takes_tasks))
      return false;
    for (int i = 0; op->result && i < op->result->shape.rank; i++) {
      if (expr_mentions(op->result->shape.extents[i], counter)) return false;
    }
    if (op->domain.first + op->domain.count > MAX_FOLDED_DEPTH || !can_fold(&op->body, counter, takes_tasks))
      return false;
  }
  return true;
}

bool loop_can_fold(const Op *loop, bool takes_tasks) {
  return !loop->is_conditional && !loop->sizes.count && can_fold(&loop->body, loop->counter, takes_tasks);
}

// `outer` gives the counter and the variables of the enclosing loops, whose numbers all rise by `shift`.
static void move_inward(const Rewriter *outer, int shift, Block ops, const Builder *into) {
  Context *context = outer->context;
  FOR_EACH (op, ops) {
    Rewriter rewriter = *outer;
    rewriter.done = (Map){0};
    Block body = op->body;
    Domain *domain = &op->domain;
    if (op->opcode != OP_BUFFER && op->opcode != OP_PREFETCH) domain->first += shift;
    for (int loop = 0; loop < domain->count; loop++)
      domain->extents[loop] = rewrite_expr(&rewriter, domain->extents[loop]);
    for (int loop = 0; loop < domain->count; loop++)
      rewriter.variables[domain->first - shift + loop] = domain_variable(context, domain, loop);
    op_rewrite(op, &rewriter);
    if (op->opcode == OP_PREFETCH) op->expr = rewrite_expr(&rewriter, op->expr);
    op->body = (Block){0};
    Builder inside = builder_within(into, op);
    if (op->opcode == OP_KERNEL) {
      inside = *into;
      for (int loop = 0; loop < domain->count; loop++) inside = build_for(&inside, shift + loop, domain->extents[loop]);
    } else {
      LIST_PUSH(&context->arena, into->block, op);
    }
    move_inward(&rewriter, shift, body, &inside);
  }
}

void fold_loop_into(Builder *builder, Op *kernel, int depth, const Op *loop) {
  Context *context = builder->context;
  Rewriter first = {.context = context, .symbol = loop->counter, .symbol_value = expr_constant(context, 0)};
  FOR_EACH (op, loop->body) {
    if (op->opcode != OP_KERNEL) continue;
    kernel->expr = expr_add(context, kernel->expr, expr_multiply(context, loop->expr, rewrite_expr(&first, op->expr)));
    kernel->location = location_join(context, kernel->location, op->location);
  }
  Rewriter each = {
      .context = context, .symbol = loop->counter, .symbol_value = expr_variable(context, depth, loop->expr)};
  Builder inside = build_for(builder, depth, loop->expr);
  // No tensor need be as large as its trips are many, so it may run for ever.
  builder->block->items[builder->block->count - 1]->is_conditional = true;
  move_inward(&each, depth + 1, loop->body, &inside);
}

static void fold_loop(Builder *builder, const Op *loop) {
  Op *kernel = build_op(builder, OP_KERNEL);
  kernel->expr = expr_constant(builder->context, 0);
  Builder inside = builder_within(builder, kernel);
  fold_loop_into(&inside, kernel, 0, loop);
}

static void fold_block(Context *context, Function *function, Block *block) {
  Block ops;
  Builder builder = rebuild_block(context, function, block, &ops);
  FOR_EACH (op, ops) {
    if (op->opcode == OP_LOOP) fold_block(context, function, &op->body);
    if (op->opcode == OP_LOOP && loop_can_fold(op, false)) {
      fold_loop(&builder, op);
    } else {
      LIST_PUSH(&context->arena, block, op);
    }
  }
}

static void fold_loops(Context *context, Function *function, const Machine *machine) {
  (void)machine;
  fold_block(context, function, &function->body);
}

const Pass fold_loops_pass = {"fold-loops", LEVEL_TILE, fold_loops};
