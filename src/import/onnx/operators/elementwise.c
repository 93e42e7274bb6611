// Operators that compute each element from the same element of their broadcast inputs.
#include <float.h>
#include <math.h>

#include "import/onnx/operators.h"
#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/softmax.h"

typedef struct {
  Shape shape;
  Scalar *elements[3];
} Operands;

static bool read_operands(Node *node, Operands *operands) {
  return broadcast_operands(node->builder, node->input_count, node->inputs, &operands->shape, operands->elements);
}

static Scalar *first_element(const Node *node) {
  return broadcast_read(node->context, node->inputs[0], &node->inputs[0]->shape);
}

static Value *map_first(Node *node, Scalar *element) {
  return build_map(node->builder, &node->inputs[0]->shape, element);
}

static Value *apply_binary(Node *node, ScalarOpcode opcode, Value *left, Value *right) {
  Shape shape;
  Scalar *elements[2];
  if (!broadcast_operands(node->builder, 2, (Value *[]){left, right}, &shape, elements)) return NULL;
  return build_map(node->builder, &shape, scalar_binary(node->context, opcode, elements[0], elements[1]));
}

static Value *import_scalar_op(Node *node) {
  if (node->input_count == 2) return apply_binary(node, node->variant, node->inputs[0], node->inputs[1]);
  return map_first(node, scalar_unary(node->context, node->variant, first_element(node)));
}

static Value *import_log(Node *node) { return tensor_log(node->builder, node->inputs[0]); }

static Value *import_swapped_comparison(Node *node) {
  return apply_binary(node, node->variant, node->inputs[1], node->inputs[0]);
}

// In the type that the inputs are computed in.
static Value *combine_inputs(Node *node) {
  ElementType type = type_computed_in(node->inputs[0]->type);
  Value *result = tensor_convert(node->builder, node->inputs[0], type);
  for (int i = 1; result && i < node->input_count; i++) {
    result = apply_binary(node, node->variant, result, tensor_convert(node->builder, node->inputs[i], type));
  }
  return result;
}

static Value *import_variadic(Node *node) {
  Value *result = combine_inputs(node);
  return result ? tensor_convert(node->builder, result, node->inputs[0]->type) : NULL;
}

static Value *import_mean(Node *node) {
  Context *context = node->context;
  Value *sum = combine_inputs(node);
  if (!sum) return NULL;
  Scalar *mean = scalar_binary(context, SCALAR_DIVIDE, broadcast_read(context, sum, &sum->shape),
                               scalar_integer(context, sum->type, node->input_count));
  return build_map(node->builder, &sum->shape, scalar_convert(context, node->inputs[0]->type, mean));
}

static Value *import_reciprocal(Node *node) {
  return map_first(node, formula_reciprocal(node->context, first_element(node)));
}

static Value *import_sign(Node *node) { return map_first(node, formula_sign(node->context, first_element(node))); }

static Value *import_is_nan(Node *node) { return map_first(node, formula_is_nan(node->context, first_element(node))); }

static Value *import_is_infinite(Node *node) {
  Context *context = node->context;
  Scalar *x = first_element(node), *result = scalar_bits(context, TYPE_BOOL, 0);
  for (int sign = -1; sign <= 1; sign += 2) {
    if (!node_integer(node, sign < 0 ? "detect_negative" : "detect_positive", 1)) continue;
    Scalar *matches =
        scalar_binary(context, SCALAR_EQUAL, x, scalar_number(context, x->type, copysign(INFINITY, sign)));
    result = scalar_binary(context, SCALAR_OR, result, matches);
  }
  return map_first(node, result);
}

static Value *import_modulo(Node *node) {
  if (node_integer(node, "fmod", 0)) return apply_binary(node, SCALAR_REMAINDER, node->inputs[0], node->inputs[1]);
  Operands operands;
  if (!read_operands(node, &operands)) return NULL;
  return build_map(node->builder, &operands.shape,
                   formula_floor_modulo(node->context, operands.elements[0], operands.elements[1]));
}

static Value *import_power(Node *node) {
  Value *exponent = node->inputs[1];
  if (exponent->type == TYPE_BOOL) return REJECT(node->builder, "expected numbers as input 1, found bool");
  Operands operands;
  if (!read_operands(node, &operands)) return NULL;
  bool is_single = expr_is(shape_element_count(node->context, &exponent->shape), 1);
  Scalar *known = is_single ? symbolic_element(node->evaluator, exponent, 0) : NULL;
  return build_map(node->builder, &operands.shape,
                   formula_power(node->context, operands.elements[0], known ? known : operands.elements[1]));
}

static Value *import_shift(Node *node) {
  if (!node_required_attribute(node, "direction", ATTRIBUTE_STRING)) return NULL;
  bool is_right = node_choice(node, "direction", (const char *[]){"LEFT", "RIGHT", NULL});
  return apply_binary(node, is_right ? SCALAR_SHIFT_RIGHT : SCALAR_SHIFT_LEFT, node->inputs[0], node->inputs[1]);
}

static Value *import_where(Node *node) {
  Operands operands;
  if (!check_type(node->builder, "input 2, like input 1,", node->inputs[2], node->inputs[1]->type) ||
      !read_operands(node, &operands)) {
    return NULL;
  }
  return build_map(node->builder, &operands.shape,
                   scalar_apply(node->context, SCALAR_SELECT, node->inputs[1]->type, operands.elements));
}

static Value *import_clip(Node *node) {
  Context *context = node->context;
  Scalar *x = first_element(node), *bounds[2] = {0};
  if (node->opset < 11) {
    if (node->inputs[1] || node->inputs[2]) {
      return REJECT(node->builder, "expected the bounds as attributes in opset %d, found inputs", node->opset);
    }
    bounds[0] = scalar_number(context, x->type, node_float(node, "min", -FLT_MAX));
    bounds[1] = scalar_number(context, x->type, node_float(node, "max", FLT_MAX));
  }
  for (int i = 0; i < 2; i++) {
    if (!node->inputs[1 + i]) continue;
    bounds[i] = node_scalar(node, 1 + i, i ? "the upper bound" : "the lower bound");
    if (!bounds[i]) return NULL;
  }
  return map_first(node, formula_clamp(context, x, bounds[0], bounds[1]));
}

static Value *import_prelu(Node *node) {
  const Shape *shape = &node->inputs[0]->shape;
  if (!check_broadcasts_to(node->builder, "the slope", node->inputs[1], shape)) return NULL;
  return map_first(
      node, formula_leaky(node->context, first_element(node), broadcast_read(node->context, node->inputs[1], shape)));
}

static Value *import_shrink(Node *node) {
  Context *context = node->context;
  Scalar *given = first_element(node);
  Math m = {context, type_is_float(given->type) ? type_computed_in(given->type) : TYPE_F64};
  double bias = node_float(node, "bias", 0), threshold = node_float(node, "lambd", 0.5);
  Scalar *x = converted(m, given), *above = choose(m, is_above(m, x, threshold), plus(m, x, -bias), number(m, 0));
  return map_first(
      node, scalar_convert(context, given->type, choose(m, is_below(m, x, -threshold), plus(m, x, bias), above)));
}

static const Operator rows[] = {
    {"Abs", 1, 1, 1, 1, ON_NUMBER, 1, import_scalar_op, SCALAR_ABS},
    {"Add", 1, 2, 2, 1, ON_NUMBER, 2, import_scalar_op, SCALAR_ADD},
    {"And", 1, 2, 2, 1, ON_BOOL, 2, import_scalar_op, SCALAR_AND},
    {"BitShift", 11, 2, 2, 1, ON_INTEGER, 2, import_shift, 0},
    {"BitwiseAnd", 18, 2, 2, 1, ON_INTEGER, 2, import_scalar_op, SCALAR_AND},
    {"BitwiseNot", 18, 1, 1, 1, ON_INTEGER, 1, import_scalar_op, SCALAR_NOT},
    {"BitwiseOr", 18, 2, 2, 1, ON_INTEGER, 2, import_scalar_op, SCALAR_OR},
    {"BitwiseXor", 18, 2, 2, 1, ON_INTEGER, 2, import_scalar_op, SCALAR_XOR},
    {"Ceil", 1, 1, 1, 1, ON_FLOAT, 1, import_scalar_op, SCALAR_CEIL},
    {"Clip", 1, 1, 3, 1, ON_NUMBER, 3, import_clip, 0},
    {"Cos", 7, 1, 1, 1, ON_FLOAT, 1, import_scalar_op, SCALAR_COS},
    {"Div", 1, 2, 2, 1, ON_NUMBER, 2, import_scalar_op, SCALAR_DIVIDE},
    {"Equal", 1, 2, 2, 1, ON_ANY, 2, import_scalar_op, SCALAR_EQUAL},
    {"Erf", 9, 1, 1, 1, ON_FLOAT, 1, import_scalar_op, SCALAR_ERF},
    {"Exp", 1, 1, 1, 1, ON_FLOAT, 1, import_scalar_op, SCALAR_EXP},
    {"Expm1", 29, 1, 1, 1, ON_FLOAT, 1, import_scalar_op, SCALAR_EXPM1},
    {"Floor", 1, 1, 1, 1, ON_FLOAT, 1, import_scalar_op, SCALAR_FLOOR},
    {"Greater", 1, 2, 2, 1, ON_NUMBER, 2, import_swapped_comparison, SCALAR_LESS},
    {"GreaterOrEqual", 12, 2, 2, 1, ON_NUMBER, 2, import_swapped_comparison, SCALAR_LESS_EQUAL},
    {"IsInf", 10, 1, 1, 1, ON_FLOAT, 1, import_is_infinite, 0},
    {"IsNaN", 9, 1, 1, 1, ON_FLOAT, 1, import_is_nan, 0},
    {"Less", 1, 2, 2, 1, ON_NUMBER, 2, import_scalar_op, SCALAR_LESS},
    {"LessOrEqual", 12, 2, 2, 1, ON_NUMBER, 2, import_scalar_op, SCALAR_LESS_EQUAL},
    {"Log", 1, 1, 1, 1, ON_FLOAT, 1, import_log, 0},
    {"Log1p", 29, 1, 1, 1, ON_FLOAT, 1, import_scalar_op, SCALAR_LOG1P},
    {"Max", 1, 1, MANY, 1, ON_NUMBER, MANY, import_variadic, SCALAR_MAX},
    {"Mean", 1, 1, MANY, 1, ON_FLOAT, MANY, import_mean, SCALAR_ADD},
    {"Min", 1, 1, MANY, 1, ON_NUMBER, MANY, import_variadic, SCALAR_MIN},
    {"Mod", 10, 2, 2, 1, ON_NUMBER, 2, import_modulo, 0},
    {"Mul", 1, 2, 2, 1, ON_NUMBER, 2, import_scalar_op, SCALAR_MULTIPLY},
    {"Neg", 1, 1, 1, 1, ON_SIGNED, 1, import_scalar_op, SCALAR_NEGATE},
    {"Not", 1, 1, 1, 1, ON_BOOL, 1, import_scalar_op, SCALAR_NOT},
    {"Or", 1, 2, 2, 1, ON_BOOL, 2, import_scalar_op, SCALAR_OR},
    {"PRelu", 1, 2, 2, 1, ON_NUMBER, 2, import_prelu, 0},
    {"Pow", 1, 2, 2, 1, ON_NUMBER, 1, import_power, 0},
    {"Reciprocal", 1, 1, 1, 1, ON_FLOAT, 1, import_reciprocal, 0},
    {"Round", 11, 1, 1, 1, ON_FLOAT, 1, import_scalar_op, SCALAR_ROUND_EVEN},
    {"Shrink", 9, 1, 1, 1, ON_NUMBER, 1, import_shrink, 0},
    {"Sigmoid", 1, 1, 1, 1, ON_FLOAT, 1, import_scalar_op, SCALAR_SIGMOID},
    {"Sign", 9, 1, 1, 1, ON_NUMBER, 1, import_sign, 0},
    {"Sin", 7, 1, 1, 1, ON_FLOAT, 1, import_scalar_op, SCALAR_SIN},
    {"Sqrt", 1, 1, 1, 1, ON_FLOAT, 1, import_scalar_op, SCALAR_SQRT},
    {"Sub", 1, 2, 2, 1, ON_NUMBER, 2, import_scalar_op, SCALAR_SUBTRACT},
    {"Sum", 1, 1, MANY, 1, ON_FLOAT, MANY, import_variadic, SCALAR_ADD},
    {"Tan", 7, 1, 1, 1, ON_FLOAT, 1, import_scalar_op, SCALAR_TAN},
    {"Tanh", 1, 1, 1, 1, ON_FLOAT, 1, import_scalar_op, SCALAR_TANH},
    {"Where", 9, 3, 3, 1, ON_BOOL, 1, import_where, 0},
    {"Xor", 1, 2, 2, 1, ON_BOOL, 2, import_scalar_op, SCALAR_XOR},
};

const OperatorTable onnx_elementwise_table = {"", "Elementwise", rows, COUNT_OF(rows)};
