// Quantising with constant parameters, in a few multiply-adds. No result changes.
//
// Clamping comes first, so that nothing can overflow. The quotient is then x * (1/d) corrected by its remainder, which
// is correctly rounded (Brisebarre, Muller and Raina), and adding 1.5 * 2^23 rounds it to an integer in the low bits.
// Dequantising what was just quantised takes that float again, without any conversion.
#include "ops/arithmetic.h"
#include "transform/generic.h"
#include "transform/passes.h"

#define ROUNDER 0x1.8p23

enum { MAX_QUANTIZED_BITS = 16 };

// An integer, or the float that equals it: `rounded` - ROUNDER + `offset`.
typedef struct {
  Scalar *rounded;
  double offset;
} Rounded;

static bool is_constant_between(const Scalar *scalar, double low, double high, double *value) {
  if (scalar->opcode != SCALAR_CONSTANT) return false;
  double found = bits_to_double(scalar->type, scalar->bits);
  if (!(found >= low && found <= high)) return false;
  *value = found;
  return true;
}

static bool is_whole_constant(const Scalar *scalar, double *value) {
  return is_constant_between(scalar, INT16_MIN, UINT16_MAX, value) && *value == floor(*value);
}

static Scalar *remember(Rewriter *rewriter, Scalar *node, Rounded rounded) {
  Arena *scratch = &rewriter->context->scratch;
  map_put(scratch, rewriter->state, node, COPY_ARRAY(scratch, Rounded, &rounded, 1));
  return node;
}

// convert(round_even(x / d) + z)
static Scalar *quantize(Rewriter *rewriter, Scalar *node) {
  Math m = {rewriter->context, TYPE_F32};
  Scalar *x = node->operands[0];
  double zero = 0, step = 1;
  if (x->opcode == SCALAR_ADD && is_whole_constant(x->operands[1], &zero)) x = x->operands[0];
  if (x->type != TYPE_F32 || x->opcode != SCALAR_ROUND_EVEN) return node;
  x = x->operands[0];
  if (x->opcode == SCALAR_DIVIDE && is_constant_between(x->operands[1], 0x1p-60, 0x1p60, &step)) x = x->operands[0];
  double low = (bits_to_double(node->type, bits_lowest(node->type)) - zero) * step,
         high = (bits_to_double(node->type, bits_highest(node->type)) - zero) * step;
  // NaN gives 0, which the next comparison sees to where that is the least value.
  if (type_is_signed(node->type)) x = choose(m, is_equal(m, x, x), x, number(m, -zero * step));
  x = at_most(m, choose(m, is_above(m, x, low), x, number(m, low)), high);
  if (step != 1) {
    Scalar *inverse = number(m, 1 / step), *estimate = multiply(m, x, inverse);
    x = multiply_add(m, multiply_add(m, estimate, number(m, -step), x), inverse, estimate);
  }
  Scalar *rounded = plus(m, x, ROUNDER), *bits = add(m, to_bits(m, rounded), integer(m, (int64_t)zero));
  return remember(rewriter, scalar_convert(m.context, node->type, bits), (Rounded){rounded, zero});
}

static Scalar *rewrite_rounding(Rewriter *rewriter, Scalar *node) {
  if (node->opcode == SCALAR_CONVERT && type_is_integer(node->type) && type_bits(node->type) <= MAX_QUANTIZED_BITS)
    return quantize(rewriter, node);
  const Rounded *known =
      node->type == TYPE_F32 && node->operands[0] ? map_get(rewriter->state, node->operands[0]) : NULL;
  double zero = 0;
  if (!known || (node->opcode != SCALAR_CONVERT &&
                 (node->opcode != SCALAR_SUBTRACT || !is_whole_constant(node->operands[1], &zero))))
    return node;
  Rounded shifted = {known->rounded, known->offset - zero};
  if (fabs(shifted.offset) > UINT16_MAX) return node;
  return remember(rewriter, plus((Math){rewriter->context, TYPE_F32}, shifted.rounded, shifted.offset - ROUNDER),
                  shifted);
}

static void rewrite_generic(Builder *builder, Op *op, const void *state) {
  (void)state;
  op_rewrite(op, &(Rewriter){.context = builder->context, .after = rewrite_rounding, .state = &(Map){0}});
}

static void round_cheaply(Context *context, Function *function, const Machine *machine) {
  (void)machine;
  visit_generics(context, function, rewrite_generic, NULL);
}

const Pass round_cheaply_pass = {"round-cheaply", LEVEL_GRAPH, round_cheaply};
