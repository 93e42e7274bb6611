// A function of a 16-bit float is computed in f32, to far more bits than are kept. This spends fewer: it uses the GPU's
// approximate instructions, to within a fiftieth of the last place of the result. Quotients keep their bits. Above
// all nothing here branches, as an exact division does, so the results of a thread can be computed side by side.
#include "ops/arithmetic.h"
#include "target/cuda/pipeline.h"
#include "transform/common/generic.h"

static Scalar *quotient(Math m, Scalar *x, Scalar *y) { return binary(m, SCALAR_QUICK_DIVIDE, x, y); }

// e^(scale x). It is a square, since the instruction gives no subnormal.
static Scalar *exponential(Math m, Scalar *x, double scale) {
  return square(m, unary(m, SCALAR_QUICK_EXP2, times(m, x, scale * M_LOG2E / 2)));
}

static Scalar *sigmoid(Math m, Scalar *x) {
  Scalar *e = exponential(m, magnitude(m, x), -1);
  return quotient(m, choose(m, is_below(m, x, 0), e, number(m, 1)), plus(m, e, 1));
}

// Where the difference would cancel, tanh(x) rounds to x.
static Scalar *hyperbolic_tangent(Math m, Scalar *x) {
  Scalar *e = unary(m, SCALAR_QUICK_EXP2, times(m, magnitude(m, x), -2 * M_LOG2E));
  return choose(m, is_below(m, magnitude(m, x), 0x1p-6), x,
                with_sign_of(m, quotient(m, one_minus(m, e), plus(m, e, 1)), x));
}

// A quotient of two bf16 never comes within 2 ULP of a tie without being one. Those of f16 do, and get a step of
// Newton's method.
static Scalar *division(Math m, ElementType type, Scalar *x, Scalar *y) {
  Scalar *rough = quotient(m, x, y);
  if (type == TYPE_BF16) return rough;
  Scalar *rest = multiply_add(m, negate(m, rough), y, x);
  return choose(m, is_above(m, magnitude(m, rest), 0), add(m, rough, quotient(m, rest, y)), rough);
}

static Scalar *quicken_node(Rewriter *rewriter, Scalar *node) {
  if (node->type != TYPE_F16 && node->type != TYPE_BF16) return node;
  Math m = {rewriter->context, TYPE_F32};
  Scalar *const *operands = node->operands, *wide;
  switch (node->opcode) {
    case SCALAR_DIVIDE: wide = division(m, node->type, converted(m, operands[0]), converted(m, operands[1])); break;
    case SCALAR_EXP: wide = exponential(m, converted(m, operands[0]), 1); break;
    case SCALAR_SIGMOID: wide = sigmoid(m, converted(m, operands[0])); break;
    case SCALAR_TANH: wide = hyperbolic_tangent(m, converted(m, operands[0])); break;
    default: return node;
  }
  return scalar_convert(m.context, node->type, wide);
}

// The setup runs once, and stays exact.
static void quicken_halves(Context *context, Function *function, const Machine *machine) {
  (void)machine;
  function_rewrite(&(Function){.body = function->body}, &(Rewriter){.context = context, .after = quicken_node});
}

const Pass quicken_halves_pass = {"quicken-halves", LEVEL_VECTOR, quicken_halves};
