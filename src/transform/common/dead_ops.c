#include "transform/common/dead_ops.h"

static void mark_live(Context *context, Map *live, Value *value) { map_put(&context->scratch, live, value, value); }

static bool has_check(const Op *op) {
  FOR_EACH (inner, op->body) {
    if (has_check(inner)) return true;
  }
  return op->opcode == OP_CHECK || op->opcode == OP_REQUIRE || op->opcode == OP_BIND;
}

static bool is_live(const Map *live, const Op *op) {
  if (op->result) return map_get(live, op->result);
  FOR_EACH (result, op->results) {
    if (map_get(live, result)) return true;
  }
  return op->sizes.count || has_check(op);
}

static void sweep(Context *context, Map *live, Block *block) {
  int kept = block->count;
  for (int i = block->count; i-- > 0;) {
    Op *op = block->items[i];
    if (!is_live(live, op)) continue;
    FOR_EACH (yield, op->yields) mark_live(context, live, yield);
    sweep(context, live, &op->body);
    ScalarList reads = op_reads(context, op);
    FOR_EACH (read, reads) mark_live(context, live, read->tensor);
    FOR_EACH (operand, op->operands) mark_live(context, live, operand);
    block->items[--kept] = op;
  }
  if (kept) *block = (Block){block->items + kept, block->count - kept, block->count - kept};
}

void remove_dead_ops(Context *context, Function *function) {
  Map live = {0};
  FOR_EACH (output, function->outputs) mark_live(context, &live, output.value);
  sweep(context, &live, &function->body);
  sweep(context, &live, &function->setup);
}
