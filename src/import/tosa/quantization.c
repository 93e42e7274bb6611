// RESCALE and TABLE. RESCALE's flags say which side is unsigned, and some exporters write unsigned types as well.
#include "import/tosa/fixed_point.h"
#include "import/tosa/operands.h"
#include "import/tosa/tables.h"
#include "ops/arithmetic.h"
#include "ops/broadcast.h"

enum { INPUT, MULTIPLIER, SHIFT, INPUT_ZERO_POINT, OUTPUT_ZERO_POINT };
enum { SINGLE_ROUND, INEXACT_ROUND, DOUBLE_ROUND };

// What the elements of a tensor of `type` stand for.
static ElementType meaning_of(Operation *op, const char *flag, ElementType type) {
  return tosa_flag(op, flag) ? tosa_with_sign(type, false) : type;
}

static bool check_meanings(Operation *op, ElementType input, ElementType output) {
  bool is_valid = type_bits(input) >= 8 && type_bits(input) <= 48 && type_bits(output) >= 8 && type_bits(output) <= 32;
  if (!type_is_signed(input) || !type_is_signed(output))
    is_valid &= type_is_signed(input) != type_is_signed(output) && type_bits(input) <= 16 && type_bits(output) <= 16;
  return is_valid || REJECT(op->builder,
                            "expected to rescale i8, i16, i32 or i48 to i8, i16 or i32, with one side unsigned only if "
                            "both have at most 16 bits, found %s to %s",
                            type_info[input].spelling, type_info[output].spelling);
}

static Scalar *read_zero_point(Operation *op, int operand, ElementType meaning) {
  Context *context = op->context;
  ElementType type = op->inputs[operand]->type;
  if (!type_is_integer(type) || type_bits(type) != type_bits(meaning)) type = meaning;
  Scalar *point =
      meaning == TYPE_U16 ? tosa_scalar(op, operand, "a zero point", type) : tosa_zero_point(op, operand, type);
  if (!point) return NULL;
  point = scalar_bitcast(context, meaning, point);
  if (meaning != TYPE_U16) return point;
  Math m = {context, meaning};
  Scalar *is_valid = scalar_binary(context, SCALAR_OR, equals(m, point, 0), equals(m, point, 32768));
  return check_truth(op->builder, is_valid, "expected a zero point of 0 or 32768 for u16, found another") ? point
                                                                                                          : NULL;
}

// An element for each index of the input's last dimension, or one for all.
static Scalar *read_channels(Operation *op, int operand, const char *subject, ElementType type, bool is_per_channel) {
  if (!is_per_channel) return tosa_scalar(op, operand, subject, type);
  const Shape *shape = &op->inputs[INPUT]->shape;
  if (!shape->rank) return REJECT(op->builder, "expected an input with channels, found one of rank 0");
  Value *channels = op->inputs[operand];
  Expr *count = shape->extents[shape->rank - 1];
  if (!check_type(op->builder, subject, channels, type) ||
      !check_extents(op->builder, subject, &channels->shape, &(Shape){1, {count}})) {
    return NULL;
  }
  return scalar_read(op->context, channels, (Expr *[]){expr_variable(op->context, shape->rank - 1, count)});
}

// INEXACT_ROUND allows any result within a bound, and rounding once gives the nearest.
static bool read_scale(Operation *op, Scale *scale) {
  bool is_wide = tosa_flag(op, "scale32"), is_per_channel = tosa_flag(op, "per_channel");
  if (op->has_bad_attribute || !operation_required(op, "rounding_mode")) return false;
  const char *modes[] = {"SINGLE_ROUND", "INEXACT_ROUND", "DOUBLE_ROUND", NULL};
  scale->rounds_twice = operation_choice(op, "rounding_mode", modes) == DOUBLE_ROUND;
  if (scale->rounds_twice && !is_wide) return REJECT(op->builder, "expected scale32 for DOUBLE_ROUND, found it false");
  if (is_wide && op->inputs[INPUT]->type == TYPE_I48)
    return REJECT(op->builder, "expected a 16-bit multiplier for i48, found scale32");
  scale->multiplier = read_channels(op, MULTIPLIER, "the multiplier", is_wide ? TYPE_I32 : TYPE_I16, is_per_channel);
  scale->shift = scale->multiplier ? read_channels(op, SHIFT, "the shift", TYPE_I8, is_per_channel) : NULL;
  return scale->shift;
}

static bool import_rescale(Operation *op) {
  Context *context = op->context;
  Value *input = op->inputs[INPUT];
  ElementType type = tosa_result_type(op);
  if (!tosa_check_kind(op, "the input", input->type, ON_INTEGER) ||
      !tosa_check_kind(op, "the result", type, ON_INTEGER))
    return false;
  ElementType from = meaning_of(op, "input_unsigned", input->type), to = meaning_of(op, "output_unsigned", type);
  Scale scale;
  if (!check_meanings(op, from, to) || !read_scale(op, &scale)) return false;
  Scalar *input_point = read_zero_point(op, INPUT_ZERO_POINT, from);
  Scalar *output_point = input_point ? read_zero_point(op, OUTPUT_ZERO_POINT, to) : NULL;
  if (!output_point) return false;
  Scalar *x = scalar_bitcast(context, from, broadcast_read(context, input, &input->shape));
  x = fixed_point_centre(context, x, input_point, from == TYPE_I48 ? TYPE_I64 : TYPE_I32);
  x = fixed_point_saturate(context, fixed_point_scale(op->builder, &input->shape, x, scale), output_point);
  return operation_give(op, build_map(op->builder, &input->shape, scalar_bitcast(context, type, x)));
}

static Scalar *look_up(Context *context, Value *table, Scalar *index) {
  Expr *position = expr_data(context, scalar_convert(context, TYPE_I64, index), table->shape.extents[0]);
  return scalar_read(context, table, &position);
}

// The high bits of `index` choose two neighbouring entries, and the low ones a point between them.
static Scalar *interpolate(Context *context, Value *table, Scalar *index) {
  enum { FRACTION_BITS = 7, STEPS = 1 << FRACTION_BITS };
  Math m = {context, index->type};
  Scalar *entry = scalar_binary(context, SCALAR_SHIFT_RIGHT, index, number(m, FRACTION_BITS));
  Scalar *fraction = scalar_binary(context, SCALAR_AND, index, number(m, STEPS - 1));
  Scalar *base = scalar_convert(context, TYPE_I32, look_up(context, table, entry));
  Scalar *next = scalar_convert(context, TYPE_I32, look_up(context, table, plus(m, entry, 1)));
  return multiply_add(m, subtract(m, next, base), fraction, times(m, base, STEPS));
}

static bool import_table(Operation *op) {
  Context *context = op->context;
  Value *input = op->inputs[0];
  bool is_direct = input->type == TYPE_I8;
  if (!is_direct && input->type != TYPE_I16)
    return REJECT(op->builder, "expected an input of i8 or i16, found %s", type_info[input->type].spelling);
  Shape entries = {1, {expr_constant(context, is_direct ? 256 : 513)}};
  if (!tosa_check_alike(op, 0, 2) || !check_extents(op->builder, "the table", &op->inputs[1]->shape, &entries))
    return false;
  Scalar *index = fixed_point_centre(context, broadcast_read(context, input, &input->shape),
                                     scalar_bits(context, input->type, bits_lowest(input->type)), TYPE_I32);
  return operation_give(
      op, build_map(op->builder, &input->shape, (is_direct ? look_up : interpolate)(context, op->inputs[1], index)));
}

static const OpRow rows[] = {
    {"tosa.rescale", 5, 1, 0, REAL_TENSORS, import_rescale, 0},
    {"tosa.table", 2, 1, 0, REAL_TENSORS, import_table, 0},
};

const OpTable tosa_quantization_table = {rows, COUNT_OF(rows)};
