// Four gathers of 32 bits whose elements are neighbours in memory are one transposition: each lane's four elements are
// loaded together, and shuffles within blocks of four lanes sort them out, at a fraction of the cost.
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "support/integers.h"
#include "target/llvm/emitter.h"

enum { BLOCK = 4, MAX_DEALT = 8, MAX_TRANSPOSED_LANES = 16 };

// The blocks of lanes first, first + BLOCK, ..., end to end.
static LLVMValueRef load_blocks(Emitter *emitter, const Scalar *read, unsigned first, unsigned count) {
  Context *context = emitter->context;
  if (count == 1) {
    Expr *lane = expr_constant(context, first),
         *condition = read->expr ? expr_substitute(context, read->expr, LANE_VARIABLE, lane) : NULL;
    Expr *offset = expr_substitute(context, read->indices[0], LANE_VARIABLE, lane);
    return emit_load(emitter, read->tensor,
                     expr_add(context, offset, expr_variable(context, LANE_VARIABLE, expr_constant(context, BLOCK))),
                     condition);
  }
  LLVMValueRef low = load_blocks(emitter, read, first, count / 2);
  return pick_run(emitter, low, load_blocks(emitter, read, first + count / 2 * BLOCK, count / 2), count * BLOCK, 0);
}

// Within each block, takes runs of `run` elements in turn from the low or the high halves of the two vectors.
static LLVMValueRef interleave(Emitter *emitter, LLVMValueRef left, LLVMValueRef right, unsigned run, unsigned half) {
  unsigned lanes = lanes_of(left), positions[MAX_TRANSPOSED_LANES];
  for (unsigned i = 0; i < lanes; i++) {
    unsigned within = i % BLOCK;
    positions[i] = i - within + 2 * half + within / (2 * run) * run + within % run + within / run % 2 * lanes;
  }
  return pick_lanes(emitter, left, right, lanes, positions);
}

static void transpose(Emitter *emitter, Scalar *const *reads, unsigned lanes) {
  LLVMValueRef rows[BLOCK], pairs[BLOCK];
  for (unsigned i = 0; i < BLOCK; i++) rows[i] = load_blocks(emitter, reads[0], i, lanes / BLOCK);
  for (unsigned i = 0; i < BLOCK; i++) pairs[i] = interleave(emitter, rows[i & 2], rows[(i & 2) + 1], 1, i & 1);
  for (unsigned i = 0; i < BLOCK; i++) {
    map_put(&emitter->context->scratch, &emitter->scalars, reads[i],
            interleave(emitter, pairs[i / 2], pairs[i / 2 + 2], 2, i % 2));
  }
}

// The lane count of a gather at a fixed stride, or 0.
static unsigned strided_lanes(Context *context, const Scalar *read) {
  Expr *offset = read->indices[0];
  if (value_is(read->tensor, OP_REGISTER) || offset->has_data || (read->expr && read->expr->has_data)) return 0;
  Expr *stride = expr_uses(offset, LANE_VARIABLE) ? expr_stride(context, offset, LANE_VARIABLE) : NULL;
  if (!stride || expr_is(stride, 1)) return 0;
  Term term = expr_term(lane_terms(context, offset), 0);
  for (int i = 0; i < term_factor_count(term); i++) {
    const Expr *factor = term_factor(term, i);
    if (expr_uses(factor, LANE_VARIABLE)) return (unsigned)factor->operands[0]->value;
  }
  return 0;
}

// Short rows that lie end to end are one long vector, which is dealt out.
static void deinterleave(Emitter *emitter, Scalar *const *reads, unsigned count, unsigned lanes) {
  Context *context = emitter->context;
  Expr *start = expr_substitute(context, reads[0]->indices[0], LANE_VARIABLE, expr_constant(context, 0));
  Expr *lane = expr_variable(context, LANE_VARIABLE, expr_constant(context, (int64_t)count * lanes));
  LLVMValueRef all = emit_load(emitter, reads[0]->tensor, expr_add(context, start, lane), NULL);
  for (unsigned i = 0; i < count; i++) {
    unsigned positions[MAX_TRANSPOSED_LANES];
    for (unsigned j = 0; j < lanes; j++) positions[j] = j * count + i;
    map_put(&context->scratch, &emitter->scalars, reads[i], pick_lanes(emitter, all, all, lanes, positions));
  }
}

static Scalar *neighbour(Context *context, const Scalar *read, int64_t distance) {
  return scalar_masked_read(context, read->tensor, (Expr *[]){expr_offset(context, read->indices[0], distance)},
                            read->expr);
}

// Emits the wanted neighbours that start at `first`. The last block overlaps the one before it.
static void emit_run(Emitter *emitter, const Map *wanted, Scalar *first, unsigned lanes) {
  Context *context = emitter->context;
  ScalarList run = {0};
  for (Scalar *read = first; map_get(wanted, read); read = neighbour(context, read, 1))
    LIST_PUSH(&context->scratch, &run, read);
  if (run.count < BLOCK || type_bytes(first->type) != 4) {
    bool is_dense = run.count > 1 && run.count <= MAX_DEALT && !first->expr &&
                    expr_is(expr_stride(context, first->indices[0], LANE_VARIABLE), run.count);
    if (is_dense) deinterleave(emitter, run.items, (unsigned)run.count, lanes);
    return;
  }
  for (int i = 0; i < run.count; i += BLOCK) transpose(emitter, run.items + min_of(i, run.count - BLOCK), lanes);
}

void emit_transposed_reads(Emitter *emitter, ScalarList reads) {
  Context *context = emitter->context;
  Map wanted = {0};
  FOR_EACH (read, reads) map_put(&context->scratch, &wanted, read, read);
  FOR_EACH (read, reads) {
    unsigned lanes = strided_lanes(context, read);
    if (lanes >= BLOCK && lanes <= MAX_TRANSPOSED_LANES && !map_get(&wanted, neighbour(context, read, -1)))
      emit_run(emitter, &wanted, read, lanes);
  }
}
