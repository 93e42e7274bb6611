#include "ir/requirements.h"

#include "ir/rewrite.h"
#include "support/integers.h"

static void add_bindings(Bindings *bindings, ExprList symbols, int position) {
  Arena *scratch = &bindings->context->scratch;
  FOR_EACH (symbol, symbols) map_put(scratch, &bindings->positions, symbol, COPY_ARRAY(scratch, int, &position, 1));
}

Bindings block_bindings(Context *context, Block block) {
  Bindings bindings = {.context = context};
  FOR_EACH (op, block) add_bindings(&bindings, op_bound_symbols(context, op), op_index);
  return bindings;
}

Bindings loop_bindings(Context *context, const Op *loop) {
  Bindings bindings = block_bindings(context, loop->body);
  ExprList own = op_bound_symbols(context, loop);
  LIST_PUSH(&context->scratch, &own, loop->counter);
  add_bindings(&bindings, own, 0);
  return bindings;
}

int bindings_last_position(const Bindings *bindings, int count, Expr *const *exprs) {
  int last = -1;
  for (int i = 0; bindings->positions.count && i < count; i++) {
    ExprList symbols = exprs[i]->is_late ? expr_symbols(bindings->context, exprs[i]) : (ExprList){0};
    FOR_EACH (symbol, symbols) {
      const int *position = map_get(&bindings->positions, symbol);
      if (position) last = (int)max_of(last, *position);
    }
  }
  return last;
}

Block block_with_early_requirements(Context *context, Block block) {
  if (!block.count) return block;
  Bindings bindings = block_bindings(context, block);
  Block ordered = {0}, *before = NEW_ARRAY(&context->scratch, Block, block.count);
  FOR_EACH (op, block) {
    if (op->opcode != OP_REQUIRE) continue;
    Block *waiting = &before[bindings_last_position(&bindings, 1, &op->expr) + 1];
    LIST_PUSH(&context->scratch, waiting, op);
  }
  FOR_EACH (op, block) {
    FOR_EACH (requirement, before[op_index]) LIST_PUSH(&context->arena, &ordered, requirement);
    if (op->opcode != OP_REQUIRE) LIST_PUSH(&context->arena, &ordered, op);
  }
  return ordered;
}
