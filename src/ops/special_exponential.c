// The functions that are built on e^x = 2^n e^r, and erf, which saturates as they do. Arguments far beyond the range
// where a result is 0 give a factor of exactly 0 rather than an underflow, which some processors handle in microcode.
#include "ops/pair.h"
#include "ops/special_expansions.h"
#include "ops/special_formats.h"

// x * factor rounded to an integer n, and n + bias in the place of an exponent.
typedef struct {
  Scalar *value, *exponent_bits;
} Rounded;

// Adding a number whose last place is 1 rounds, and leaves the integer in the low bits.
static Rounded round_product(Math m, Scalar *x, double factor, int bias) {
  int fraction_bits = format_of(m)->fraction_bits;
  Scalar *shifter = number(m, ldexp(1.5, fraction_bits) + bias);
  Scalar *shifted = multiply_add(m, x, number(m, factor), shifter);
  return (Rounded){subtract(m, shifted, shifter),
                   binary(m, SCALAR_SHIFT_LEFT, to_bits(m, shifted), integer(m, fraction_bits))};
}

// e^(x + tail) = 2^n (1 + r * slope). `exponent_bits` holds n + bias, and r is `exact` + n * `low`, rounded.
typedef struct {
  Scalar *exponent_bits, *n, *exact, *low, *r, *slope;
} Exponential;

static Exponential split_exponential(Math m, Scalar *x, Scalar *tail, int bias) {
  const FloatFormat *format = format_of(m);
  Rounded n = round_product(m, x, M_LOG2E, bias);
  Scalar *exact = multiply_add(m, n.value, number(m, -format->ln2_high), x), *low = number(m, -format->ln2_low);
  Scalar *r = tail ? add(m, exact, multiply_add(m, n.value, low, tail)) : multiply_add(m, n.value, low, exact);
  return (Exponential){
      n.exponent_bits, n.value, exact, low, r, multiply_add(m, polynomial(m, &format->exp, r), r, number(m, 1))};
}

static Scalar *significand_of(Math m, Exponential e) { return multiply_add(m, e.r, e.slope, number(m, 1)); }

// 2^n is applied in two halves, since alone it could be neither subnormal nor just too large.
Scalar *expand_exp(Math m, Scalar *x, Scalar *tail) {
  int bias = format_of(m)->bias;
  x = at_least(m, at_most(m, x, (bias + 2) * M_LN2), -2 * bias * M_LN2);
  Exponential e = split_exponential(m, x, tail, 2 * bias);
  Scalar *half = round_product(m, x, M_LOG2E / 2, bias).exponent_bits;
  Scalar *scaled = multiply(m, significand_of(m, e), from_bits(m, half));
  return multiply(m, scaled, from_bits(m, subtract(m, e.exponent_bits, half)));
}

// Of f32, with one part of ln(2) and one term less.
static Exponential split_quickly(Math m, Scalar *x) {
  static const Polynomial slope = POLYNOMIAL(0.9999997, 0.4999915, 0.16667648, 0.04189784, 0.008289715);
  Rounded n = round_product(m, x, M_LOG2E, format_of(m)->bias);
  Scalar *r = multiply_add(m, n.value, number(m, -M_LN2), x);
  return (Exponential){.exponent_bits = n.exponent_bits, .r = r, .slope = polynomial(m, &slope, r)};
}

Scalar *expand_quick_exp(Math m, Scalar *x, Scalar *addend) {
  Exponential e = split_quickly(m, x);
  Scalar *significand = significand_of(m, e), *scale = from_bits(m, e.exponent_bits);
  return addend ? multiply_add(m, significand, scale, addend) : multiply(m, significand, scale);
}

Scalar *expand_quick_expm1(Math m, Scalar *x) {
  Exponential e = split_quickly(m, x);
  Scalar *scale = from_bits(m, e.exponent_bits);
  return multiply_add(m, multiply(m, scale, e.r), e.slope, plus(m, scale, -1));
}

// (2^n - 1) + 2^n r + 2^n (e^r - 1 - r), all halved, since 2^n could be just too large.
Scalar *expand_expm1(Math m, Scalar *x) {
  const FloatFormat *format = format_of(m);
  Scalar *limited = at_least(m, at_most(m, x, (format->bias + 1.25) * M_LN2), -2 * format->fraction_bits * M_LN2);
  Exponential e = split_exponential(m, limited, NULL, format->bias - 1);
  Scalar *scale = from_bits(m, e.exponent_bits);
  Scalar *rest = multiply_add(m, square(m, e.r), polynomial(m, &format->exp, e.r), multiply(m, e.n, e.low));
  Pair sum = pair_add(m, pair_add_unordered(m, pair_of(scale), pair_of(number(m, -0.5))),
                      pair_of(multiply(m, scale, e.exact)));
  Scalar *half = add(m, sum.high, multiply_add(m, scale, rest, sum.low));
  return choose(m, is_below(m, magnitude(m, x), ldexp(0.25, -format->fraction_bits)), x, add(m, half, half));
}

// 1 / (1 + e^-x). Both parts are scaled down, so that e^-x only overflows where the result is 0.
Scalar *expand_sigmoid(Math m, Scalar *x) {
  int headroom = format_of(m)->fraction_bits + 3, bias = format_of(m)->bias;
  Scalar *limited = at_least(m, at_most(m, x, (bias - headroom) * M_LN2), -(bias + headroom + 1) * M_LN2);
  Exponential e = split_exponential(m, negate(m, limited), NULL, bias - headroom);
  Scalar *one = number(m, ldexp(1, -headroom));
  return divide(m, one, multiply_add(m, significand_of(m, e), from_bits(m, e.exponent_bits), one));
}

// With e = e^(-2|x|) and d = e - 1, computed without cancellation, |tanh(x)| is -d / (d + 2) or 1 - 2e / (d + 2).
// The one with the smaller quotient has the smaller error.
Scalar *expand_tanh(Math m, Scalar *x) {
  Scalar *limited = at_most(m, magnitude(m, x), format_of(m)->fraction_bits * M_LN2);
  Exponential e = split_exponential(m, times(m, limited, -2), NULL, format_of(m)->bias);
  Scalar *scale = from_bits(m, e.exponent_bits), *step = multiply(m, scale, e.r),
         *is_small = is_below(m, limited, 0.55);
  Scalar *d = multiply_add(m, step, e.slope, plus(m, scale, -1)), *whole = multiply_add(m, step, e.slope, scale);
  Scalar *quotient = divide(m, choose(m, is_small, d, add(m, whole, whole)), plus(m, d, 2));
  return with_sign_of(m, choose(m, is_small, quotient, one_minus(m, quotient)), x);
}

// The eighth root of erfc is tame enough for one short polynomial over the whole range, so there is no division and no
// exponential. v = k (1 - erfc^(1/k)) is squared up from k = 8 to k = 1 in a form that keeps small results accurate.
Scalar *expand_erf(Math m, Scalar *x) {
  Scalar *a = at_most(m, magnitude(m, x), format_of(m)->erf_limit);
  Scalar *v = multiply_add(m, a, polynomial(m, &format_of(m)->erf, a), a);
  for (int k = 8; k > 1; k /= 2) v = multiply_add(m, times(m, v, -0.5 / k), v, v);
  return with_sign_of(m, v, x);
}
