// Short names for the scalar constructors, so that numerical code reads as its mathematics. The names are plain words,
// so only the files that hold such code include this.
#pragma once

#include <math.h>

#include "ir/scalar.h"

// Where a formula is built, and the type of its numbers.
typedef struct {
  Context *context;
  ElementType type;
} Math;

static inline Scalar *number(Math m, double value) { return scalar_number(m.context, m.type, value); }
static inline Scalar *converted(Math m, Scalar *x) { return scalar_convert(m.context, m.type, x); }
static inline Scalar *size_of(Math m, Expr *expr) { return converted(m, scalar_index(m.context, expr)); }
static inline Scalar *unary(Math m, ScalarOpcode opcode, Scalar *x) { return scalar_unary(m.context, opcode, x); }
static inline Scalar *binary(Math m, ScalarOpcode opcode, Scalar *x, Scalar *y) {
  return scalar_binary(m.context, opcode, x, y);
}

static inline Scalar *negate(Math m, Scalar *x) { return unary(m, SCALAR_NEGATE, x); }
static inline Scalar *magnitude(Math m, Scalar *x) { return unary(m, SCALAR_ABS, x); }
static inline Scalar *root(Math m, Scalar *x) { return unary(m, SCALAR_SQRT, x); }
static inline Scalar *add(Math m, Scalar *x, Scalar *y) { return binary(m, SCALAR_ADD, x, y); }
static inline Scalar *subtract(Math m, Scalar *x, Scalar *y) { return binary(m, SCALAR_SUBTRACT, x, y); }
static inline Scalar *multiply(Math m, Scalar *x, Scalar *y) { return binary(m, SCALAR_MULTIPLY, x, y); }
static inline Scalar *divide(Math m, Scalar *x, Scalar *y) { return binary(m, SCALAR_DIVIDE, x, y); }
static inline Scalar *multiply_add(Math m, Scalar *x, Scalar *y, Scalar *z) { return scalar_fma(m.context, x, y, z); }
static inline Scalar *square(Math m, Scalar *x) { return multiply(m, x, x); }
static inline Scalar *reciprocal(Math m, Scalar *x) { return divide(m, number(m, 1), x); }
static inline Scalar *plus(Math m, Scalar *x, double addend) { return add(m, x, number(m, addend)); }
static inline Scalar *times(Math m, Scalar *x, double factor) { return multiply(m, x, number(m, factor)); }
static inline Scalar *one_minus(Math m, Scalar *x) { return subtract(m, number(m, 1), x); }
static inline Scalar *at_most(Math m, Scalar *x, double limit) { return binary(m, SCALAR_MIN, x, number(m, limit)); }
static inline Scalar *at_least(Math m, Scalar *x, double limit) { return binary(m, SCALAR_MAX, x, number(m, limit)); }

static inline Scalar *is_less(Math m, Scalar *x, Scalar *y) { return binary(m, SCALAR_LESS, x, y); }
static inline Scalar *is_equal(Math m, Scalar *x, Scalar *y) { return binary(m, SCALAR_EQUAL, x, y); }
static inline Scalar *is_below(Math m, Scalar *x, double limit) { return is_less(m, x, number(m, limit)); }
static inline Scalar *is_above(Math m, Scalar *x, double limit) { return is_less(m, number(m, limit), x); }
static inline Scalar *equals(Math m, Scalar *x, double value) { return is_equal(m, x, number(m, value)); }
static inline Scalar *is_whole(Math m, Scalar *x) { return is_equal(m, unary(m, SCALAR_FLOOR, x), x); }
static inline Scalar *is_even(Math m, Scalar *x) { return is_whole(m, times(m, x, 0.5)); }
static inline Scalar *is_finite(Math m, Scalar *x) { return is_below(m, magnitude(m, x), INFINITY); }
static inline Scalar *is_infinite(Math m, Scalar *x) { return equals(m, magnitude(m, x), INFINITY); }
static inline Scalar *is_nan(Math m, Scalar *x) { return unary(m, SCALAR_NOT, is_equal(m, x, x)); }
static inline Scalar *both(Math m, Scalar *x, Scalar *y) { return binary(m, SCALAR_AND, x, y); }
static inline Scalar *either(Math m, Scalar *x, Scalar *y) { return binary(m, SCALAR_OR, x, y); }
static inline Scalar *choose(Math m, Scalar *test, Scalar *x, Scalar *y) {
  return scalar_select(m.context, test, x, y);
}
// `value` where `test` holds.
static inline Scalar *except(Math m, Scalar *test, double value, Scalar *otherwise) {
  return choose(m, test, number(m, value), otherwise);
}

// The rest is for f32 and f64.
static inline Math bits_math(Math m) { return (Math){m.context, m.type == TYPE_F64 ? TYPE_I64 : TYPE_I32}; }
static inline Scalar *integer(Math m, int64_t value) { return scalar_integer(m.context, bits_math(m).type, value); }
static inline Scalar *to_bits(Math m, Scalar *x) { return scalar_bitcast(m.context, bits_math(m).type, x); }
static inline Scalar *from_bits(Math m, Scalar *x) { return scalar_bitcast(m.context, m.type, x); }
static inline Scalar *has_sign_bit(Math m, Scalar *x) { return is_less(m, to_bits(m, x), integer(m, 0)); }

static inline Scalar *with_sign_of(Math m, Scalar *x, Scalar *signed_value) {
  Scalar *sign = both(m, to_bits(m, signed_value), to_bits(m, number(m, -0.0)));
  return from_bits(m, either(m, to_bits(m, magnitude(m, x)), sign));
}
