#include "ir/evaluate.h"

#include <math.h>

static Bits convert(ElementType to, ElementType from, Bits bits) {
  if (type_is_float(from)) return bits_from_double(to, bits_to_double(from, bits));
  return type_is_signed(from) ? bits_from_integer(to, bits_to_integer(from, bits)) : bits_from_unsigned(to, bits);
}

// f64 has more than twice the precision of the narrower types, so rounding its basic operations again is exact.
static double evaluate_float(ScalarOpcode opcode, ElementType type, double a, double b, double c) {
  switch (opcode) {
    case SCALAR_NEGATE: return -a;
    case SCALAR_ABS: return fabs(a);
    case SCALAR_SQRT: return sqrt(a);
    case SCALAR_FLOOR: return floor(a);
    case SCALAR_CEIL: return ceil(a);
    case SCALAR_ROUND_EVEN: return nearbyint(a);
    case SCALAR_ADD: return a + b;
    case SCALAR_SUBTRACT: return a - b;
    case SCALAR_MULTIPLY: return a * b;
    case SCALAR_QUICK_DIVIDE:
    case SCALAR_DIVIDE: return a / b;
    case SCALAR_REMAINDER: return fmod(a, b);
    case SCALAR_MIN: return isnan(a) || a < b ? a : b;
    case SCALAR_MAX: return isnan(a) || a > b ? a : b;
    case SCALAR_EQUAL: return a == b;
    case SCALAR_LESS: return a < b;
    case SCALAR_LESS_EQUAL: return a <= b;
    case SCALAR_FMA: return type == TYPE_F64 ? fma(a, b, c) : fmaf((float)a, (float)b, (float)c);
    case SCALAR_QUICK_EXP2: return exp2(a);
    case SCALAR_EXP: return exp(a);
    case SCALAR_LOG: return log(a);
    case SCALAR_TANH: return tanh(a);
    case SCALAR_SIGMOID: return a < 0 ? exp(a) / (1 + exp(a)) : 1 / (1 + exp(-a));
    case SCALAR_ERF: return erf(a);
    case SCALAR_EXPM1: return expm1(a);
    case SCALAR_LOG1P: return log1p(a);
    case SCALAR_CBRT: return cbrt(a);
    case SCALAR_SIN: return sin(a);
    case SCALAR_COS: return cos(a);
    case SCALAR_TAN: return tan(a);
    case SCALAR_ATAN2: return atan2(a, b);
    case SCALAR_POWER: return pow(a, b);
    default: __builtin_unreachable();
  }
}

static uint64_t divide(bool is_signed, uint64_t a, uint64_t b) {
  if (b == 0) return UINT64_MAX;
  if (!is_signed) return a / b;
  return b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
}

// Field number `which` of `width` bits, counting from the low end.
static uint64_t field(uint64_t value, int width, int which, bool is_signed) {
  if (!width) return 0;
  value <<= 64 - width * (which + 1);
  return is_signed ? (uint64_t)((int64_t)value >> (64 - width)) : value >> (64 - width);
}

static uint64_t sum_field_products(uint64_t a, uint64_t b, int width, int count, bool a_is_signed) {
  uint64_t sum = 0;
  for (int i = 0; i < count; i++) sum += field(a, width, i, a_is_signed) * field(b, width, i, true);
  return sum;
}

// Operands are extended to 64 bits by their sign.
static uint64_t evaluate_integer(ScalarOpcode opcode, ElementType type, uint64_t a, uint64_t b, uint64_t c) {
  bool is_signed = type_is_signed(type), less = is_signed ? (int64_t)a < (int64_t)b : a < b;
  int width = type_bits(type);
  bool is_negative = is_signed && (int64_t)a < 0, shifts_out = b >= (uint64_t)width;
  switch (opcode) {
    case SCALAR_NEGATE: return -a;
    case SCALAR_ABS: return is_negative ? -a : a;
    case SCALAR_NOT: return type == TYPE_BOOL ? !a : ~a;
    case SCALAR_COUNT_ONES: return (uint64_t)__builtin_popcountll(a << (64 - width));
    case SCALAR_LEADING_ZEROS: return (uint64_t)(a ? __builtin_clzll(a << (64 - width)) : width);
    case SCALAR_ADD: return a + b;
    case SCALAR_SUBTRACT: return a - b;
    case SCALAR_MULTIPLY: return a * b;
    case SCALAR_DIVIDE: return divide(is_signed, a, b);
    case SCALAR_REMAINDER: return a - b * divide(is_signed, a, b);
    case SCALAR_MIN: return less ? a : b;
    case SCALAR_MAX: return less ? b : a;
    case SCALAR_AND: return a & b;
    case SCALAR_OR: return a | b;
    case SCALAR_XOR: return a ^ b;
    case SCALAR_SHIFT_LEFT: return shifts_out ? 0 : a << b;
    case SCALAR_SHIFT_RIGHT: return is_negative ? ~(shifts_out ? 0 : ~a >> b) : (shifts_out ? 0 : a >> b);
    case SCALAR_EQUAL: return a == b;
    case SCALAR_LESS: return less;
    case SCALAR_LESS_EQUAL: return less || a == b;
    case SCALAR_FMA: return a * b + c;
    case SCALAR_FMA_PAIRS: return sum_field_products(a, b, width / 2, 2, true) + c;
    case SCALAR_FMA_QUADS: return sum_field_products(a, b, width / 4, 4, false) + c;
    case SCALAR_FMA_SIGNED: return sum_field_products(a, b, width / 4, 4, true) + c;
    case SCALAR_WIDEN_BYTES:
      return field(field(a, width / 4, 0, true), width / 2, 0, false) | field(a, width / 4, 1, true) << width / 2;
    default: __builtin_unreachable();
  }
}

static Bits add_bf16_products(Bits a, Bits b, Bits c) {
  float sum = (float)bits_to_double(TYPE_F32, c);
  for (int half = 2; half-- > 0;) {
    sum = fmaf((float)bits_to_double(TYPE_BF16, field(a, 16, half, false)),
               (float)bits_to_double(TYPE_BF16, field(b, 16, half, false)), sum);
  }
  return bits_from_double(TYPE_F32, sum);
}

static Bits multiply_add_halves(const Bits *operands) {
  Bits word = 0;
  for (int half = 0; half < 2; half++) {
    Bits parts[3];
    for (int i = 0; i < 3; i++) parts[i] = field(operands[i], 32, half, false);
    word |= bits_from_double(TYPE_F32,
                             fmaf((float)bits_to_double(TYPE_F32, parts[0]), (float)bits_to_double(TYPE_F32, parts[1]),
                                  (float)bits_to_double(TYPE_F32, parts[2])))
            << 32 * half;
  }
  return word;
}

Bits scalar_evaluate(ScalarOpcode opcode, ElementType type, ElementType operand_type, const Bits *operands) {
  if (opcode == SCALAR_CONVERT) return convert(type, operand_type, operands[0]);
  if (opcode == SCALAR_BITCAST) return operands[0] & type_mask(type);
  if (opcode == SCALAR_SELECT) return operands[operands[0] ? 1 : 2];
  if (opcode == SCALAR_FMA_BF16) return add_bf16_products(operands[0], operands[1], operands[2]);
  if (opcode == SCALAR_FMA_HALVES) return multiply_add_halves(operands);
  int count = scalar_info[opcode].operand_count;
  if (type_is_float(operand_type)) {
    double values[3] = {0};
    for (int i = 0; i < count; i++) values[i] = bits_to_double(operand_type, operands[i]);
    return bits_from_double(type, evaluate_float(opcode, operand_type, values[0], values[1], values[2]));
  }
  uint64_t values[3] = {0};
  for (int i = 0; i < count; i++) values[i] = (uint64_t)bits_to_integer(operand_type, operands[i]);
  return bits_from_integer(type, (int64_t)evaluate_integer(opcode, operand_type, values[0], values[1], values[2]));
}
