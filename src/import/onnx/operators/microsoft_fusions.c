// ONNX Runtime's fusions of products, biases and activations. Each becomes its parts again, for the passes to fuse.
#include <math.h>
#include <string.h>

#include "import/onnx/operators.h"
#include "ops/activation.h"
#include "ops/broadcast.h"
#include "ops/contraction.h"
#include "ops/softmax.h"
#include "ops/view.h"

static Value *combine(Node *node, ScalarOpcode opcode, Value *value, Scalar *operand) {
  Scalar *element = broadcast_read(node->context, value, &value->shape);
  return build_map(node->builder, &value->shape, scalar_binary(node->context, opcode, element, operand));
}

// `addend` has the shape of `value`, or is NULL.
static Value *add_residual(Node *node, Value *value, Value *addend) {
  if (!value || !addend) return value;
  addend = tensor_conform(node->builder, "the residual", addend, &value->shape);
  return addend ? combine(node, SCALAR_ADD, value, broadcast_read(node->context, addend, &value->shape)) : NULL;
}

// The variant is the ActivationKind.
static Value *activate_with_bias(Node *node, Value *value, Value *bias) {
  if (value) value = tensor_add_bias(node->builder, value, bias);
  return value ? tensor_activate(node->builder, (Activation){.kind = node->variant}, value) : NULL;
}

static Value *import_gelu(Node *node) {
  return activate_with_bias(node, node->inputs[0], node->input_count > 1 ? node->inputs[1] : NULL);
}

static Value *import_gemm_gelu(Node *node) {
  Value **inputs = node->inputs;
  return activate_with_bias(node, tensor_matmul(node->builder, inputs[0], inputs[1], inputs[0]->type), inputs[2]);
}

static Value *import_quick_gelu(Node *node) {
  return tensor_activate(node->builder, (Activation){ACTIVATION_SWISH, node_float(node, "alpha", 1.702F), 0},
                         node->inputs[0]);
}

// The second half of the last dimension gates the first.
static Value *import_bias_split_gelu(Node *node) {
  Context *context = node->context;
  if (!node_check_rank(node, 0, 1, MAX_RANK)) return NULL;
  int axis = node->inputs[0]->shape.rank - 1;
  Expr *width = node->inputs[0]->shape.extents[axis], *half = expr_divide(context, width, expr_constant(context, 2));
  Value *sum = tensor_add_bias(node->builder, node->inputs[0], node->inputs[1]);
  if (!sum || !check_divides(node->builder, "features", width, 2)) return NULL;
  Value *value = tensor_slice_axis(node->builder, sum, axis, (Span){expr_constant(context, 0), half, 1});
  Value *gate = tensor_slice_axis(node->builder, sum, axis, (Span){half, half, 1});
  return tensor_gate(node->builder, (Activation){.kind = ACTIVATION_GELU}, gate, value);
}

static Value *import_bias_add(Node *node) {
  return add_residual(node, tensor_add_bias(node->builder, node->inputs[0], node->inputs[1]), node->inputs[2]);
}

// Each row of the bias serves a run of adjacent rows of the data, or else the rows repeat as a whole.
static Value *import_bias_softmax(Node *node) {
  Context *context = node->context;
  Value *data = node->inputs[0];
  bool serves_runs = node_integer(node, "is_inner_broadcast", 0);
  int axis;
  if (!node_axis(node, 1, &axis)) return NULL;
  Expr *width = expr_product(context, data->shape.rank - axis, data->shape.extents + axis);
  Value *bias = tensor_reshape_inferring(node->builder, node->inputs[1], &(Shape){2, {NULL, width}}, 0);
  if (!bias) return NULL;
  Shape grid = {3, {bias->shape.extents[0], bias->shape.extents[0], width}};
  Value *rows = tensor_reshape_inferring(node->builder, data, &grid, serves_runs);
  if (!rows) return NULL;
  Expr **at = shape_variables(context, &rows->shape);
  rows = combine(node, SCALAR_ADD, rows, scalar_read(context, bias, (Expr *[]){at[!serves_runs], at[2]}));
  return tensor_reshape(node->builder, tensor_softmax(node->builder, rows, axis_bit(2)), &data->shape);
}

// Transposing the batch moves the first dimension to just before the last.
static Value *transposed_operand(Node *node, int input, const char *of_batch, const char *of_matrix) {
  Value *value = node->inputs[input];
  int rank = value->shape.rank, order[MAX_RANK];
  bool moves_batch = node_integer(node, of_batch, 0), swaps = node_integer(node, of_matrix, 0);
  if (moves_batch && !node_check_rank(node, input, 3, MAX_RANK)) return NULL;
  if (rank < 2) return value;
  for (int i = 0; i < rank - 2; i++) order[i] = i + moves_batch;
  order[rank - 2 + swaps] = moves_batch ? 0 : rank - 2;
  order[rank - 1 - swaps] = rank - 1;
  return tensor_transpose(node->builder, value, order);
}

static Value *import_fused_matmul(Node *node) {
  Value *left = transposed_operand(node, 0, "transBatchA", "transA");
  Value *right = left ? transposed_operand(node, 1, "transBatchB", "transB") : NULL;
  Value *product = right ? tensor_matmul(node->builder, left, right, type_computed_in(left->type)) : NULL;
  if (!product) return NULL;
  Scalar *alpha = scalar_number(node->context, product->type, node_float(node, "alpha", 1));
  return tensor_convert(node->builder, combine(node, SCALAR_MULTIPLY, product, alpha), left->type);
}

// The opset whose operators these extend.
enum { BASE_OPSET = 16 };

// These were here before the default domain had them.
static Value *import_as_namesake(Node *node) {
  return node_delegate(node, node->proto->op_type, BASE_OPSET, node->input_count, node->inputs);
}

static Value *apply_named_activation(Node *node, Value *value, int count, const float *parameters) {
  const AttributeProto *name = node_attribute(node, "activation", ATTRIBUTE_STRING);
  if (!value || !name || !*name->string) return value;
  if (!strcmp(name->string, "Clip")) {
    Context *context = node->context;
    if (count != 2) return REJECT(node->builder, "expected 2 bounds to clip to, found %d", count);
    return build_map(node->builder, &value->shape,
                     formula_clamp(context, broadcast_read(context, value, &value->shape),
                                   scalar_number(context, value->type, parameters[0]),
                                   scalar_number(context, value->type, parameters[1])));
  }
  Activation activation;
  if (!node_named_activation(node, name->string, &activation)) return NULL;
  if (count > 0 && !isnan(parameters[0])) activation.alpha = parameters[0];
  if (count > 1 && !isnan(parameters[1])) activation.beta = parameters[1];
  return tensor_activate(node->builder, activation, value);
}

static Value *import_fused_gemm(Node *node) {
  float parameters[] = {(float)node_float(node, "activation_alpha", NAN),
                        (float)node_float(node, "activation_beta", node_float(node, "activation_gamma", NAN))};
  return apply_named_activation(node, node_delegate(node, "Gemm", BASE_OPSET, 3, node->inputs), COUNT_OF(parameters),
                                parameters);
}

static Value *import_fused_convolution(Node *node) {
  const AttributeProto *given = node_attribute(node, "activation_params", ATTRIBUTE_FLOATS);
  FloatList parameters = given ? given->numbers : (FloatList){0};
  Value *sum = add_residual(node, node_delegate(node, "Conv", BASE_OPSET, 3, node->inputs), node->inputs[3]);
  return apply_named_activation(node, sum, parameters.count, parameters.items);
}

// The weights have their channels last too.
static Value *import_channels_last_convolution(Node *node) {
  int last = node->inputs[0]->shape.rank - 1;
  if (!node_check_rank(node, 0, 3, MAX_RANK) || !node_check_rank(node, 1, last + 1, last + 1)) return NULL;
  for (int i = 0; i < 2; i++) node->inputs[i] = tensor_move_axis(node->builder, node->inputs[i], last, 1);
  Value *result = node_delegate(node, "Conv", BASE_OPSET, 3, node->inputs);
  return tensor_move_axis(node->builder, result, 1, last);
}

static const Operator rows[] = {
    {"BiasAdd", 1, 3, 3, 1, ON_FLOAT, 3, import_bias_add, 0},
    {"BiasGelu", 1, 2, 2, 1, ON_FLOAT, 2, import_gelu, ACTIVATION_GELU},
    {"BiasSoftmax", 1, 2, 2, 1, ON_FLOAT, 2, import_bias_softmax, 0},
    {"BiasSplitGelu", 1, 2, 2, 1, ON_FLOAT, 2, import_bias_split_gelu, 0},
    {"FastGelu", 1, 1, 2, 1, ON_FLOAT, 2, import_gelu, ACTIVATION_GELU_BY_TANH},
    {"FusedConv", 1, 2, 4, 1, ON_FLOAT, 4, import_fused_convolution, 0},
    {"FusedGemm", 1, 2, 3, 1, ON_FLOAT, 3, import_fused_gemm, 0},
    {"FusedMatMul", 1, 2, 2, 1, ON_FLOAT, 2, import_fused_matmul, 0},
    {"GatherND", 1, 2, 2, 1, ON_ANY, 1, import_as_namesake, 0},
    {"Gelu", 1, 1, 1, 1, ON_FLOAT, 1, import_gelu, ACTIVATION_GELU},
    {"GemmFastGelu", 1, 2, 3, 1, ON_FLOAT, 3, import_gemm_gelu, ACTIVATION_GELU_BY_TANH},
    {"GridSample", 1, 2, 2, 1, ON_FLOAT, 1, import_as_namesake, 0},
    {"NhwcConv", 1, 2, 3, 1, ON_FLOAT, 3, import_channels_last_convolution, 0},
    {"QuickGelu", 1, 1, 1, 1, ON_FLOAT, 1, import_quick_gelu, 0},
    {"TransposeMatMul", 1, 2, 2, 1, ON_FLOAT, 2, import_fused_matmul, 0},
    {"Trilu", 1, 1, 2, 1, ON_ANY, 1, import_as_namesake, 0},
};

const OperatorTable onnx_microsoft_fusions_table = {"com.microsoft", "Fusions and forerunners", rows, COUNT_OF(rows)};
