// Where the user asks for bf16, rounds the factors of f32 contractions to it. The sums stay f32.
//
//   sum(a * b)  ->  sum(f32(bf16(a)) * f32(bf16(b)))
//
// For a GPU that is nearly all of them, and a tensor that only contractions read is then stored rounded, so a shortcut
// that an epilogue adds is rounded too. For a CPU it is the outer products that get faster by it, and `pair-floats`
// sees to the storage.
#include "transform/arrange/rounding.h"
#include "transform/common/codes.h"
#include "transform/common/online_attention.h"
#include "transform/passes.h"

enum { FEW_ROWS = 8 };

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
    if (types[i / 2] == TYPE_BF16) *factors[i] = round_factor(context, *factors[i]);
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
      operands[i] = round_factor(context, operands[i]);
  }
  set_contraction_operands(context, op, operands[0], operands[1]);
}

static void round_factors(Context *context, Function *function, const Machine *machine) {
  if (machine->precision != PRECISION_BF16) return;
  visit_generics(context, function, round_operands, machine);
  store_rounded(context, function, ROUND_SHORTCUTS);
}

// Without an instruction for pairs, only weights that few rows may use gain: they take half the bytes.
static void round_where_faster(Builder *builder, Op *op, const void *state) {
  Context *context = builder->context;
  const Machine *machine = state;
  OuterProduct product;
  if (!gains_from_pairs(context, op, &product) || value_is_constant(op->result)) return;
  if (machine->multiplies_bf16) {
    set_contraction_operands(context, op, round_factor(context, product.rows), round_factor(context, product.columns));
  } else if (!product.columns->is_dynamic && !find_codes(context, product.columns) &&
             outer_product_row_count(context, op, &product)->bounds.min <= FEW_ROWS) {
    set_contraction_operands(context, op, product.rows, round_factor(context, product.columns));
  }
}

static void round_products(Context *context, Function *function, const Machine *machine) {
  if (machine->precision == PRECISION_BF16) visit_generics(context, function, round_where_faster, machine);
}

const Pass round_factors_pass = {"round-factors", LEVEL_GRAPH, round_factors};
const Pass round_products_pass = {"round-products", LEVEL_GRAPH, round_products};
