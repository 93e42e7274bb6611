// Floating-point arithmetic. Every format and rounding mode goes through doubles, which are wide enough for the second
// rounding to do no harm; plain f32, being most of the work, has functions of its own. Approximate instructions are
// rounded correctly, so they agree with a GPU's only within the error that the manual allows.
#include <math.h>

#include "runtime/emulator/opcodes.h"
#include "runtime/emulator/reals.h"

static ALWAYS_INLINE double lesser(double a, double b, bool keeps_nan) {
  double ordered = a == b ? f64_of_bits(bits_of_f64(a) | bits_of_f64(b)) : a < b ? a : b;
  return isnan(a) ? (keeps_nan ? a : b) : isnan(b) ? (keeps_nan ? b : a) : ordered;
}

// The product of narrow floats is exact in a double, and Knuth's two-sum gives the error of the addition.
static ALWAYS_INLINE double narrow_fma(double a, double b, double c) {
  double product = a * b, sum = product + c, part = sum - product;
  return rounded_to_odd(sum, (product - (sum - part)) + (c - part));
}

#define FOR_EACH_FORMULA(X)              \
  X(SUM, a + b)                          \
  X(DIFFERENCE, a - b)                   \
  X(PRODUCT, (a * b))                    \
  X(FUSED, fma(a, b, c))                 \
  X(NARROW_FUSED, narrow_fma(a, b, c))   \
  X(QUOTIENT, a / b)                     \
  X(RECIPROCAL, 1 / a)                   \
  X(ROOT, sqrt(a))                       \
  X(RECIPROCAL_ROOT, 1 / sqrt(a))        \
  X(POWER_OF_TWO, exp2(a))               \
  X(LOGARITHM, log2(a))                  \
  X(SINE, sin(a))                        \
  X(COSINE, cos(a))                      \
  X(HYPERBOLIC_TANGENT, tanh(a))         \
  X(LESSER, lesser(a, b, keeps_nan))     \
  X(GREATER, -lesser(-a, -b, keeps_nan)) \
  X(NEGATION, -a)                        \
  X(MAGNITUDE, fabs(a))

#define AS_ENUMERATOR(name, formula) name,
typedef enum { FOR_EACH_FORMULA(AS_ENUMERATOR) } Formula;

#define AS_CASE(name, formula)                                                                                        \
  case name:                                                                                                          \
    FOR_ALL_LANES (lane) {                                                                                            \
      __attribute__((unused)) double a = values[0].lanes[lane], b = values[1].lanes[lane], c = values[2].lanes[lane]; \
      values[0].lanes[lane] = formula;                                                                                \
    }                                                                                                                 \
    break;

// The result replaces the first of the values.
VECTORIZED static void evaluate(Formula formula, bool keeps_nan, Reals *values) {
  switch (formula) { FOR_EACH_FORMULA(AS_CASE) }
}

static void unpack_sources(const Instruction *op, const Row *rows, int count, int part, Reals *values) {
  for (int i = 0; i < count; i++)
    reals_unpack(&rows[op->sources[i]], op->types[op->type_count - 1], part, op->flags, &values[i]);
}

static void calculate(const Instruction *op, const Row *rows, Row *results) {
  PtxType type = op->types[0];
  Formula formula = op->variant == FUSED && type.bits < 64 && !op->rounding ? NARROW_FUSED : op->variant;
  Reals values[3] = {0};
  Row result;
  for (int part = 0; part < type.count; part++) {
    unpack_sources(op, rows, op->source_count, part, values);
    if (op->rounding) reals_set_host_rounding(op->rounding);
    evaluate(formula, op->flags & FLAG_NAN, values);
    if (op->rounding) reals_set_host_rounding(TO_NEAREST_EVEN);
    reals_pack(values, type, part, op->rounding, op->flags, &result);
  }
  *results = result;
}

VECTORIZED static void compare_part(const Instruction *op, const Row *rows, int part, Row *outcomes) {
  Reals values[2];
  unpack_sources(op, rows, 2, part, values);
  uint64_t comparison = op->comparison;
  FOR_ALL_LANES (lane) {
    double a = values[0].lanes[lane], b = values[1].lanes[lane];
    uint64_t outcome = a < b ? WHEN_LESS : a == b ? WHEN_EQUAL : a > b ? WHEN_GREATER : WHEN_UNORDERED;
    outcomes->lanes[lane] = (outcome & comparison) != 0;
  }
}

// The second result is for the second element of a pair, and otherwise for the opposite of the comparison.
static void compare(const Instruction *op, const Row *rows, Row *results) {
  for (int i = 0; i < op->result_count; i++) {
    Row outcomes;
    bool is_opposite = i >= op->types[0].count;
    compare_part(op, rows, is_opposite ? 0 : i, &outcomes);
    if (op->join || is_opposite)
      FOR_ALL_LANES (lane)
        outcomes.lanes[lane] = joined(op, outcomes.lanes[lane] ^ is_opposite, rows[op->sources[2]].lanes[lane]);
    results[i] = outcomes;
  }
}

// `set` gives 1.0 in a float, and all ones in an integer.
static void compare_to_value(const Instruction *op, const Row *rows, Row *results) {
  PtxType type = op->types[0];
  int count = op->types[1].count, bits = type.bits * type.count / count;
  uint64_t truth =
      type.kind == PTX_FLOAT ? low_bits(type.exponent_bits - 1) << (bits - 1 - type.exponent_bits) : low_bits(bits);
  Row outcomes, result = {0};
  for (int part = 0; part < count; part++) {
    compare_part(op, rows, part, &outcomes);
    FOR_ALL_LANES (lane)
      result.lanes[lane] |= joined(op, outcomes.lanes[lane], rows[op->sources[2]].lanes[lane]) * truth << part * bits;
  }
  *results = result;
}

static const char *prepare_set(Instruction *op, const PtxKernel *kernel) {
  (void)kernel;
  return op->types[1].kind == PTX_FLOAT ? NULL : "only floats are compared in this way";
}

enum { IS_ZERO = 1, IS_SUBNORMAL = 2, IS_NORMAL = 4, IS_INFINITE = 8, IS_NAN = 16 };

static int class_of(PtxType type, uint64_t bits) {
  uint64_t magnitude = bits & (sign_bit(type) - 1), smallest_normal = sign_bit(type) >> type.exponent_bits;
  uint64_t infinity = sign_bit(type) - smallest_normal;
  if (magnitude >= infinity) return magnitude == infinity ? IS_INFINITE : IS_NAN;
  return magnitude >= smallest_normal ? IS_NORMAL : magnitude ? IS_SUBNORMAL : IS_ZERO;
}

static ALWAYS_INLINE uint64_t sign_bits(PtxType type) {
  return sign_bit(type) | sign_bit(type) << (type.count - 1) * type.bits;
}

LANEWISE(add_f32, canonical(f32_of_bits(a) + f32_of_bits(b)))
LANEWISE(subtract_f32, canonical(f32_of_bits(a) - f32_of_bits(b)))
LANEWISE(multiply_f32, canonical(f32_of_bits(a) * f32_of_bits(b)))
LANEWISE(fuse_f32, canonical(fmaf(f32_of_bits(a), f32_of_bits(b), f32_of_bits(c))))
LANEWISE(flip_sign, a ^ sign_bits(type))
LANEWISE(clear_sign, a & ~sign_bits(type))
LANEWISE(copy_sign, (a & sign_bit(type)) | (b & ~sign_bit(type)))
LANEWISE(test_class, (class_of(type, a) & op.variant) != 0)

#define ARITHMETIC FLOAT_TYPES ROUNDINGS "ftz sat"
#define APPROXIMATE " approx ftz f32 "
#define COMPARISONS " eq ne lt le gt ge equ neu ltu leu gtu geu num nan and or xor ftz "

const PtxOpcode float_opcodes[] = {
    {"add", "rn f32", 1, "dss", .compute = add_f32},
    {"sub", "rn f32", 1, "dss", .compute = subtract_f32},
    {"mul", "rn f32", 1, "dss", .compute = multiply_f32},
    {"fma", "rn f32", 1, "dsss", .compute = fuse_f32},
    {"neg", FLOAT_TYPES, 1, "ds", .compute = flip_sign},
    {"abs", FLOAT_TYPES, 1, "ds", .compute = clear_sign},
    {"copysign", "f32 f64", 1, "dss", .compute = copy_sign},
    {"add", ARITHMETIC, 1, "dss", calculate, .variant = SUM},
    {"sub", ARITHMETIC, 1, "dss", calculate, .variant = DIFFERENCE},
    {"mul", ARITHMETIC, 1, "dss", calculate, .variant = PRODUCT},
    {"fma", ARITHMETIC " relu", 1, "dsss", calculate, .variant = FUSED},
    {"mad", ROUNDINGS "ftz sat f32 f64", 1, "dsss", calculate, .variant = FUSED},
    {"div", APPROXIMATE ROUNDINGS "full f64", 1, "dss", calculate, .variant = QUOTIENT},
    {"rcp", APPROXIMATE ROUNDINGS "f64", 1, "ds", calculate, .variant = RECIPROCAL},
    {"sqrt", APPROXIMATE ROUNDINGS "f64", 1, "ds", calculate, .variant = ROOT},
    {"rsqrt", APPROXIMATE "f64", 1, "ds", calculate, .variant = RECIPROCAL_ROOT},
    {"ex2", APPROXIMATE "f16 f16x2 bf16 bf16x2", 1, "ds", calculate, .variant = POWER_OF_TWO},
    {"tanh", APPROXIMATE "f16 f16x2 bf16 bf16x2", 1, "ds", calculate, .variant = HYPERBOLIC_TANGENT},
    {"lg2", APPROXIMATE, 1, "ds", calculate, .variant = LOGARITHM},
    {"sin", APPROXIMATE, 1, "ds", calculate, .variant = SINE},
    {"cos", APPROXIMATE, 1, "ds", calculate, .variant = COSINE},
    {"min", FLOAT_TYPES "ftz NaN", 1, "dss", calculate, .variant = LESSER},
    {"max", FLOAT_TYPES "ftz NaN", 1, "dss", calculate, .variant = GREATER},
    {"neg.ftz", FLOAT_TYPES, 1, "ds", calculate, .variant = NEGATION},
    {"abs.ftz", FLOAT_TYPES, 1, "ds", calculate, .variant = MAGNITUDE},
    {"setp", FLOAT_TYPES COMPARISONS, 1, "qss?p", .compute = compare},
    {"set", FLOAT_TYPES COMPARISONS "u16 s16 u32 s32", 2, "dss?p", compare_to_value, .prepare = prepare_set},
    {"testp.finite", "f32 f64", 1, "ds", test_class, .variant = IS_ZERO | IS_SUBNORMAL | IS_NORMAL},
    {"testp.infinite", "f32 f64", 1, "ds", test_class, .variant = IS_INFINITE},
    {"testp.number", "f32 f64", 1, "ds", test_class, .variant = IS_NAN - 1},
    {"testp.notanumber", "f32 f64", 1, "ds", test_class, .variant = IS_NAN},
    {"testp.normal", "f32 f64", 1, "ds", test_class, .variant = IS_ZERO | IS_NORMAL},
    {"testp.subnormal", "f32 f64", 1, "ds", test_class, .variant = IS_SUBNORMAL},
    {0},
};
