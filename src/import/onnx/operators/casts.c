// Operators that change the type of elements.
#include "import/onnx/operators.h"
#include "import/onnx/tensor.h"
#include "ops/arithmetic.h"
#include "ops/bits.h"
#include "ops/broadcast.h"

enum { ROUND_UP, ROUND_DOWN, ROUND_NEAREST };

static double largest_finite(ElementType type) { return bits_to_double(type, float_landmarks(type).largest); }

// Every power of two that E8M0 has is a normal f64, so rounding is a carry from its fraction into its exponent.
static Scalar *to_power_of_two(Context *context, Scalar *element, bool saturates, int rounding) {
  Math m = {context, TYPE_F64};
  FloatEncoding wide = type_info[TYPE_F64].encoding;
  int64_t unit = (int64_t)1 << wide.fraction_bits;
  int64_t carry = rounding == ROUND_UP ? unit - 1 : rounding == ROUND_NEAREST ? unit / 2 : 0;
  Scalar *x = magnitude(m, scalar_convert(context, m.type, element));
  Scalar *within = at_most(m, at_least(m, x, bits_to_double(TYPE_F8E8M0FNU, 0)), largest_finite(TYPE_F8E8M0FNU));
  Scalar *exponent =
      binary(m, SCALAR_SHIFT_RIGHT, add(m, to_bits(m, within), integer(m, carry)), integer(m, wide.fraction_bits));
  Scalar *bits = add(m, exponent, integer(m, type_info[TYPE_F8E8M0FNU].encoding.bias - wide.bias));
  bits =
      choose(m, is_equal(m, x, saturates ? x : within), bits, integer(m, (int64_t)float_landmarks(TYPE_F8E8M0FNU).nan));
  return scalar_bitcast(context, TYPE_F8E8M0FNU, scalar_convert(context, TYPE_U8, bits));
}

// Before opset 24, an infinity becomes NaN in the types that have no -0.
static Scalar *saturate(const Node *node, Scalar *element, ElementType type) {
  Math m = {node->context, element->type == TYPE_F64 ? TYPE_F64 : TYPE_F32};
  Scalar *x = scalar_convert(m.context, m.type, element);
  Scalar *within = at_most(m, at_least(m, x, -largest_finite(type)), largest_finite(type));
  bool keeps_infinity = node->opset < 24 && type_info[type].encoding.style == FLOAT_NAN_AS_MINUS_ZERO;
  return keeps_infinity ? choose(m, is_infinite(m, x), x, within) : within;
}

static Value *cast(Node *node, ElementType type) {
  Context *context = node->context;
  bool saturates = node_integer(node, "saturate", 1);
  int rounding = node_choice(node, "round_mode", (const char *[]){"up", "down", "nearest", NULL});
  Value *input = node->inputs[0];
  if (type == input->type && !(saturates && type == TYPE_F8E5M2)) return input;
  Scalar *element = broadcast_read(context, input, &input->shape);
  if (type == TYPE_F8E8M0FNU) {
    element = to_power_of_two(context, element, saturates, rounding);
  } else if (type_is_float(type) && type_bits(type) == 8 && saturates) {
    element = saturate(node, element, type);
  } else if (type_is_float(input->type) && type_is_integer(type) && type_bits(type) < 8) {
    element = scalar_convert(context, TYPE_I32, element);  // What is out of range wraps, as in onnx.reference.
  }
  return build_map(node->builder, &input->shape, scalar_convert(context, type, element));
}

static bool read_target_type(Node *node, ElementType *type) {
  const AttributeProto *to = node_required_attribute(node, "to", ATTRIBUTE_INTEGER);
  return to && onnx_check_element_type(node->context, node->builder->location, to->integer, type);
}

static Value *import_cast(Node *node) {
  ElementType type;
  return read_target_type(node, &type) ? cast(node, type) : NULL;
}

static Value *import_cast_like(Node *node) { return cast(node, node->inputs[1]->type); }

// A bool counts as a byte.
static Value *import_bit_cast(Node *node) {
  ElementType type;
  if (!read_target_type(node, &type)) return NULL;
  Value *input = node->inputs[0];
  ElementType from = input->type == TYPE_BOOL ? TYPE_U8 : input->type, to = type == TYPE_BOOL ? TYPE_U8 : type;
  if (type_bits(from) != type_bits(to)) {
    return REJECT(node->builder, "expected a type as wide as %s, found %s", type_info[input->type].spelling,
                  type_info[type].spelling);
  }
  Value *result = tensor_bitcast(node->builder, tensor_convert(node->builder, input, from), to);
  return result ? tensor_convert(node->builder, result, type) : NULL;
}

static const Operator rows[] = {
    {"BitCast", 26, 1, 1, 1, ON_ANY, 1, import_bit_cast, 0},
    {"Cast", 1, 1, 1, 1, ON_ANY, 1, import_cast, 0},
    {"CastLike", 15, 2, 2, 1, ON_ANY, 1, import_cast_like, 0},
};

const OperatorTable onnx_casts_table = {"", "Elementwise", rows, COUNT_OF(rows)};
