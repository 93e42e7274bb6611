#include "transform/arrange/rounding.h"

#include "transform/common/codes.h"
#include "transform/common/grouping.h"
#include "transform/common/resident.h"
#include "transform/common/uses.h"

// How often an operand has to be used to pay for a copy in pairs, and for one that gathers its elements.
enum { USES_WORTH_A_COPY = 16, USES_WORTH_A_GATHER = 128 };
enum { SHORT_SUM = 7, NEGLIGIBLE_PRODUCTS = 128 * 128 };

// Beneath its guards, so that padding stays a mask on a read.
static Scalar *rounded(Context *context, Scalar *value) {
  if (value->opcode != SCALAR_GUARD || !value->only_chooses_reads) return scalar_convert(context, TYPE_BF16, value);
  return scalar_guard(context, value->expr, rounded(context, value->operands[0]), rounded(context, value->operands[1]));
}

Scalar *round_factor(Context *context, Scalar *factor) {
  return scalar_convert(context, TYPE_F32, rounded(context, factor));
}

static bool is_bf16_value(Context *context, Scalar *factor) {
  if (factor->opcode == SCALAR_GUARD)
    return is_bf16_value(context, factor->operands[0]) && is_bf16_value(context, factor->operands[1]);
  if (factor->opcode == SCALAR_CONSTANT) return round_factor(context, factor) == factor;
  return factor->opcode == SCALAR_CONVERT && factor->operands[0]->type == TYPE_BF16;
}

Scalar *factor_as_bf16(Context *context, Scalar *factor) {
  if (factor->type != TYPE_F32 || !is_bf16_value(context, factor)) return NULL;
  if (factor->opcode != SCALAR_GUARD) return scalar_convert(context, TYPE_BF16, factor);
  return scalar_guard(context, factor->expr, factor_as_bf16(context, factor->operands[0]),
                      factor_as_bf16(context, factor->operands[1]));
}

static Scalar *unrounded(Context *context, Scalar *narrow) {
  if (narrow->opcode == SCALAR_GUARD) {
    return scalar_guard(context, narrow->expr, unrounded(context, narrow->operands[0]),
                        unrounded(context, narrow->operands[1]));
  }
  return scalar_convert(context, TYPE_F32, narrow->opcode == SCALAR_CONVERT ? narrow->operands[0] : narrow);
}

Scalar *unround_factor(Context *context, Scalar *factor) {
  Scalar *narrow = factor_as_bf16(context, factor);
  return narrow ? unrounded(context, narrow) : factor;
}

static bool lies_in_pairs(Context *context, const Op *generic, Scalar *operand, int loop) {
  return lies_in_groups(context, operand, loop, generic->domain.extents[loop], 2);
}

bool gains_from_pairs(Context *context, const Op *generic, OuterProduct *product) {
  int step = generic_last_step_loop(generic);
  if (step < 0 || !match_outer_product(generic, product) || product->columns->type != TYPE_F32 ||
      !uses_loop(product->rows->variables & product->columns->variables, generic, step))
    return false;
  // Too much of a short odd sum would be padding. It is often an image's first layer, whose error grows the most.
  const Expr *steps = generic->domain.extents[step];
  if ((expr_is_constant(steps) && steps->value % 2 && steps->value <= SHORT_SUM) ||
      generic_point_count(context, generic)->bounds.max <= NEGLIGIBLE_PRODUCTS)
    return false;
  // Quantised weights are smaller as they are.
  const Scalar *codes = find_codes(context, product->columns);
  if (codes && type_bytes(codes->type) == 1) return false;
  if (product->rows->is_dynamic && !lies_in_pairs(context, generic, product->rows, step) &&
      expr_estimate(generic->domain.extents[product->vector_loop]) < USES_WORTH_A_GATHER)
    return false;
  return !product->columns->is_dynamic ||
         (expr_estimate(outer_product_row_count(context, generic, product)) >= USES_WORTH_A_COPY &&
          find_resident_operand(context, generic, (Scalar *[]){product->rows, product->columns}) < 0);
}

bool sums_pairs(Context *context, const Machine *machine, const Op *generic) {
  OuterProduct product;
  return machine->multiplies_bf16 && gains_from_pairs(context, generic, &product) &&
         factor_as_bf16(context, product.rows) && factor_as_bf16(context, product.columns);
}

typedef struct {
  StorageRule rule;
  bool is_rounded, is_needed_exactly;
} Needs;

static bool is_gathered(Context *context, const Op *reader, Scalar *read) {
  int loop = generic_vector_loop(reader);
  if (loop < 0 || !uses_loop(read->variables, reader, loop)) loop = generic_last_step_loop(reader);
  return loop >= 0 && !lies_in_pairs(context, reader, read, loop);
}

static void note_needs(Context *context, const Op *reader, const Value *tensor, Needs *needs) {
  bool tolerates = needs->rule == ROUND_SHORTCUTS && is_contraction(reader);
  ScalarList nodes = op_scalars(context, reader);
  FOR_EACH (node, nodes) {
    if (node->tensor == tensor && needs->rule == KEEP_GATHERED)
      needs->is_needed_exactly |= is_gathered(context, reader, node);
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

static void narrow_result(Context *context, Op *op, const Uses *uses, StorageRule rule) {
  Value *wide = op->result;
  if (wide->type != TYPE_F32 || uses->is_pinned || value_is_constant(wide)) return;
  Needs needs = {.rule = rule};
  FOR_EACH (reader, uses->readers) note_needs(context, reader, wide, &needs);
  if (!needs.is_rounded || needs.is_needed_exactly) return;
  Store *store = generic_store(op);
  op->result = store->target = value_create(context, TYPE_BF16, &wide->shape, op);
  op->result->name = wide->name;
  store->value = rounded(context, store->value);
  FOR_EACH (reader, uses->readers)
    op_rewrite(reader, &(Rewriter){.context = context, .after = widen_read, .state = (Value *[]){wide, op->result}});
}

// Going backwards, a concatenation is narrow by the time its pieces are considered.
static void narrow_block(Context *context, const Map *uses, Block block, StorageRule rule) {
  for (int i = block.count; i-- > 0;) {
    Op *op = block.items[i];
    narrow_block(context, uses, op->body, rule);
    if (op->opcode == OP_GENERIC) narrow_result(context, op, map_get(uses, op->result), rule);
  }
}

void store_rounded(Context *context, Function *function, StorageRule rule) {
  Map uses = find_uses(context, function);
  narrow_block(context, &uses, function->body, rule);
}
