// ONNX Runtime's sums, products and means of codes. The scales are folded into a few factors, in the order in which its
// kernels round: a code that differs by one in an early layer changes most codes of a late one.
#include "import/onnx/operators/quantization.h"
#include "ops/arithmetic.h"
#include "ops/broadcast.h"

typedef struct {
  Scalar *scale, *zero_point;
} Parameters;

static bool read_parameters(Node *node, QuantizedInputs inputs, Parameters *parameters) {
  Math m = {node->context, TYPE_F32};
  Quantization given;
  if (!node_quantization(node, inputs, NULL, PER_TENSOR, &given)) return false;
  if (given.zero_point && !check_type(node->builder, "each zero point", given.zero_point, node->inputs[0]->type))
    return false;
  parameters->scale = converted(m, scalar_read(m.context, given.scale, NULL));
  parameters->zero_point =
      given.zero_point ? converted(m, scalar_read(m.context, given.zero_point, NULL)) : number(m, 0);
  return true;
}

// A factor as a tensor of its own, so that it is not computed again for each element.
static Scalar *computed_once(Node *node, Scalar *factor) {
  return scalar_read(node->context, build_map(node->builder, &(Shape){0}, factor), NULL);
}

static Value *build_codes(Node *node, const Shape *shape, Scalar *steps) {
  Scalar *rounded = scalar_unary(node->context, SCALAR_ROUND_EVEN, steps);
  return build_map(node->builder, shape, scalar_convert(node->context, node->inputs[0]->type, rounded));
}

typedef struct {
  Shape shape;
  Scalar *codes[2];  // As f32.
  Parameters operands[2], result;
} Binary;

static bool read_binary(Node *node, Binary *binary) {
  if (!read_parameters(node, operand_at(0), &binary->operands[0]) ||
      !read_parameters(node, operand_at(3), &binary->operands[1]) ||
      !read_parameters(node, result_at(6), &binary->result) ||
      !check_type(node->builder, "input 3, like input 0,", node->inputs[3], node->inputs[0]->type) ||
      !broadcast_operands(node->builder, 2, (Value *[]){node->inputs[0], node->inputs[3]}, &binary->shape,
                          binary->codes)) {
    return false;
  }
  for (int i = 0; i < 2; i++) binary->codes[i] = scalar_convert(node->context, TYPE_F32, binary->codes[i]);
  return true;
}

// The operand that is added last is the first, unless only the second varies along the innermost dimension.
static int added_last(const Binary *sum) {
  VariableSet first = sum->codes[0]->variables, second = sum->codes[1]->variables;
  return (second & ~first) > first;
}

static Value *import_add(Node *node) {
  Math m = {node->context, TYPE_F32};
  Binary sum;
  if (!read_binary(node, &sum)) return NULL;
  int last = added_last(&sum), first = !last;
  Scalar *ratios[2];
  for (int i = 0; i < 2; i++) ratios[i] = computed_once(node, divide(m, sum.operands[i].scale, sum.result.scale));
  Scalar *excess = multiply_add(m, ratios[last], sum.operands[last].zero_point,
                                multiply(m, ratios[first], sum.operands[first].zero_point));
  Scalar *steps = computed_once(node, subtract(m, sum.result.zero_point, excess));
  steps = multiply_add(m, sum.codes[first], ratios[first], steps);
  return build_codes(node, &sum.shape, multiply_add(m, sum.codes[last], ratios[last], steps));
}

static Value *import_multiply(Node *node) {
  Math m = {node->context, TYPE_F32};
  Binary product;
  if (!read_binary(node, &product)) return NULL;
  const Parameters *operands = product.operands;
  Scalar *factor =
      computed_once(node, divide(m, multiply(m, operands[0].scale, operands[1].scale), product.result.scale));
  Scalar *steps = multiply(m, subtract(m, product.codes[0], operands[0].zero_point),
                           subtract(m, product.codes[1], operands[1].zero_point));
  return build_codes(node, &product.shape, add(m, multiply(m, steps, factor), product.result.zero_point));
}

static Value *import_global_average(Node *node) {
  Math m = {node->context, TYPE_F32};
  Value *input = node->inputs[0];
  Parameters operand, result;
  if (!node_check_rank(node, 0, 3, MAX_RANK) || !read_parameters(node, operand_at(0), &operand) ||
      !read_parameters(node, result_at(3), &result)) {
    return NULL;
  }
  int first = node_integer(node, "channels_last", 0) ? 1 : 2;
  Reduction image = reduction_over(m.context, &input->shape, axes_between(first, first + input->shape.rank - 2), true);
  Math whole = {m.context, TYPE_I32};
  Scalar *term = subtract(whole, converted(whole, scalar_read(m.context, input, image.indices)),
                          converted(whole, operand.zero_point));
  Value *sums = reduction_build(node->builder, &image, SCALAR_ADD, term, scalar_accumulator(m.context, whole.type, 0));
  Scalar *size = size_of(m, shape_element_count(m.context, &image.reduced));
  Scalar *factor = computed_once(node, divide(m, operand.scale, multiply(m, result.scale, size)));
  Scalar *steps = multiply(m, converted(m, broadcast_read(m.context, sums, &sums->shape)), factor);
  return node_quantize(node, build_map(node->builder, &sums->shape, steps), (QuantizedInputs){NO_INPUT, NO_INPUT, 4},
                       input->type);
}

static const Operator rows[] = {
    {"QLinearAdd", 1, 2, 8, 1, ON_INTEGER, 1, import_add, 0},
    {"QLinearGlobalAveragePool", 1, 2, 5, 1, ON_INTEGER, 1, import_global_average, 0},
    {"QLinearMul", 1, 2, 8, 1, ON_INTEGER, 1, import_multiply, 0},
};

const OperatorTable onnx_quantized_arithmetic_table = {"com.microsoft", "Quantisation", rows, COUNT_OF(rows)};
