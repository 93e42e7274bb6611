// Turns a loop whose kernels are each a single task into one kernel, since a step of a small recurrence costs less
// than a launch. The loop's counter becomes the outermost variable.
#include "transform/generic.h"
#include "transform/passes.h"

// Vectorising adds loops of its own.
enum { MAX_FOLDED_DEPTH = 24 };

static bool can_fold(const Block *block, const Expr *counter) {
  FOR_EACH (op, *block) {
    if (op->opcode == OP_LOOP || op->message || (op->result && buffer_storage(op->result) != op->result) ||
        (op->opcode == OP_KERNEL && op->domain.count))
      return false;
    if (op->result && expr_mentions(op->result->shape.extents[0], counter)) return false;
    if (op->domain.first + op->domain.count > MAX_FOLDED_DEPTH || !can_fold(&op->body, counter)) return false;
  }
  return true;
}

// `outer` gives the counter and the variables of the enclosing loops.
static void move_inward(const Rewriter *outer, Block ops, Block *into) {
  Context *context = outer->context;
  FOR_EACH (op, ops) {
    Rewriter rewriter = *outer;
    rewriter.done = (Map){0};
    Block body = op->body;
    if (op->opcode == OP_KERNEL) {
      move_inward(outer, body, into);
      continue;
    }
    Domain *domain = &op->domain;
    domain->first += op->opcode != OP_BUFFER;
    for (int loop = 0; loop < domain->count; loop++)
      domain->extents[loop] = rewrite_expr(&rewriter, domain->extents[loop]);
    for (int loop = 0; loop < domain->count; loop++)
      rewriter.variables[domain->first - 1 + loop] = domain_variable(context, domain, loop);
    op_rewrite(op, &rewriter);
    op->body = (Block){0};
    move_inward(&rewriter, body, &op->body);
    LIST_PUSH(&context->arena, into, op);
  }
}

static void fold_loop(Builder *builder, const Op *loop) {
  Context *context = builder->context;
  Op *kernel = build_op(builder, OP_KERNEL);
  Rewriter rewriter = {.context = context, .symbol = loop->counter, .symbol_value = expr_constant(context, 0)};
  kernel->expr = expr_constant(context, 0);
  FOR_EACH (op, loop->body) {
    if (op->opcode != OP_KERNEL) continue;
    kernel->expr =
        expr_add(context, kernel->expr, expr_multiply(context, loop->expr, rewrite_expr(&rewriter, op->expr)));
    kernel->location = location_join(context, kernel->location, op->location);
  }
  Builder inside = builder_within(builder, kernel);
  rewriter.symbol_value = expr_variable(context, 0, loop->expr);
  move_inward(&rewriter, loop->body, build_for(&inside, 0, loop->expr).block);
}

static void fold_block(Context *context, Function *function, Block *block) {
  Block ops;
  Builder builder = rebuild_block(context, function, block, &ops);
  FOR_EACH (op, ops) {
    if (op->opcode == OP_LOOP) fold_block(context, function, &op->body);
    if (op->opcode == OP_LOOP && !op->is_conditional && !op->sizes.count && can_fold(&op->body, op->counter)) {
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
