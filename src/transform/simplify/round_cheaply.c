// Quantising with constant parameters, in a few multiply-adds.
//
// Clamping comes first, so that nothing can overflow. The quotient is then x * (1/d) corrected by its remainder, which
// is correctly rounded (Brisebarre, Muller and Raina), and adding 1.5 * 2^23 rounds it to an integer in the low bits.
// Dequantising what was just quantised takes that float again, without any conversion. None of that changes a result.
//
// After a contraction, 1/d is folded into the constant factors that are there already, which changes rounding as
// `fold-scales` does.
#include "ops/arithmetic.h"
#include "transform/common/contraction.h"
#include "transform/common/integer_operand.h"
#include "transform/common/outline.h"
#include "transform/common/quantizers.h"
#include "transform/passes.h"

#define ROUNDER 0x1.8p23

// An integer, or the float that equals it: `rounded` - ROUNDER + `offset`.
typedef struct {
  Scalar *rounded;
  double offset;
} Rounded;

typedef struct {
  Builder *builder;
  const Op *op;
  const Machine *machine;
  Map known;  // From nodes to their Rounded.
} Rounder;

static Scalar *remember(Rounder *rounder, Scalar *node, Rounded rounded) {
  Arena *scratch = &rounder->builder->context->scratch;
  map_put(scratch, &rounder->known, node, COPY_ARRAY(scratch, Rounded, &rounded, 1));
  return node;
}

typedef struct {
  const Rounder *rounder;
  double step;
} Divider;

// x / step, if that is known when the model is loaded; or NULL.
static Scalar *constant_in_steps(const Divider *divider, Scalar *x) {
  const Rounder *rounder = divider->rounder;
  Math m = {rounder->builder->context, TYPE_F32};
  if (x->is_dynamic || x->has_accumulator || !is_fixed_along_sum(m.context, rounder->op, x)) return NULL;
  x = divide(m, x, number(m, divider->step));
  return x->has_read ? outline(rounder->builder, rounder->op, x, 0) : x;
}

// x / step, with as few more operations as the form of x allows.
static Scalar *in_steps(Rewriter *rewriter, Scalar *x) {
  const Divider *divider = rewriter->state;
  Math m = {rewriter->context, TYPE_F32};
  Scalar *constant = constant_in_steps(divider, x);
  if (constant) return constant;
  bool scales = x->opcode == SCALAR_MULTIPLY || x->opcode == SCALAR_FMA;
  Scalar *factor = scales ? constant_in_steps(divider, x->operands[1]) : NULL;
  if (factor && x->opcode == SCALAR_MULTIPLY) return multiply(m, x->operands[0], factor);
  if (factor) return multiply_add(m, x->operands[0], factor, rewrite_scalar(rewriter, x->operands[2]));
  bool clamps = (x->opcode == SCALAR_MIN || x->opcode == SCALAR_MAX) && x->operands[1]->opcode == SCALAR_CONSTANT;
  if (!clamps && x->opcode != SCALAR_ADD) return times(m, x, 1 / divider->step);
  Scalar *left = rewrite_scalar(rewriter, x->operands[0]), *right = rewrite_scalar(rewriter, x->operands[1]);
  if (clamps || left->opcode != SCALAR_MULTIPLY) return binary(m, x->opcode, left, right);
  return multiply_add(m, left->operands[0], left->operands[1], right);
}

static Quantizer fold_step(const Rounder *rounder, Quantizer quantizer) {
  if (quantizer.step == 1 || !quantizer.operand->has_accumulator || !is_contraction(rounder->op)) return quantizer;
  Divider divider = {rounder, quantizer.step};
  Rewriter rewriter = {.context = rounder->builder->context, .before = in_steps, .state = &divider};
  return (Quantizer){.operand = rewrite_scalar(&rewriter, quantizer.operand), .step = 1, .zero = quantizer.zero};
}

static Scalar *quantize(Rounder *rounder, ElementType type, Quantizer quantizer) {
  Math m = {rounder->builder->context, TYPE_F32};
  Scalar *x = quantizer.operand;
  double step = quantizer.step, zero = quantizer.zero;
  double low = (bits_to_double(type, bits_lowest(type)) - zero) * step,
         high = (bits_to_double(type, bits_highest(type)) - zero) * step;
  // NaN gives 0, which the next comparison sees to where that is the least value.
  if (type_is_signed(type)) x = choose(m, is_equal(m, x, x), x, number(m, -zero * step));
  x = at_most(m, choose(m, is_above(m, x, low), x, number(m, low)), high);
  if (step != 1) {
    Scalar *inverse = number(m, 1 / step), *estimate = multiply(m, x, inverse);
    x = is_power_of_two_step(step) ? estimate
                                   : multiply_add(m, multiply_add(m, estimate, number(m, -step), x), inverse, estimate);
  }
  // An even part of the zero point leaves ties as they are.
  double odd = fmod(zero, 2);
  Scalar *rounded = plus(m, x, ROUNDER + zero - odd), *bits = add(m, to_bits(m, rounded), integer(m, (int64_t)odd));
  return remember(rounder, scalar_convert(m.context, type, bits), (Rounded){rounded, odd});
}

static Scalar *rewrite_rounding(Rewriter *rewriter, Scalar *node) {
  Rounder *rounder = rewriter->state;
  Quantizer quantizer;
  if (match_quantizer(node, &quantizer)) return quantize(rounder, node->type, fold_step(rounder, quantizer));
  const Rounded *known =
      node->type == TYPE_F32 && node->operands[0] ? map_get(&rounder->known, node->operands[0]) : NULL;
  double zero = 0;
  if (!known || (node->opcode != SCALAR_CONVERT &&
                 (node->opcode != SCALAR_SUBTRACT || !is_whole_constant(node->operands[1], &zero))))
    return node;
  Rounded shifted = {known->rounded, known->offset - zero};
  if (fabs(shifted.offset) > 2 * UINT16_MAX) return node;
  return remember(rounder, plus((Math){rewriter->context, TYPE_F32}, shifted.rounded, shifted.offset - ROUNDER),
                  shifted);
}

// Bytes that are stored are left for the machine to pack, once no division is left.
static Scalar *rewrite_stored(Rewriter *rewriter, Scalar *node) {
  Rounder *rounder = rewriter->state;
  Quantizer quantizer;
  if (node != generic_store(rounder->op)->value || !rounder->machine->packs_bytes || !is_byte(node) ||
      !match_quantizer(node, &quantizer))
    return NULL;
  quantizer.operand = rewrite_scalar(rewriter, quantizer.operand);
  quantizer = fold_step(rounder, quantizer);
  if (quantizer.step != 1) return quantize(rounder, node->type, quantizer);
  Math m = {rewriter->context, TYPE_F32};
  return scalar_convert(m.context, node->type, plus(m, unary(m, SCALAR_ROUND_EVEN, quantizer.operand), quantizer.zero));
}

static void rewrite_generic(Builder *builder, Op *op, const void *machine) {
  Rounder rounder = {.builder = builder, .op = op, .machine = machine};
  op_rewrite(
      op,
      &(Rewriter){.context = builder->context, .before = rewrite_stored, .after = rewrite_rounding, .state = &rounder});
}

static void round_cheaply(Context *context, Function *function, const Machine *machine) {
  visit_generics(context, function, rewrite_generic, machine);
}

const Pass round_cheaply_pass = {"round-cheaply", LEVEL_GRAPH, round_cheaply};
