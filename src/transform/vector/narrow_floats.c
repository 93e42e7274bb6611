// bf16 is the upper half of an f32. The floats of one byte share one decoder and one encoder, which their rows in the
// type table drive. Wider values reach f32 by rounding to odd, so that the second rounding is as if it were the only
// one.
#include "transform/vector/narrow_floats.h"

#include <math.h>

enum { F32_FRACTION_BITS = 23, F32_BIAS = 127, F32_MAGNITUDE = 0x7FFFFFFF, F32_INFINITY = 0x7F800000 };

static Scalar *with_constant(Context *context, ScalarOpcode opcode, Scalar *left, Bits right) {
  return scalar_binary(context, opcode, left, scalar_bits(context, left->type, right & type_mask(left->type)));
}

static Scalar *select_bits(Context *context, Scalar *condition, Bits if_true, Scalar *if_false) {
  return scalar_select(context, condition, scalar_bits(context, if_false->type, if_true), if_false);
}

static Scalar *exceeds(Context *context, Scalar *bits, Bits limit) {
  return scalar_binary(context, SCALAR_LESS, scalar_bits(context, bits->type, limit), bits);
}

// bits / 2^count, to the nearest and ties to even.
static Scalar *shift_right_rounding(Context *context, Scalar *bits, int count) {
  Scalar *is_odd = with_constant(context, SCALAR_AND, with_constant(context, SCALAR_SHIFT_RIGHT, bits, count), 1);
  Scalar *half = with_constant(context, SCALAR_ADD, is_odd, ((Bits)1 << (count - 1)) - 1);
  return with_constant(context, SCALAR_SHIFT_RIGHT, scalar_binary(context, SCALAR_ADD, bits, half), count);
}

// What turns the magnitude of a normal value into that of an f32 whose fraction has been cut to as many bits.
static Bits rebias(FloatEncoding encoding) { return (Bits)(F32_BIAS - encoding.bias) << encoding.fraction_bits; }

static double least_value(ElementType type) {
  return ldexp(1, float_landmarks(type).least_exponent - type_info[type].encoding.fraction_bits);
}

static Scalar *decode_finite(Context *context, ElementType type, Scalar *magnitude) {
  FloatEncoding encoding = type_info[type].encoding;
  Scalar *normal =
      with_constant(context, SCALAR_SHIFT_LEFT, with_constant(context, SCALAR_ADD, magnitude, rebias(encoding)),
                    F32_FRACTION_BITS - encoding.fraction_bits);
  Scalar *small = scalar_number(context, TYPE_F32, least_value(type));
  if (encoding.style != FLOAT_POWER_OF_TWO)
    small = scalar_binary(context, SCALAR_MULTIPLY, scalar_convert(context, TYPE_F32, magnitude), small);
  Scalar *is_small = with_constant(context, SCALAR_LESS, magnitude, (Bits)1 << encoding.fraction_bits);
  return scalar_select(context, is_small, scalar_bitcast(context, TYPE_I32, small), normal);
}

static Scalar *decode_byte(Context *context, Scalar *value) {
  FloatStyle style = type_info[value->type].encoding.style;
  FloatLandmarks landmarks = float_landmarks(value->type);
  Scalar *bits = scalar_convert(context, TYPE_I32, scalar_bitcast(context, TYPE_U8, value));
  Scalar *magnitude = with_constant(context, SCALAR_AND, bits, ~landmarks.sign);
  Scalar *result = decode_finite(context, value->type, magnitude);
  if (style != FLOAT_FINITE) {
    Scalar *is_nan = style == FLOAT_NAN_AS_MINUS_ZERO ? with_constant(context, SCALAR_EQUAL, bits, landmarks.nan)
                                                      : exceeds(context, magnitude, landmarks.largest);
    result = select_bits(context, is_nan, float_landmarks(TYPE_F32).nan, result);
  }
  if (style == FLOAT_IEEE)
    result =
        select_bits(context, with_constant(context, SCALAR_EQUAL, magnitude, landmarks.overflow), F32_INFINITY, result);
  // The one NaN of a type without -0 counts as positive.
  Scalar *is_negative =
      exceeds(context, bits, landmarks.sign ? landmarks.sign - (style != FLOAT_NAN_AS_MINUS_ZERO) : UINT8_MAX);
  result = scalar_bitcast(context, TYPE_F32, result);
  return scalar_select(context, is_negative, scalar_unary(context, SCALAR_NEGATE, result), result);
}

Scalar *narrow_float_decode(Context *context, Scalar *value) {
  if (type_is_float(value->type) && type_bytes(value->type) == 1) return decode_byte(context, value);
  if (value->type != TYPE_BF16) return scalar_convert(context, type_computed_in(value->type), value);
  Scalar *bits = scalar_convert(context, TYPE_U32, scalar_bitcast(context, TYPE_U16, value));
  return scalar_bitcast(context, TYPE_F32, with_constant(context, SCALAR_SHIFT_LEFT, bits, 16));
}

// `magnitude` is the bits of an f32 without its sign. The result exceeds the largest value's bits on overflow.
static Scalar *round_magnitude(Context *context, ElementType type, Scalar *magnitude) {
  FloatEncoding encoding = type_info[type].encoding;
  int dropped = F32_FRACTION_BITS - encoding.fraction_bits;
  if (encoding.style == FLOAT_POWER_OF_TWO) {  // Every significand is 1, which is odd, so ties round up.
    Scalar *raised = with_constant(context, SCALAR_ADD, magnitude, (Bits)1 << (dropped - 1));
    Scalar *is_least =
        with_constant(context, SCALAR_LESS, magnitude, bits_from_double(TYPE_F32, 1.5 * least_value(type)));
    return select_bits(context, is_least, 0, with_constant(context, SCALAR_SHIFT_RIGHT, raised, dropped));
  }
  Scalar *normal =
      with_constant(context, SCALAR_SUBTRACT, shift_right_rounding(context, magnitude, dropped), rebias(encoding));
  // Adding a number whose last place is the least value has the machine round a subnormal.
  Bits anchor = bits_from_double(TYPE_F32, ldexp(least_value(type), F32_FRACTION_BITS));
  Scalar *sum = with_constant(context, SCALAR_ADD, scalar_bitcast(context, TYPE_F32, magnitude), anchor);
  Scalar *subnormal = with_constant(context, SCALAR_SUBTRACT, scalar_bitcast(context, TYPE_U32, sum), anchor);
  Bits least_normal = bits_from_double(TYPE_F32, ldexp(1, float_landmarks(type).least_exponent));
  return scalar_select(context, with_constant(context, SCALAR_LESS, magnitude, least_normal), subnormal, normal);
}

static Scalar *encode_byte(Context *context, ElementType type, Scalar *value) {
  FloatLandmarks landmarks = float_landmarks(type);
  Scalar *bits = scalar_bitcast(context, TYPE_U32, value),
         *magnitude = with_constant(context, SCALAR_AND, bits, F32_MAGNITUDE);
  Scalar *result = with_constant(context, SCALAR_MIN, round_magnitude(context, type, magnitude), landmarks.overflow);
  result = select_bits(context, exceeds(context, magnitude, F32_INFINITY), landmarks.nan, result);
  // Without a sign bit a negative number becomes NaN, whose bits are all set, but -0 is as good as 0.
  Scalar *is_negative = exceeds(context, bits, (Bits)F32_MAGNITUDE + !landmarks.sign);
  if (type_info[type].encoding.style == FLOAT_NAN_AS_MINUS_ZERO)
    is_negative = scalar_binary(context, SCALAR_AND, is_negative, exceeds(context, result, 0));
  Scalar *negative = with_constant(context, SCALAR_OR, result, landmarks.sign ? landmarks.sign : landmarks.nan);
  return scalar_bitcast(context, type,
                        scalar_convert(context, TYPE_U8, scalar_select(context, is_negative, negative, result)));
}

static Scalar *encode_bf16(Context *context, Scalar *value) {
  Scalar *bits = scalar_bitcast(context, TYPE_U32, value);
  Scalar *nan = with_constant(context, SCALAR_OR, with_constant(context, SCALAR_SHIFT_RIGHT, bits, 16), 0x40);
  Scalar *is_number = scalar_binary(context, SCALAR_EQUAL, value, value);
  Scalar *result = scalar_select(context, is_number, shift_right_rounding(context, bits, 16), nan);
  return scalar_bitcast(context, TYPE_BF16, scalar_convert(context, TYPE_U16, result));
}

// Truncates an f64 to an f32, and sets the last bit if that lost anything.
static Scalar *round_float_to_odd(Context *context, Scalar *value) {
  Scalar *nearest = scalar_convert(context, TYPE_F32, value), *bits = scalar_bitcast(context, TYPE_U32, nearest);
  Scalar *exact = scalar_unary(context, SCALAR_ABS, value),
         *rounded = scalar_unary(context, SCALAR_ABS, scalar_convert(context, TYPE_F64, nearest));
  Scalar *grew = scalar_binary(context, SCALAR_LESS, exact, rounded);
  Scalar *moved = scalar_binary(context, SCALAR_OR, grew, scalar_binary(context, SCALAR_LESS, rounded, exact));
  Scalar *truncated = scalar_binary(context, SCALAR_SUBTRACT, bits, scalar_convert(context, TYPE_U32, grew));
  return scalar_bitcast(context, TYPE_F32,
                        scalar_binary(context, SCALAR_OR, truncated, scalar_convert(context, TYPE_U32, moved)));
}

// Likewise from an integer of 64 bits to an f64.
static Scalar *round_integer_to_odd(Context *context, Scalar *value) {
  const Bits lost = 0x7FF;
  Scalar *carry = with_constant(context, SCALAR_ADD, with_constant(context, SCALAR_AND, value, lost), lost);
  Scalar *odd = with_constant(context, SCALAR_AND, scalar_binary(context, SCALAR_OR, value, carry), ~lost);
  Scalar *nearest = scalar_convert(context, TYPE_F64, value);
  Scalar *is_exact = with_constant(context, SCALAR_LESS, scalar_unary(context, SCALAR_ABS, nearest),
                                   bits_from_double(TYPE_F64, 0x1p53));
  return scalar_select(context, is_exact, nearest, scalar_convert(context, TYPE_F64, odd));
}

Scalar *narrow_float_encode(Context *context, ElementType type, Scalar *value) {
  if (type_is_integer(value->type) && type_bits(value->type) == 64) value = round_integer_to_odd(context, value);
  bool fits_f32 = value->type == TYPE_F32 || type_bytes(value->type) < 4;
  value = fits_f32 ? scalar_convert(context, TYPE_F32, value)
                   : round_float_to_odd(context, scalar_convert(context, TYPE_F64, value));
  if (type == TYPE_F16) return scalar_convert(context, type, value);
  return type == TYPE_BF16 ? encode_bf16(context, value) : encode_byte(context, type, value);
}
