// Matrix products and convolutions of quantised tensors. Each is an ordinary contraction of codes less their zero
// points, in i32. The scales, which are constant along the sum, are applied after it as one factor.
#include "import/onnx/heads.h"
#include "import/onnx/operators/quantization.h"
#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/contraction.h"
#include "ops/view.h"

typedef struct {
  Value *codes;
  Quantization quantization;
} Operand;

// `axis` is the one that a vector of scales or zero points runs along.
static bool read_operand(Node *node, QuantizedInputs inputs, int axis, Operand *operand) {
  Value *codes = operand->codes = node->inputs[inputs.codes];
  return check_code_type(node, codes->type) &&
         node_quantization(node, inputs, &codes->shape, axis, &operand->quantization);
}

// An operand of a matrix product, whose rows (on the left) or columns (on the right) may each have their own scale.
static bool read_matrix(Node *node, QuantizedInputs inputs, bool is_left, Operand *operand) {
  int rank = node->inputs[inputs.codes]->shape.rank;
  if (!read_operand(node, inputs, rank < 2 ? PER_TENSOR : rank - 1 - is_left, operand)) return false;
  const Value *scale = operand->quantization.scale;
  return !scale || scale->shape.rank < 2 ||
         check_extent(node->builder, "the number of scales along the sum",
                      scale->shape.extents[scale->shape.rank - 2 + is_left], expr_constant(node->context, 1));
}

static ElementType sum_type(const Operand *left, const Operand *right) {
  return type_is_float(left->codes->type) || type_is_float(right->codes->type) ? TYPE_F32 : TYPE_I32;
}

static Value *center(Builder *builder, const Operand *operand, ElementType type) {
  return tensor_dequantize(builder, operand->codes, (Quantization){.zero_point = operand->quantization.zero_point},
                           type);
}

static Value *multiply_codes(Builder *builder, const Operand *left, const Operand *right) {
  ElementType type = sum_type(left, right);
  Value *rows = center(builder, left, type);
  return tensor_matmul(builder, rows, center(builder, right, type), type);
}

// `addend` is optional, and must broadcast. NULL gives NULL.
static Value *add_to_sums(Builder *builder, Value *sums, Value *addend) {
  if (!sums || !addend) return sums;
  Math m = {builder->context, sums->type};
  const Shape *shape = &sums->shape;
  if (!check_broadcasts_to(builder, "the bias", addend, shape)) return NULL;
  Scalar *term = scalar_convert(m.context, m.type, broadcast_read(m.context, addend, shape));
  return build_map(builder, shape, add(m, broadcast_read(m.context, sums, shape), term));
}

// As tensor_scale_sums, and then to codes, by the scale at input `first` and the zero point after it.
static Value *requantize(Node *node, Value *sums, double alpha, Value *left, Value *right, int first) {
  Quantization result;
  if (!node_quantization(node, (QuantizedInputs){NO_INPUT, first, NO_INPUT}, NULL, PER_TENSOR, &result)) return NULL;
  return node_quantize(node, tensor_scale_sums(node->builder, sums, alpha, left, right, result.scale),
                       (QuantizedInputs){NO_INPUT, NO_INPUT, first + 1}, node->inputs[0]->type);
}

// A product with a vector lacks the dimension that the other operand's scales have for it.
static Value *scale_in_product(Builder *builder, const Operand *operand, bool is_left, const Operand *other) {
  Value *scale = operand->quantization.scale;
  if (other->codes->shape.rank > 1 || scale->shape.rank < 2) return scale;
  return tensor_select(builder, scale, scale->shape.rank - 2 + is_left, expr_constant(builder->context, 0));
}

static Value *import_matmul_integer(Node *node) {
  Operand left, right;
  if (!read_matrix(node, (QuantizedInputs){0, NO_INPUT, 2}, true, &left) ||
      !read_matrix(node, (QuantizedInputs){1, NO_INPUT, 3}, false, &right)) {
    return NULL;
  }
  Value *sums = multiply_codes(node->builder, &left, &right);
  bool is_unsigned = left.codes->type == TYPE_U16 && right.codes->type == TYPE_U16;
  return sums && is_unsigned ? tensor_convert(node->builder, sums, TYPE_U32) : sums;
}

static Value *import_qlinear_matmul(Node *node) {
  Builder *builder = node->builder;
  Operand left, right;
  if (!read_matrix(node, operand_at(0), true, &left) || !read_matrix(node, operand_at(3), false, &right)) return NULL;
  Value *row_scales = scale_in_product(builder, &left, true, &right);
  Value *column_scales = scale_in_product(builder, &right, false, &left);
  return requantize(node, multiply_codes(builder, &left, &right), 1, row_scales, column_scales, 6);
}

static Value *multiply_to_floats(Node *node, const Operand *left, QuantizedInputs right_inputs, Value *bias) {
  Builder *builder = node->builder;
  Operand right;
  if (!read_matrix(node, right_inputs, false, &right)) return NULL;
  ElementType type = right.quantization.scale->type;
  if (!type_is_float(type)) return REJECT(builder, "expected floats as scales, found %s", type_info[type].spelling);
  Value *row_scales = scale_in_product(builder, left, true, &right);
  Value *column_scales = scale_in_product(builder, &right, false, left);
  Value *product =
      tensor_scale_sums(builder, multiply_codes(builder, left, &right), 1, row_scales, column_scales, NULL);
  product = add_to_sums(builder, product, bias);
  return product ? tensor_convert(builder, product, type) : NULL;
}

static Value *import_matmul_integer_to_float(Node *node) {
  Operand left;
  if (!read_matrix(node, (QuantizedInputs){0, 2, 4}, true, &left)) return NULL;
  return multiply_to_floats(node, &left, (QuantizedInputs){1, 3, 5}, node->inputs[6]);
}

static Value *import_dynamic_quantize_matmul(Node *node) {
  Operand left;
  left.codes = tensor_quantize_by_range(node->builder, node->inputs[0], &left.quantization);
  return multiply_to_floats(node, &left, operand_at(1), node->inputs[4]);
}

static Value *import_attention(Node *node) {
  enum { INPUT, WEIGHTS, BIAS, INPUT_SCALE, WEIGHT_SCALE, MASK, INPUT_ZERO_POINT, WEIGHT_ZERO_POINT, PAST };
  Operand left;
  if (!node_check_rank(node, INPUT, 3, 3) || !node_check_rank(node, WEIGHTS, 2, 2) ||
      !read_operand(node, (QuantizedInputs){INPUT, INPUT_SCALE, INPUT_ZERO_POINT}, PER_TENSOR, &left)) {
    return NULL;
  }
  Value *projected =
      multiply_to_floats(node, &left, (QuantizedInputs){WEIGHTS, WEIGHT_SCALE, WEIGHT_ZERO_POINT}, node->inputs[BIAS]);
  return projected ? node_attend_projected(node, projected, node->inputs[MASK], node->inputs[PAST], NULL) : NULL;
}

static bool check_integer_bias(Node *node, int input) {
  Value *bias = node->inputs[input];
  return !bias || check_type(node->builder, "the bias", bias, TYPE_I32);
}

static Value *import_qgemm(Node *node) {
  Builder *builder = node->builder;
  int left_axis = node_integer(node, "transA", 0) ? 0 : 1, right_axis = node_integer(node, "transB", 0) ? 1 : 0;
  double alpha = node_float(node, "alpha", 1);
  Operand left, right;
  if (!node_check_rank(node, 0, 2, 2) || !node_check_rank(node, 3, 2, 2) || !node_check_rank(node, 4, 0, 1) ||
      !check_integer_bias(node, 6) || !read_operand(node, operand_at(0), PER_TENSOR, &left) ||
      !read_operand(node, operand_at(3), 1 - right_axis, &right)) {
    return NULL;
  }
  ElementType type = sum_type(&left, &right);
  Value *rows = center(builder, &left, type), *scales = right.quantization.scale;
  Value *sums = tensor_dot_along(builder, rows, left_axis, center(builder, &right, type), right_axis, type);
  sums = add_to_sums(builder, sums, node->inputs[6]);
  if (scales->shape.rank) scales = node->inputs[4];  // The columns of the result, even where B is transposed.
  if (node->inputs[7] || node->inputs[8]) return requantize(node, sums, alpha, left.quantization.scale, scales, 7);
  return tensor_scale_sums(builder, sums, alpha, left.quantization.scale, scales, NULL);
}

// Padding stands for the zero point, since it is added to what has been centred.
static Value *convolve_codes(Node *node, QuantizedInputs input, QuantizedInputs kernel, Operand *left, Operand *right) {
  int rank = node->inputs[0]->shape.rank;
  if (!node_check_rank(node, 0, 3, MAX_RANK) || !node_check_rank(node, kernel.codes, rank, rank) ||
      !read_operand(node, input, PER_TENSOR, left) || !read_operand(node, kernel, 0, right)) {
    return NULL;
  }
  ElementType type = sum_type(left, right);
  Value *image = center(node->builder, left, type);
  return node_delegate_spatial(node, "Conv", image, center(node->builder, right, type));
}

static Value *import_conv_integer(Node *node) {
  Operand left, right;
  return convolve_codes(node, (QuantizedInputs){0, NO_INPUT, 2}, (QuantizedInputs){1, NO_INPUT, 3}, &left, &right);
}

static Value *import_qlinear_conv(Node *node) {
  Operand left, right;
  if (!check_integer_bias(node, 8) || !node_check_rank(node, 4, 0, 1)) return NULL;
  Value *sums = convolve_codes(node, operand_at(0), operand_at(3), &left, &right), *bias = node->inputs[8];
  if (!sums) return NULL;
  int channel_axis = node_integer(node, "channels_last", 0) ? sums->shape.rank - 1 : 1;
  Value *scales = node_align(node, "the scale of the weights", node->inputs[4], &sums->shape, channel_axis);
  if (!scales || (bias && !(bias = node_align(node, "the bias", bias, &sums->shape, channel_axis)))) return NULL;
  return requantize(node, add_to_sums(node->builder, sums, bias), 1, left.quantization.scale, scales, 6);
}

static const Operator rows[] = {
    {"ConvInteger", 10, 2, 4, 1, ON_INTEGER, 1, import_conv_integer, 0},
    {"MatMulInteger", 10, 2, 4, 1, ON_INTEGER, 1, import_matmul_integer, 0},
    {"QLinearConv", 10, 8, 9, 1, ON_INTEGER, 1, import_qlinear_conv, 0},
    {"QLinearMatMul", 10, 8, 8, 1, ON_NUMBER, 1, import_qlinear_matmul, 0},
};

static const Operator microsoft_rows[] = {
    {"DynamicQuantizeMatMul", 1, 3, 5, 1, ON_FLOAT, 1, import_dynamic_quantize_matmul, 0},
    {"MatMulInteger16", 1, 2, 2, 1, ON_INTEGER, 1, import_matmul_integer, 0},
    {"MatMulIntegerToFloat", 1, 4, 7, 1, ON_INTEGER, 1, import_matmul_integer_to_float, 0},
    {"QAttention", 1, 5, 9, 2, ON_INTEGER, 1, import_attention, 0},
    {"QGemm", 1, 5, 9, 1, ON_INTEGER, 1, import_qgemm, 0},
    {"QLinearConv", 1, 8, 9, 1, ON_INTEGER, 1, import_qlinear_conv, 0},
};

const OperatorTable onnx_quantized_products_table = {"", "Quantisation", rows, COUNT_OF(rows)};
const OperatorTable onnx_quantized_products_microsoft_table = {"com.microsoft", "Quantisation", microsoft_rows,
                                                               COUNT_OF(microsoft_rows)};
