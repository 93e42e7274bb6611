// Operators whose every result follows from one element of each operand. A variant is a ScalarOpcode.
#include "import/tosa/fixed_point.h"
#include "import/tosa/operands.h"
#include "import/tosa/tables.h"
#include "ops/arithmetic.h"
#include "ops/formula.h"

// The leading operands of an op, which have one type.
typedef struct {
  Shape shape;
  Scalar *x, *y;
} Elements;

static bool read_elements(Operation *op, int count, unsigned kinds, Elements *elements) {
  Scalar *read[2] = {0};
  if (!tosa_check_kind(op, "operand 0", op->inputs[0]->type, kinds) || !tosa_check_alike(op, 0, count) ||
      !tosa_broadcast(op, count, &elements->shape, read)) {
    return false;
  }
  elements->x = read[0];
  elements->y = read[count - 1];
  return true;
}

static bool give_elements(Operation *op, const Elements *elements, Scalar *result) {
  return operation_give(op, build_map(op->builder, &elements->shape, result));
}

static bool import_scalar_op_on(Operation *op, unsigned kinds) {
  Elements in;
  if (!read_elements(op, op->operand_count, kinds, &in)) return false;
  return give_elements(op, &in,
                       op->operand_count == 1 ? scalar_unary(op->context, op->variant, in.x)
                                              : scalar_binary(op->context, op->variant, in.x, in.y));
}

static bool import_scalar_op(Operation *op) { return import_scalar_op_on(op, scalar_info[op->variant].traits); }
static bool import_logical(Operation *op) { return import_scalar_op_on(op, ON_BOOL); }
static bool import_integer_op(Operation *op) { return import_scalar_op_on(op, ON_INTEGER); }

static bool import_swapped_comparison(Operation *op) {
  Elements in;
  return read_elements(op, 2, ON_NUMBER, &in) &&
         give_elements(op, &in, scalar_binary(op->context, op->variant, in.y, in.x));
}

static bool import_pow(Operation *op) {
  Elements in;
  return read_elements(op, 2, ON_FLOAT, &in) && give_elements(op, &in, formula_power(op->context, in.x, in.y));
}

// In f32 at least, rounding once.
static bool import_formula(Operation *op, Scalar *(*formula)(Context *context, Scalar *x)) {
  Context *context = op->context;
  Elements in;
  if (!read_elements(op, 1, ON_FLOAT, &in)) return false;
  Scalar *x = scalar_convert(context, type_computed_in(in.x->type), in.x);
  return give_elements(op, &in, scalar_convert(context, in.x->type, formula(context, x)));
}

static bool import_reciprocal(Operation *op) { return import_formula(op, formula_reciprocal); }
static bool import_rsqrt(Operation *op) { return import_formula(op, formula_rsqrt); }

// x >> count, with zeros or with copies of the top bit coming in.
static Scalar *shift_right(Context *context, Scalar *x, Scalar *count, bool is_signed) {
  ElementType type = tosa_with_sign(x->type, is_signed);
  return scalar_bitcast(context, x->type,
                        scalar_binary(context, SCALAR_SHIFT_RIGHT, scalar_bitcast(context, type, x),
                                      scalar_bitcast(context, type, count)));
}

static bool import_logical_right_shift(Operation *op) {
  Elements in;
  return read_elements(op, 2, ON_INTEGER, &in) && give_elements(op, &in, shift_right(op->context, in.x, in.y, false));
}

// Rounding adds the last bit that was shifted out. A count of 0 less 1 is past the width, which leaves no bit.
static bool import_arithmetic_right_shift(Operation *op) {
  Context *context = op->context;
  Elements in;
  if (!read_elements(op, 2, ON_INTEGER, &in)) return false;
  Math m = {context, in.x->type};
  Scalar *result = shift_right(context, in.x, in.y, true), *one = number(m, 1);
  if (tosa_flag(op, "round")) {
    Scalar *lost = shift_right(context, in.x, subtract(m, in.y, one), false);
    result = add(m, result, scalar_binary(context, SCALAR_AND, lost, one));
  }
  return give_elements(op, &in, result);
}

static Scalar *replace_nan(Context *context, Scalar *x, Scalar *replacement) {
  return scalar_select(context, formula_is_nan(context, x), replacement, x);
}

static bool import_extremum(Operation *op) {
  Context *context = op->context;
  Elements in;
  if (!read_elements(op, 2, ON_NUMBER, &in)) return false;
  if (tosa_ignores_nan(op, in.x->type)) {
    in.x = replace_nan(context, in.x, in.y);
    in.y = replace_nan(context, in.y, in.x);
  }
  return give_elements(op, &in, scalar_binary(context, op->variant, in.x, in.y));
}

static Scalar *read_bound(Operation *op, const char *name, ElementType type) {
  const MlirAttribute *bound = operation_required(op, name);
  if (!bound) return NULL;
  if (bound->kind == MLIR_FLOAT && bound->type->element == type) return scalar_number(op->context, type, bound->number);
  if (bound->kind == MLIR_INTEGER && bound->type->element == type)
    return scalar_integer(op->context, type, bound->integer);
  return REJECT(op->builder, "expected `%s` to be a number of type %s", name, type_info[type].spelling);
}

static bool import_clamp(Operation *op) {
  Context *context = op->context;
  Elements in;
  if (!read_elements(op, 1, ON_NUMBER, &in)) return false;
  ElementType type = in.x->type;
  Scalar *low = read_bound(op, "min_val", type), *high = low ? read_bound(op, "max_val", type) : NULL;
  if (!high) return false;
  if (!scalar_binary(context, SCALAR_LESS_EQUAL, low, high)->bits) {
    return REJECT(op->builder, "expected min_val <= max_val, found %g and %g", bits_to_double(type, low->bits),
                  bits_to_double(type, high->bits));
  }
  Scalar *x = tosa_ignores_nan(op, type) ? replace_nan(context, in.x, low) : in.x;
  return give_elements(op, &in, formula_clamp(context, x, low, high));
}

static bool import_mul(Operation *op) {
  Context *context = op->context;
  Elements in;
  Scalar *shift = read_elements(op, 2, ON_NUMBER, &in) ? tosa_scalar(op, 2, "the shift", TYPE_I8) : NULL;
  if (!shift) return false;
  Math m = {context, TYPE_I8};
  Scalar *is_unshifted = equals(m, shift, 0);
  if (in.x->type != TYPE_I32) {
    if (!check_truth(op->builder, is_unshifted, "expected a shift of 0 unless the operands are i32, found another"))
      return false;
  } else if (shift != number(m, 0)) {
    Scale scale = {.multiplier = in.y, .shift = shift};
    return give_elements(op, &in, fixed_point_scale(op->builder, &in.shape, in.x, scale));
  }
  ElementType type = tosa_result_type(op);
  if (type_is_float(type) || !type_contains(type, in.x->type)) type = in.x->type;
  return give_elements(op, &in,
                       scalar_binary(context, SCALAR_MULTIPLY, scalar_convert(context, type, in.x),
                                     scalar_convert(context, type, in.y)));
}

static bool import_negate(Operation *op) {
  Context *context = op->context;
  Elements in;
  if (!read_elements(op, 1, ON_NUMBER, &in)) return false;
  ElementType type = in.x->type;
  Scalar *input_point = tosa_zero_point(op, 1, type), *output_point = input_point ? tosa_zero_point(op, 2, type) : NULL;
  if (!output_point) return false;
  Math m = {context, type};
  if (type_is_float(type) || type_bits(type) >= 32) return give_elements(op, &in, negate(m, in.x));
  Scalar *negated = negate(m, fixed_point_centre(context, in.x, input_point, TYPE_I32));
  return give_elements(op, &in, fixed_point_saturate(context, negated, output_point));
}

static bool import_select(Operation *op) {
  Shape shape;
  Scalar *in[3];
  return check_type(op->builder, "the condition", op->inputs[0], TYPE_BOOL) && tosa_check_alike(op, 1, 3) &&
         tosa_broadcast(op, 3, &shape, in) &&
         operation_give(op, build_map(op->builder, &shape, scalar_select(op->context, in[0], in[1], in[2])));
}

static bool import_cast(Operation *op) {
  Context *context = op->context;
  Elements in;
  if (!read_elements(op, 1, ON_ANY, &in)) return false;
  ElementType from = in.x->type, to = tosa_result_type(op);
  if (type_is_float(from) && type_is_integer(to))
    in.x = scalar_unary(context, SCALAR_ROUND_EVEN, scalar_convert(context, type_computed_in(from), in.x));
  // Newer exporters can write this flag.
  if (operation_integer(op, "input_unsigned", false) && type_is_integer(from))
    in.x = scalar_bitcast(context, tosa_with_sign(from, false), in.x);
  return give_elements(op, &in, scalar_convert(context, to, in.x));
}

// clang-format off
static const OpRow rows[] = {
  {"tosa.abs",                    1, 1, 0, REAL_TENSORS, import_scalar_op,              SCALAR_ABS},
  {"tosa.add",                    2, 1, 0, REAL_TENSORS, import_scalar_op,              SCALAR_ADD},
  {"tosa.arithmetic_right_shift", 2, 1, 0, REAL_TENSORS, import_arithmetic_right_shift, 0},
  {"tosa.bitwise_and",            2, 1, 0, REAL_TENSORS, import_scalar_op,              SCALAR_AND},
  {"tosa.bitwise_not",            1, 1, 0, REAL_TENSORS, import_scalar_op,              SCALAR_NOT},
  {"tosa.bitwise_or",             2, 1, 0, REAL_TENSORS, import_scalar_op,              SCALAR_OR},
  {"tosa.bitwise_xor",            2, 1, 0, REAL_TENSORS, import_scalar_op,              SCALAR_XOR},
  {"tosa.cast",                   1, 1, 0, REAL_TENSORS, import_cast,                   0},
  {"tosa.ceil",                   1, 1, 0, REAL_TENSORS, import_scalar_op,              SCALAR_CEIL},
  {"tosa.clamp",                  1, 1, 0, REAL_TENSORS, import_clamp,                  0},
  {"tosa.clz",                    1, 1, 0, REAL_TENSORS, import_scalar_op,              SCALAR_LEADING_ZEROS},
  {"tosa.cos",                    1, 1, 0, REAL_TENSORS, import_scalar_op,              SCALAR_COS},
  {"tosa.equal",                  2, 1, 0, REAL_TENSORS, import_scalar_op,              SCALAR_EQUAL},
  {"tosa.erf",                    1, 1, 0, REAL_TENSORS, import_scalar_op,              SCALAR_ERF},
  {"tosa.exp",                    1, 1, 0, REAL_TENSORS, import_scalar_op,              SCALAR_EXP},
  {"tosa.floor",                  1, 1, 0, REAL_TENSORS, import_scalar_op,              SCALAR_FLOOR},
  {"tosa.greater",                2, 1, 0, REAL_TENSORS, import_swapped_comparison,     SCALAR_LESS},
  {"tosa.greater_equal",          2, 1, 0, REAL_TENSORS, import_swapped_comparison,     SCALAR_LESS_EQUAL},
  {"tosa.identity",               1, 1, 0, REAL_TENSORS, operation_pass_through,        0},
  {"tosa.intdiv",                 2, 1, 0, REAL_TENSORS, import_integer_op,             SCALAR_DIVIDE},
  {"tosa.log",                    1, 1, 0, REAL_TENSORS, import_scalar_op,              SCALAR_LOG},
  {"tosa.logical_and",            2, 1, 0, REAL_TENSORS, import_logical,                SCALAR_AND},
  {"tosa.logical_left_shift",     2, 1, 0, REAL_TENSORS, import_scalar_op,              SCALAR_SHIFT_LEFT},
  {"tosa.logical_not",            1, 1, 0, REAL_TENSORS, import_logical,                SCALAR_NOT},
  {"tosa.logical_or",             2, 1, 0, REAL_TENSORS, import_logical,                SCALAR_OR},
  {"tosa.logical_right_shift",    2, 1, 0, REAL_TENSORS, import_logical_right_shift,    0},
  {"tosa.logical_xor",            2, 1, 0, REAL_TENSORS, import_logical,                SCALAR_XOR},
  {"tosa.maximum",                2, 1, 0, REAL_TENSORS, import_extremum,               SCALAR_MAX},
  {"tosa.minimum",                2, 1, 0, REAL_TENSORS, import_extremum,               SCALAR_MIN},
  {"tosa.mul",                    3, 1, 0, REAL_TENSORS, import_mul,                    0},
  {"tosa.negate",                 3, 1, 0, REAL_TENSORS, import_negate,                 0},
  {"tosa.pow",                    2, 1, 0, REAL_TENSORS, import_pow,                    0},
  {"tosa.reciprocal",             1, 1, 0, REAL_TENSORS, import_reciprocal,             0},
  {"tosa.rsqrt",                  1, 1, 0, REAL_TENSORS, import_rsqrt,                  0},
  {"tosa.select",                 3, 1, 0, REAL_TENSORS, import_select,                 0},
  {"tosa.sigmoid",                1, 1, 0, REAL_TENSORS, import_scalar_op,              SCALAR_SIGMOID},
  {"tosa.sin",                    1, 1, 0, REAL_TENSORS, import_scalar_op,              SCALAR_SIN},
  {"tosa.sub",                    2, 1, 0, REAL_TENSORS, import_scalar_op,              SCALAR_SUBTRACT},
  {"tosa.tanh",                   1, 1, 0, REAL_TENSORS, import_scalar_op,              SCALAR_TANH},
};
// clang-format on

const OpTable tosa_elementwise_table = {rows, COUNT_OF(rows)};
