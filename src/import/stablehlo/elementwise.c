// The elementwise ops that are more than a formula: they have attributes, or mix types or shapes.
#include <inttypes.h>

#include "import/stablehlo/elements.h"
#include "import/stablehlo/tables.h"
#include "ops/bits.h"
#include "support/integers.h"

// Whether a tensor is plainly one number throughout.
static bool is_uniform(const Value *value) {
  while (value->shape.rank) {
    if (!value_is(value, OP_GENERIC) || value->op->accumulators.count) return false;
    const Scalar *element = value->op->stores.items[0].value;
    if (element->opcode != SCALAR_READ || element->expr) return element->opcode == SCALAR_CONSTANT;
    value = element->tensor;
  }
  return true;
}

// The plain scalar op, which leaves the order of -0 and +0 open, is what reductions and activations are recognised by.
// So it stands wherever an operand is one number: in the body of a reduction, or as a bound.
static Complex extremum(Operation *op, ScalarOpcode opcode, Complex x, Complex y) {
  Context *context = op->context;
  bool is_max = opcode == SCALAR_MAX;
  if (x.imaginary) return complex_select(context, complex_less(context, is_max ? y : x, is_max ? x : y), x, y);
  if (x.real->type == TYPE_BOOL)
    return real_element(scalar_binary(context, is_max ? SCALAR_OR : SCALAR_AND, x.real, y.real));
  bool is_plain = !type_is_float(x.real->type);
  for (int i = 0; i < op->operand_count; i++) is_plain |= is_uniform(op->operands[i].value);
  return real_element(is_plain ? scalar_binary(context, opcode, x.real, y.real)
                               : float_extremum(context, opcode, x.real, y.real));
}

static bool import_extremum(Operation *op) {
  Elements in;
  if (!elements_check_types(op, 0, ON_ANY, true) || !elements_read(op, 0, &in)) return false;
  return elements_give(op, &in.shape,
                       extremum(op, (ScalarOpcode)(op->variant & ~BROADCASTS), in.items[0], in.items[1]));
}

static bool import_clamp(Operation *op) {
  Elements in;
  if (!elements_check_types(op, 0, ON_ANY, true) || !elements_read(op, 1 << 0 | 1 << 2, &in)) return false;
  return elements_give(op, &in.shape,
                       extremum(op, SCALAR_MIN, extremum(op, SCALAR_MAX, in.items[1], in.items[0]), in.items[2]));
}

static bool import_select(Operation *op) {
  Elements in;
  if (!check_type(op->builder, "the predicate", op->inputs[0], TYPE_BOOL) ||
      !elements_check_types(op, 1, ON_ANY, true) || !elements_read(op, 1 << 0, &in))
    return false;
  Complex *x = in.items;
  return elements_give(op, &in.shape,
                       x[1].imaginary ? complex_select(op->context, x[0].real, x[1], x[2])
                                      : real_element(scalar_select(op->context, x[0].real, x[1].real, x[2].real)));
}

typedef enum { DIRECTION_EQ, DIRECTION_NE, DIRECTION_LT, DIRECTION_LE, DIRECTION_GT, DIRECTION_GE } Direction;

static Scalar *compare(Context *context, Direction direction, Complex x, Complex y) {
  switch (direction) {
    case DIRECTION_EQ:
      return x.imaginary ? complex_equal(context, x, y) : scalar_binary(context, SCALAR_EQUAL, x.real, y.real);
    case DIRECTION_NE: return scalar_unary(context, SCALAR_NOT, compare(context, DIRECTION_EQ, x, y));
    case DIRECTION_LT:
      return x.imaginary ? complex_less(context, x, y) : scalar_binary(context, SCALAR_LESS, x.real, y.real);
    case DIRECTION_LE:
      return x.imaginary ? scalar_binary(context, SCALAR_OR, complex_less(context, x, y), complex_equal(context, x, y))
                         : scalar_binary(context, SCALAR_LESS_EQUAL, x.real, y.real);
    default: return compare(context, direction == DIRECTION_GT ? DIRECTION_LT : DIRECTION_LE, y, x);
  }
}

// The element type implies every type of comparison but TOTALORDER.
static bool import_compare(Operation *op) {
  static const char *const directions[] = {"EQ", "NE", "LT", "LE", "GT", "GE", NULL};
  static const char *const orders[] = {"NOTYPE", "TOTALORDER", "FLOAT", "SIGNED", "UNSIGNED", NULL};
  Elements in;
  if (!operation_required(op, "comparison_direction") || !elements_check_types(op, 0, ON_ANY, true) ||
      !elements_read(op, 0, &in))
    return false;
  Direction direction = (Direction)operation_choice(op, "comparison_direction", directions);
  bool is_total = operation_choice(op, "compare_type", orders) == 1;
  for (int i = 0; i < 2; i++) {
    Complex *x = &in.items[i];
    if (!x->imaginary && (is_total || x->real->type == TYPE_BOOL)) x->real = total_order_key(op->context, x->real);
  }
  return elements_give(op, &in.shape, real_element(compare(op->context, direction, in.items[0], in.items[1])));
}

// A real result drops the imaginary part, even if it is a bool.
static bool import_convert(Operation *op) {
  Elements in;
  if (!elements_read(op, 0, &in)) return false;
  const MlirType *type = operation_result_type(op, 0);
  Complex x = in.items[0];
  if (!x.imaginary) x.imaginary = scalar_bits(op->context, TYPE_BOOL, 0);
  x = complex_convert(op->context, type->element, x);
  return elements_give(op, &in.shape, type->is_complex ? x : real_element(x.real));
}

static bool import_bitcast(Operation *op) {
  const MlirType *from = operation_operand_type(op, 0), *to = operation_result_type(op, 0);
  if (from->is_complex != to->is_complex)
    return REJECT(op->builder, "expected both types to be complex or neither, found %s and %s", from->element_text,
                  to->element_text);
  Value *source = imported_join_parts(op->builder, op->operands[0]);
  Value *result = source ? tensor_bitcast(op->builder, source, to->element) : NULL;
  if (!result || !to->is_complex) return operation_give(op, result);
  Expr *part_count = result->shape.rank ? result->shape.extents[result->shape.rank - 1] : expr_constant(op->context, 1);
  if (!check_extent(op->builder, "the last dimension", part_count, expr_constant(op->context, 2))) return false;
  op->results[0] = imported_split_parts(op->builder, result);
  return true;
}

static bool import_reduce_precision(Operation *op) {
  Elements in;
  if (!operation_required(op, "exponent_bits") || !operation_required(op, "mantissa_bits") ||
      !elements_check_types(op, 0, ON_FLOAT, false) || !elements_read(op, 0, &in))
    return false;
  int64_t exponent_bits = operation_integer(op, "exponent_bits", 1),
          fraction_bits = operation_integer(op, "mantissa_bits", 0);
  if (exponent_bits < 1 || fraction_bits < 0)
    return REJECT(op->builder, "expected at least 1 exponent bit and 0 mantissa bits, found %" PRId64 " and %" PRId64,
                  exponent_bits, fraction_bits);
  return elements_give(
      op, &in.shape,
      real_element(float_reduce_precision(op->context, in.items[0].real, (int)min_of(exponent_bits, 64),
                                          (int)min_of(fraction_bits, 64))));
}

static bool import_complex(Operation *op) {
  Elements in;
  if (!elements_check_types(op, 0, ON_FLOAT, false) || !elements_read(op, 0, &in)) return false;
  return elements_give(op, &in.shape, (Complex){in.items[0].real, in.items[1].real});
}

static bool import_constant_like(Operation *op) {
  const MlirAttribute *value = operation_required(op, "value");
  Imported constant;
  if (!value || !imported_constant(op->builder, value, &constant) ||
      !check_extents(op->builder, "the value", &constant.value->shape, &(Shape){0}))
    return false;
  Scalar *imaginary = constant.imaginary ? scalar_read(op->context, constant.imaginary, NULL) : NULL;
  return elements_give(op, &op->inputs[0]->shape, (Complex){scalar_read(op->context, constant.value, NULL), imaginary});
}

// clang-format off
static const OpRow rows[] = {
  WITH_BROADCAST(stablehlo, maximum,            2, import_extremum,         SCALAR_MAX)
  WITH_BROADCAST(stablehlo, minimum,            2, import_extremum,         SCALAR_MIN)
  WITH_BROADCAST(stablehlo, compare,            2, import_compare,          0)
  WITH_BROADCAST(stablehlo, complex,            2, import_complex,          0)
  WITH_BROADCAST(stablehlo, select,             3, import_select,           0)
  ELEMENTWISE_ROW("stablehlo.clamp",            3, import_clamp,            0)
  ELEMENTWISE_ROW("stablehlo.convert",          1, import_convert,          0)
  ELEMENTWISE_ROW("stablehlo.bitcast_convert",  1, import_bitcast,          0)
  ELEMENTWISE_ROW("stablehlo.reduce_precision", 1, import_reduce_precision, 0)
  ELEMENTWISE_ROW("chlo.constant_like",         1, import_constant_like,    0)
};
// clang-format on

const OpTable stablehlo_elementwise_table = {rows, COUNT_OF(rows)};
