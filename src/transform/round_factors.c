// Where the user asks for bf16, rounds the factors of f32 contractions to it. The sums stay f32.
//
//   sum(a * b)  ->  sum(f32(bf16(a)) * f32(bf16(b)))
//
// A tensor that only contractions read, or that is only ever rounded, is then stored rounded. So the conversion happens
// once, in its producer, and a shortcut that an epilogue adds is rounded too. Going backwards, a concatenation is
// narrow by the time its pieces are considered.
#include "transform/contraction.h"
#include "transform/online_attention.h"
#include "transform/passes.h"
#include "transform/uses.h"

// Beneath its guards, so that padding stays a mask on a read.
static Scalar *rounded(Context *context, Scalar *value) {
  if (value->opcode != SCALAR_GUARD || !value->only_chooses_reads) return scalar_convert(context, TYPE_BF16, value);
  return scalar_guard(context, value->expr, rounded(context, value->operands[0]), rounded(context, value->operands[1]));
}

static bool is_narrow_already(const Scalar *factor) {
  if (factor->opcode == SCALAR_GUARD) return is_narrow_already(factor->operands[0]);
  return factor->opcode == SCALAR_CONVERT && factor->operands[0]->type == TYPE_F16;
}

static void round_attention(Context *context, const Machine *machine, Op *op) {
  OnlineAttention attention;
  ElementType types[2];
  if (!match_online_attention(context, op, &attention) || !online_operand_types(machine, &attention, types, types + 1))
    return;
  Scalar **factors[] = {&attention.query, &attention.key, &attention.value};
  for (int i = 0; i < COUNT_OF(factors); i++) {
    if (types[i / 2] == TYPE_BF16) *factors[i] = scalar_convert(context, TYPE_F32, rounded(context, *factors[i]));
  }
  set_online_attention(context, op, &attention);
}

static void round_operands(Builder *builder, Op *op, const void *machine) {
  Context *context = builder->context;
  round_attention(context, machine, op);
  Scalar *operands[2];
  // Where neither factor is used twice, as in a variance, the sum is no faster for it.
  if (!match_contraction(op, operands) || operands[0]->type != TYPE_F32 ||
      operands[0]->variables == operands[1]->variables ||
      (is_narrow_already(operands[0]) && is_narrow_already(operands[1])))
    return;
  for (int i = 0; i < 2; i++) {
    // The few weights of a depthwise convolution cost nothing to keep.
    if (operands[i]->is_dynamic || operands[i]->variables & ~operands[!i]->variables)
      operands[i] = scalar_convert(context, TYPE_F32, rounded(context, operands[i]));
  }
  set_contraction_operands(context, op, operands[0], operands[1]);
}

typedef struct {
  bool is_rounded, is_needed_exactly;
} Needs;

static void note_needs(Context *context, const Op *reader, const Value *tensor, Needs *needs) {
  // A contraction's arithmetic takes rounded values, but not a comparison or an index.
  bool tolerates = match_contraction(reader, (Scalar *[2]){0});
  ScalarList nodes = op_scalars(context, reader);
  FOR_EACH (node, nodes) {
    bool rounds = node->opcode == SCALAR_CONVERT && node->type == TYPE_BF16;
    for (int i = 0; i < scalar_operand_count(node); i++) {
      if (node->operands[i]->tensor != tensor) continue;
      needs->is_rounded |= rounds;
      needs->is_needed_exactly |= !rounds && !(tolerates && type_is_float(node->type));
    }
  }
  FOR_EACH (store, reader->stores) needs->is_needed_exactly |= store.value->tensor == tensor;
  FOR_EACH (accumulator, reader->accumulators)
    needs->is_needed_exactly |= accumulator.initial->tensor == tensor || accumulator.update->tensor == tensor;
}

static Scalar *widen_read(Rewriter *rewriter, Scalar *node) {
  Value *const *tensors = rewriter->state;
  if (node->tensor != tensors[0]) return node;
  return scalar_convert(rewriter->context, TYPE_F32,
                        scalar_masked_read(rewriter->context, tensors[1], node->indices, node->expr));
}

static void narrow_result(Context *context, Op *op, const Uses *uses) {
  Value *wide = op->result;
  if (wide->type != TYPE_F32 || uses->is_pinned || value_is_constant(wide)) return;
  Needs needs = {0};
  FOR_EACH (reader, uses->readers) note_needs(context, reader, wide, &needs);
  if (!needs.is_rounded || needs.is_needed_exactly) return;
  Store *store = generic_store(op);
  op->result = store->target = value_create(context, TYPE_BF16, &wide->shape, op);
  op->result->name = wide->name;
  store->value = rounded(context, store->value);
  FOR_EACH (reader, uses->readers)
    op_rewrite(reader, &(Rewriter){.context = context, .after = widen_read, .state = (Value *[]){wide, op->result}});
}

static void narrow_block(Context *context, const Map *uses, Block block) {
  for (int i = block.count; i-- > 0;) {
    Op *op = block.items[i];
    narrow_block(context, uses, op->body);
    if (op->opcode == OP_GENERIC) narrow_result(context, op, map_get(uses, op->result));
  }
}

static void round_factors(Context *context, Function *function, const Machine *machine) {
  if (machine->precision != PRECISION_BF16) return;
  visit_generics(context, function, round_operands, machine);
  Map uses = find_uses(context, function);
  narrow_block(context, &uses, function->body);
}

const Pass round_factors_pass = {"round-factors", LEVEL_GRAPH, round_factors};
