// ONNX Runtime's operators that dequantise their inputs, apply an operator of the default domain, and quantise.
#include <string.h>

#include "import/onnx/operators/quantization.h"
#include "ops/view.h"

// The last in which the reductions have their axes as an attribute.
enum { WRAPPED_OPSET = 17 };

Value *node_delegate_spatial(Node *node, const char *name, Value *input, Value *weights) {
  if (!input || !node_check_rank(node, 0, 3, MAX_RANK)) return NULL;
  int channel_axis = node_integer(node, "channels_last", 0) ? input->shape.rank - 1 : 1;
  Value *inputs[] = {tensor_move_axis(node->builder, input, channel_axis, 1), weights};
  return tensor_move_axis(node->builder, node_delegate(node, name, WRAPPED_OPSET, weights ? 2 : 1, inputs), 1,
                          channel_axis);
}

static const char *wrapped_name(const Node *node) { return node->proto->op_type + strlen("QLinear"); }

// Dequantises `count` operands that follow each other from input `first`.
static bool dequantize_operands(Node *node, int first, int count, Value **values) {
  for (int i = 0; i < count; i++) {
    if (!(values[i] = node_dequantize(node, operand_at(first + 3 * i)))) return false;
  }
  return true;
}

static Value *wrap(Node *node, int opset) {
  Value *value = node_dequantize(node, operand_at(0));
  if (value) value = node_delegate(node, wrapped_name(node), opset, 1, &value);
  return node_quantize(node, value, result_at(3), node->inputs[0]->type);
}

static Value *import_plain(Node *node) { return wrap(node, WRAPPED_OPSET); }

static Value *import_softmax(Node *node) {
  const AttributeProto *opset = node_required_attribute(node, "opset", ATTRIBUTE_INTEGER);
  if (!opset) return NULL;
  // The default is the last axis in any opset, and for that one their meanings agree.
  bool flattens = opset->integer < 13 && node_attribute(node, "axis", ATTRIBUTE_INTEGER);
  return wrap(node, flattens ? 12 : WRAPPED_OPSET);
}

static Value *import_pool(Node *node) {
  Value *result = node_delegate_spatial(node, wrapped_name(node), node_dequantize(node, operand_at(0)), NULL);
  return node_quantize(node, result, result_at(3), node->inputs[0]->type);
}

static Value *import_where(Node *node) {
  Value *values[3] = {node->inputs[0]};
  if (!dequantize_operands(node, 1, 2, values + 1)) return NULL;
  Value *result = node_delegate(node, "Where", WRAPPED_OPSET, 3, values);
  return node_quantize(node, result, result_at(7), node->inputs[1]->type);
}

static Value *import_concat(Node *node) {
  int count = node->input_count / 3;
  if (!count || node->input_count % 3 != 2) {
    return REJECT(node->builder, "expected two inputs and then three for each part, found %d", node->input_count);
  }
  Value **parts = NEW_ARRAY(&node->context->scratch, Value *, count);
  if (!dequantize_operands(node, 2, count, parts)) return NULL;
  // Each part is quantised on its own, so that it is codes that are joined.
  for (int i = 0; i < count; i++) {
    if (!(parts[i] = node_quantize(node, parts[i], result_at(0), node->inputs[1]->type))) return NULL;
  }
  return node_delegate(node, "Concat", WRAPPED_OPSET, count, parts);
}

static Value *import_embed_normalization(Node *node) {
  enum { FIRST_CODES = 2, SEGMENTS = 4, MASK = 7, FIRST_SCALE, FIRST_ZERO_POINT = 13, TENSOR_COUNT = 5 };
  Value *inputs[] = {node->inputs[0], node->inputs[1], [MASK] = node->inputs[MASK]};
  if (inputs[1] && !check_type(node->builder, "the segment ids", inputs[1], inputs[0]->type)) return NULL;
  for (int i = 0; i < TENSOR_COUNT; i++) {
    QuantizedInputs tensor = {FIRST_CODES + i, FIRST_SCALE + i, FIRST_ZERO_POINT + i};
    if (tensor.codes == SEGMENTS && !node->inputs[SEGMENTS]) continue;
    if (!(inputs[tensor.codes] = node_dequantize(node, tensor))) return NULL;
  }
  return node_delegate(node, "EmbedLayerNormalization", node->opset, COUNT_OF(inputs), inputs);
}

static const Operator rows[] = {
    {"QEmbedLayerNormalization", 1, 1, 18, 2, ON_INTEGER, 1, import_embed_normalization, 0},
    {"QLinearAveragePool", 1, 2, 5, 1, ON_INTEGER, 1, import_pool, 0},
    {"QLinearConcat", 1, 5, MANY, 1, ON_FLOAT, 1, import_concat, 0},
    {"QLinearLeakyRelu", 1, 2, 5, 1, ON_INTEGER, 1, import_plain, 0},
    {"QLinearReduceMean", 1, 2, 5, 1, ON_INTEGER, 1, import_plain, 0},
    {"QLinearSigmoid", 1, 2, 5, 1, ON_INTEGER, 1, import_plain, 0},
    {"QLinearSoftmax", 1, 2, 5, 1, ON_INTEGER, 1, import_softmax, 0},
    {"QLinearWhere", 1, 3, 9, 1, ON_BOOL, 1, import_where, 0},
};

const OperatorTable onnx_quantized_wrappers_table = {"com.microsoft", "Quantisation", rows, COUNT_OF(rows)};
