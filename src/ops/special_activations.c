// SiLU, GELU and an LSTM's gated tanh, of f32, recognised whole however their factors are grouped. Each takes about two
// thirds of the operations of its parts, and gives what they give for NaN and the infinities.
#include "ops/special.h"
#include "ops/special_expansions.h"
#include "ops/special_formats.h"

// The eighth root of the normal distribution's tail beyond a, up to where a half minus the tail rounds to a half.
static const Polynomial root_of_tail = POLYNOMIAL(0.91700405, -0.09145796, -0.031925697, -0.00067669497, 0.0015093461,
                                                  3.1365653e-05, -5.9295893e-05, 7.315572e-06, -2.8462196e-07);
static const double TAIL_LIMIT = 5.75;

// 1 + e^-y, which is infinite where y is below -88.4.
static Scalar *reciprocal_of_sigmoid(Math m, Scalar *y) {
  int bias = format_of(m)->bias;
  Scalar *limited = at_least(m, at_most(m, y, bias * M_LN2), -(bias + 1) * M_LN2);
  return expand_quick_exp(m, negate(m, limited), number(m, 1));
}

// x sigmoid(y)
static Scalar *expand_gate(Math m, Scalar *x, Scalar *y) { return divide(m, x, reciprocal_of_sigmoid(m, y)); }

// tanh(x) sigmoid(y) in one division. With d = e^(-2|x|) - 1, |tanh(x)| is -d / (d + 2).
static Scalar *expand_gated_tanh(Math m, Scalar *x, Scalar *y) {
  Scalar *d = expand_quick_expm1(m, times(m, at_most(m, magnitude(m, x), format_of(m)->fraction_bits * M_LN2), -2));
  return divide(m, with_sign_of(m, d, x), multiply(m, plus(m, d, 2), reciprocal_of_sigmoid(m, y)));
}

// x Phi(x) = x / 2 + |x| (1/2 - Phi(-|x|))
static Scalar *expand_gelu(Math m, Scalar *x) {
  Scalar *size = magnitude(m, x);
  Scalar *root = square(m, square(m, polynomial(m, &root_of_tail, at_most(m, size, TAIL_LIMIT))));
  return multiply_add(m, size, multiply_add(m, negate(m, root), root, number(m, 0.5)), times(m, x, 0.5));
}

Scalar *expand_weight(Context *context, Scalar *x) {
  Math m = {context, TYPE_F32};
  return expand_quick_exp(m, at_least(m, x, -format_of(m)->bias * M_LN2), NULL);
}

// value * factor
typedef struct {
  Scalar *value;
  double factor;
} Multiple;

static Multiple as_multiple(Scalar *scalar) {
  bool scales = scalar->opcode == SCALAR_MULTIPLY || scalar->opcode == SCALAR_DIVIDE;
  if (!scales || scalar->operands[1]->opcode != SCALAR_CONSTANT) return (Multiple){scalar, 1};
  double constant = bits_to_double(scalar->type, scalar->operands[1]->bits);
  return (Multiple){scalar->operands[0], scalar->opcode == SCALAR_DIVIDE ? 1 / constant : constant};
}

static Scalar *without_half(Scalar *scalar, int *halves) {
  Multiple multiple = as_multiple(scalar);
  *halves += multiple.factor == 0.5;
  return multiple.factor == 0.5 ? multiple.value : scalar;
}

// x sigmoid(x), x sigmoid(c x), or tanh(u) sigmoid(y)
static Scalar *match_gate(Rewriter *rewriter, Scalar *x, const Scalar *step) {
  if (step->opcode != SCALAR_SIGMOID) return NULL;
  Math m = {rewriter->context, TYPE_F32};
  Scalar *y = step->operands[0];
  if (x->opcode == SCALAR_TANH)
    return expand_gated_tanh(m, rewrite_scalar(rewriter, x->operands[0]), rewrite_scalar(rewriter, y));
  if (y != x && as_multiple(y).value != x) return NULL;
  return expand_gate(m, rewrite_scalar(rewriter, x), rewrite_scalar(rewriter, y));
}

// Half of x (1 + erf(x / sqrt(2))), or of x (1 + tanh(u)), which is x sigmoid(2 u).
static Scalar *match_gelu(Rewriter *rewriter, Scalar *x, const Scalar *step) {
  Math m = {rewriter->context, TYPE_F32};
  if (step->opcode != SCALAR_ADD || step->operands[1] != number(m, 1)) return NULL;
  const Scalar *curve = step->operands[0];
  if (curve->opcode != SCALAR_ERF && curve->opcode != SCALAR_TANH) return NULL;
  Multiple u = as_multiple(curve->operands[0]);
  if (curve->opcode == SCALAR_TANH)
    return expand_gate(m, rewrite_scalar(rewriter, x), times(m, rewrite_scalar(rewriter, u.value), 2 * u.factor));
  return u.value == x && fabs(u.factor - M_SQRT1_2) < 1e-7 ? expand_gelu(m, rewrite_scalar(rewriter, x)) : NULL;
}

Scalar *expand_activation(Rewriter *rewriter, Scalar *node) {
  if (node->opcode != SCALAR_MULTIPLY || node->type != TYPE_F32) return NULL;
  int halves = 0;
  Scalar *product = without_half(node, &halves), *expansion = NULL;
  if (product->opcode != SCALAR_MULTIPLY) return NULL;
  Scalar *factors[] = {without_half(product->operands[0], &halves), without_half(product->operands[1], &halves)};
  for (int i = 0; i < 2 && !expansion; i++) {
    expansion = match_gate(rewriter, node->operands[i], node->operands[!i]);
    if (!expansion && halves == 1) expansion = match_gelu(rewriter, factors[i], factors[!i]);
  }
  return expansion;
}
