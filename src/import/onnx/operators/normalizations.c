// The normalisation layers, for inference.
#include "import/onnx/operators.h"
#include "import/onnx/tensor.h"
#include "ops/broadcast.h"
#include "ops/normalization.h"
#include "ops/view.h"

static double epsilon_of(Node *node) { return node_float(node, "epsilon", 1e-5F); }

static bool check_floats(Node *node, int input) {
  ElementType type = node->inputs[input]->type;
  return type_is_float(type) ||
         REJECT(node->builder, "expected floats as input %d, found %s", input, type_info[type].spelling);
}

// `stash_type` is the type of the statistics as outputs. They are computed in at least f32 whatever it says.
static Value *normalize_trailing_axes(Node *node, bool is_centred) {
  enum { DATA_TYPE_FLOAT = 1 };
  Context *context = node->context;
  Value *input = node->inputs[0];
  int axis;
  ElementType stash_type;
  if (!node_axis(node, -1, &axis) || !check_floats(node, 1) ||
      !onnx_check_element_type(context, node->builder->location, node_integer(node, "stash_type", DATA_TYPE_FLOAT),
                               &stash_type)) {
    return NULL;
  }
  Moments moments =
      tensor_moments(node->builder, input, axes_between(axis, input->shape.rank), epsilon_of(node), is_centred);
  for (int i = 1; i < node->output_count; i++) {
    Value *moment = i == 1 && is_centred ? moments.mean : moments.inverse_deviation;
    node->outputs[i] = build_map(node->builder, &moment->shape,
                                 scalar_convert(context, stash_type, broadcast_read(context, moment, &moment->shape)));
  }
  return tensor_normalize(node->builder, input, moments, node->inputs[1], is_centred ? node->inputs[2] : NULL);
}

static Value *import_layer_normalization(Node *node) { return normalize_trailing_axes(node, true); }

static Value *import_rms_normalization(Node *node) { return normalize_trailing_axes(node, false); }

// Checks that the inputs after the first have `rank` of its dimensions, from the channels on, and makes them broadcast.
static bool align_with_channels(Node *node, int rank) {
  const Shape *input = &node->inputs[0]->shape;
  Shape expected = {.rank = rank}, aligned = {.rank = input->rank - 1};
  for (int i = 0; i < aligned.rank; i++) {
    expected.extents[i] = input->extents[1 + i];
    aligned.extents[i] = i < rank ? input->extents[1 + i] : expr_constant(node->context, 1);
  }
  for (int i = 1; i < node->input_count; i++) {
    const char *subject = arena_format(&node->context->scratch, "input %d", i);
    if (!check_floats(node, i) || !check_extents(node->builder, subject, &node->inputs[i]->shape, &expected))
      return false;
    node->inputs[i] = tensor_reshape(node->builder, node->inputs[i], &aligned);
    if (!node->inputs[i]) return false;
  }
  return true;
}

static Value *import_instance_normalization(Node *node) {
  Value *input = node->inputs[0];
  if (!node_check_rank(node, 0, 2, MAX_RANK) || !align_with_channels(node, 1)) return NULL;
  Moments moments = tensor_moments(node->builder, input, axes_between(2, input->shape.rank), epsilon_of(node), true);
  return tensor_normalize(node->builder, input, moments, node->inputs[1], node->inputs[2]);
}

static Value *import_batch_normalization(Node *node) {
  Value **inputs = node->inputs;
  node_attribute(node, "momentum", ATTRIBUTE_FLOAT);
  bool is_training = node_integer(node, "training_mode", 0);
  for (int i = 1; i < node->output_count; i++) is_training |= node_wants_output(node, i);
  if (is_training) return REJECT(node->builder, "expected inference, found training mode");
  bool is_per_element = node->opset < 9 && !node_integer(node, "spatial", 1);
  if (!node_check_rank(node, 0, 2, MAX_RANK) ||
      !align_with_channels(node, is_per_element ? inputs[0]->shape.rank - 1 : 1))
    return NULL;
  return tensor_batch_normalize(node->builder, inputs[0],
                                &(BatchStatistics){inputs[1], inputs[2], inputs[3], inputs[4], epsilon_of(node)});
}

// ONNX Runtime adds SimplifiedLayerNormalization to the default domain, and LayerNormalization before opset 17.
static const Operator rows[] = {
    {"BatchNormalization", 1, 5, 5, 5, ON_FLOAT, 1, import_batch_normalization, 0},
    {"InstanceNormalization", 1, 3, 3, 1, ON_FLOAT, 3, import_instance_normalization, 0},
    {"LayerNormalization", 1, 2, 3, 3, ON_FLOAT, 3, import_layer_normalization, 0},
    {"RMSNormalization", 23, 2, 2, 1, ON_FLOAT, 1, import_rms_normalization, 0},
    {"SimplifiedLayerNormalization", 1, 2, 2, 2, ON_FLOAT, 1, import_rms_normalization, 0},
};

const OperatorTable onnx_normalizations_table = {"", "Normalisation", rows, COUNT_OF(rows)};
