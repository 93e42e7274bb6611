// Operations that look at how numbers are encoded. They take every width, and floats of every style.
#pragma once

#include "ir/builder.h"

// The integer type of this kind and width, or TYPE_COUNT.
ElementType integer_type_of(TypeKind kind, int bits);
// A number that is ordered as x is, floats by IEEE 754's total order: -NaN < -inf < -0 < +0 < +inf < +NaN.
Scalar *total_order_key(Context *context, Scalar *x);
// SCALAR_MIN or SCALAR_MAX of floats, with -0 less than +0.
Scalar *float_extremum(Context *context, ScalarOpcode opcode, Scalar *x, Scalar *y);
// The neighbour of x in the direction of `target`, as in C.
Scalar *float_next_after(Context *context, Scalar *x, Scalar *target);
// x rounded to an IEEE format without subnormals, which has at least one exponent bit. With no fraction bits that
// format has no NaN, and gives infinity.
Scalar *float_reduce_precision(Context *context, Scalar *x, int exponent_bits, int fraction_bits);
// Any integer as an i64. An unsigned one that is too large is past every extent, and must not turn negative.
Scalar *integer_as_position(Context *context, Scalar *x);
// The upper half of the full product of two integers.
Scalar *integer_multiply_high(Context *context, Scalar *x, Scalar *y);

// The same bits as elements of `type`. The narrower type has one more dimension, the last, with the low bits first.
Value *tensor_bitcast(Builder *builder, Value *value, ElementType type);
// result[..., i] = bytes[..., i / n] >> (i mod n) * bits, where n elements of `type` fill a u8. `shape` may leave out
// the end of each row.
Value *tensor_unpack(Builder *builder, Value *bytes, ElementType type, const Shape *shape);
// What `value` was unpacked from in that way, or NULL.
Value *tensor_packed_bytes(Context *context, const Value *value);
