// Lets each kernel start while the one before it still runs. A launch takes about as long as a small kernel's work, and
// this hides it, along with whatever the kernel does before it needs more than weights: addresses, and their fetch.
#include "target/cuda/pipeline.h"
#include "target/weights.h"
#include "transform/common/generic.h"
#include "transform/common/uses.h"

static bool follows(const Op *follow, const Value *buffer) {
  FOR_EACH (operand, follow->operands) {
    if (operand == buffer) return true;
  }
  return false;
}

static bool must_wait(Context *context, const Op *follow, const Op *op) {
  ValueList used = op_used_values(context, op);
  FOR_EACH (value, used) {
    if (follows(follow, value)) return true;
  }
  return false;
}

static void note_results(Context *context, Map *results, const Op *op) {
  if (op->result) map_put(&context->scratch, results, op->result, op->result);
  FOR_EACH (inner, op->body) note_results(context, results, inner);
}

static void overlap_kernel(Context *context, Function *function, const Map *weights, Op *kernel) {
  Op *follow = NEW(&context->arena, Op);
  *follow = (Op){.opcode = OP_FOLLOW, .location = kernel->location};
  ValueList used = op_used_values(context, kernel);
  Map own = {0};
  note_results(context, &own, kernel);
  FOR_EACH (value, used) {
    if (!value_is_weight(weights, value) && !map_get(&own, value)) LIST_PUSH(&context->arena, &follow->operands, value);
  }
  if (!follow->operands.count) return;
  Block ops, *body = &kernel->body.items[kernel->body.count - 1]->body;
  rebuild_block(context, function, body, &ops);
  int early = 0;
  while (early < ops.count && !must_wait(context, follow, ops.items[early]))
    LIST_PUSH(&context->arena, body, ops.items[early++]);
  LIST_PUSH(&context->arena, body, follow);
  for (int i = early; i < ops.count; i++) LIST_PUSH(&context->arena, body, ops.items[i]);
}

static void overlap_block(Context *context, Function *function, const Map *weights, Block block) {
  FOR_EACH (op, block) {
    if (op->opcode == OP_LOOP) overlap_block(context, function, weights, op->body);
    if (op->opcode != OP_KERNEL) continue;
    Arena mark = context->scratch;
    overlap_kernel(context, function, weights, op);
    arena_rewind(&context->scratch, mark);
  }
}

static void overlap_kernels(Context *context, Function *function, const Machine *machine) {
  if (!machine->overlaps_kernels) return;
  Map weights = find_weights(context, function);
  overlap_block(context, function, &weights, function->body);
}

const Pass overlap_kernels_pass = {"overlap-kernels", LEVEL_VECTOR, overlap_kernels};
