// Normalisations that ONNX Runtime fuses with the sums and the look-ups before them.
#include "import/onnx/operators.h"
#include "ops/activation.h"
#include "ops/broadcast.h"
#include "ops/gather.h"
#include "ops/normalization.h"
#include "ops/view.h"

static const float LAYER_EPSILON = 1e-12F, GROUP_EPSILON = 1e-5F;

// `sum` plus `term` (optional), which must broadcast to it. The result has the type that `sum` is computed in.
static Value *add_term(Node *node, Value *sum, const char *subject, Value *term) {
  Context *context = node->context;
  if (!sum || !term) return sum;
  const Shape *shape = &sum->shape;
  if (!check_broadcasts_to(node->builder, subject, term, shape)) return NULL;
  Scalar *element = broadcast_read_widened(context, sum, shape);
  Scalar *addend = scalar_convert(context, element->type, broadcast_read(context, term, shape));
  return build_map(node->builder, shape, scalar_binary(context, SCALAR_ADD, element, addend));
}

static Value *normalize_rows(Node *node, Value *sum, Value *scale, Value *bias, Moments *moments, bool is_centred) {
  double epsilon = node_float(node, "epsilon", LAYER_EPSILON);
  *moments = tensor_moments(node->builder, sum, axis_bit(sum->shape.rank - 1), epsilon, is_centred);
  return tensor_normalize(node->builder, sum, *moments, scale, bias);
}

// The variant says whether it is centred, and so has a beta.
static Value *import_skip_normalization(Node *node) {
  enum { INPUT, SKIP, GAMMA, BETA };
  enum { MEAN = 1, INVERSE_DEVIATION, SUM };
  Value **inputs = node->inputs;
  bool is_centred = node->variant;
  if (!node_check_rank(node, INPUT, 1, MAX_RANK)) return NULL;
  // The bias goes first, so that it joins the product that the input usually is.
  Value *sum = add_term(node, inputs[INPUT], "the bias", inputs[BETA + is_centred]);
  sum = add_term(node, sum, "the skip", inputs[SKIP]);
  Moments moments;
  Value *result =
      sum ? normalize_rows(node, sum, inputs[GAMMA], is_centred ? inputs[BETA] : NULL, &moments, is_centred) : NULL;
  if (!result) return NULL;
  Value *inverse = node->outputs[INVERSE_DEVIATION] =
      tensor_convert(node->builder, moments.inverse_deviation, TYPE_F32);
  node->outputs[MEAN] = is_centred
                            ? tensor_convert(node->builder, moments.mean, TYPE_F32)
                            : build_map(node->builder, &inverse->shape, scalar_number(node->context, TYPE_F32, 0));
  node->outputs[SUM] = tensor_convert(node->builder, sum, result->type);
  return result;
}

// The rows of input `table` that `ids` name.
static Value *look_up(Node *node, int table, const char *subject, Value *ids) {
  Context *context = node->context;
  if (!node_check_rank(node, table, 2, 2) ||
      !check_type(node->builder, "an embedding", node->inputs[table], node->inputs[2]->type))
    return NULL;
  if (!type_is_signed(ids->type) || ids->shape.rank != 2) {
    return REJECT(node->builder, "expected signed integers of 2 dimensions as %s, found %s%s", subject,
                  type_info[ids->type].spelling, describe_shape(context, &ids->shape));
  }
  check_between(node->builder, subject, ids, expr_constant(context, 0),
                expr_offset(context, node->inputs[table]->shape.extents[0], -1));
  return tensor_take(node->builder, node->inputs[table], ids, 0);
}

// The number of ones in each row of `mask` (optional), which has shape `tokens`.
static Value *count_words(Node *node, Value *mask, const Shape *tokens) {
  Context *context = node->context;
  Reduction reduction = reduction_over(context, tokens, axis_bit(1), false);
  if (!mask) return build_map(node->builder, &reduction.shape, scalar_integer(context, TYPE_I32, 0));
  if (!check_extents(node->builder, "the mask", &mask->shape, tokens)) return NULL;
  Scalar *is_word = scalar_binary(context, SCALAR_EQUAL, scalar_read(context, mask, reduction.indices),
                                  scalar_integer(context, mask->type, 1));
  return reduction_build(node->builder, &reduction, SCALAR_ADD, scalar_convert(context, TYPE_I32, is_word),
                         scalar_accumulator(context, TYPE_I32, 0));
}

static Value *import_embed_normalization(Node *node) {
  enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };
  Builder *builder = node->builder;
  Value **inputs = node->inputs;
  node_attribute(node, "mask_index_type", ATTRIBUTE_INTEGER);
  if (!inputs[WORDS] || !inputs[POSITIONS] || !inputs[GAMMA] || !inputs[BETA] ||
      !inputs[SEGMENT_IDS] != !inputs[SEGMENTS])
    return REJECT(builder,
                  "expected two embeddings, gamma, beta, and segments with their embedding, found one missing");
  if (!node_check_floats(node, WORDS)) return NULL;
  ElementType type = inputs[WORDS]->type;
  Value *sum = look_up(node, WORDS, "word ids", inputs[IDS]), *position_ids = inputs[POSITION_IDS];
  if (!sum || !check_type(builder, "gamma", inputs[GAMMA], type)) return NULL;
  const Shape *tokens = &inputs[IDS]->shape;
  if (!position_ids)
    position_ids =
        tensor_iota(builder, TYPE_I64, &(Shape){2, {expr_constant(node->context, 1), tokens->extents[1]}}, 1);
  Value *positions = look_up(node, POSITIONS, "positions", position_ids);
  sum = positions ? add_term(node, sum, "the positions' embeddings", positions) : NULL;
  if (sum && inputs[SEGMENTS]) {
    Value *segments = look_up(node, SEGMENTS, "segment ids", inputs[SEGMENT_IDS]);
    sum = segments ? add_term(node, sum, "the segments' embeddings", segments) : NULL;
  }
  node->outputs[1] = sum ? count_words(node, inputs[MASK], tokens) : NULL;
  if (!node->outputs[1]) return NULL;
  node->outputs[2] = tensor_convert(builder, sum, type);
  return normalize_rows(node, sum, inputs[GAMMA], inputs[BETA], &(Moments){0}, true);
}

// `value` (optional) is [channels], or [batch, channels] if `rank` is 2. Makes it broadcast to the input.
static bool align_with_channels(Node *node, Value **value, int rank, int channel_axis) {
  if (!*value) return true;
  Shape shape = node->inputs[0]->shape;
  Shape expected = {rank, {shape.extents[0]}};
  expected.extents[rank - 1] = shape.extents[channel_axis];
  if (!check_extents(node->builder, "what goes with each channel", &(*value)->shape, &expected)) return false;
  for (int i = rank - 1; i < shape.rank; i++) {
    if (i != channel_axis) shape.extents[i] = expr_constant(node->context, 1);
  }
  *value = tensor_reshape(node->builder, *value, &shape);
  return *value;
}

static Value *import_group_normalization(Node *node) {
  enum { INPUT, GAMMA, BETA, SKIP, BIAS };
  Builder *builder = node->builder;
  Value **inputs = node->inputs, *sum = inputs[INPUT];
  int axis = node_integer(node, "channels_last", 1) ? 3 : 1;
  if (!node_check_rank(node, INPUT, 4, 4) || !node_check_floats(node, GAMMA)) return NULL;
  if (node->input_count > SKIP) {
    if ((inputs[SKIP]->shape.rank == 2 && !align_with_channels(node, &inputs[SKIP], 2, axis)) ||
        !align_with_channels(node, &inputs[BIAS], 1, axis))
      return NULL;
    sum = add_term(node, add_term(node, sum, "the skip", inputs[SKIP]), "the bias", inputs[BIAS]);
    if (!sum) return NULL;
    node->outputs[1] = tensor_convert(builder, sum, inputs[INPUT]->type);
  }
  Value *result = tensor_group_normalize(builder, sum, axis, node_integer(node, "groups", 0),
                                         node_float(node, "epsilon", GROUP_EPSILON), sum->shape.extents[axis],
                                         inputs[GAMMA], inputs[BETA]);
  if (result && node_integer(node, "activation", 0))
    result = tensor_activate(builder, (Activation){ACTIVATION_SWISH, 1, 0}, result);
  return result ? tensor_convert(builder, result, inputs[INPUT]->type) : NULL;
}

static const Operator rows[] = {
    {"EmbedLayerNormalization", 1, 1, 9, 3, ON_INTEGER, 2, import_embed_normalization, 0},
    {"GroupNorm", 1, 3, 3, 1, ON_FLOAT, 1, import_group_normalization, 0},
    {"SkipGroupNorm", 1, 4, 5, 2, ON_FLOAT, 1, import_group_normalization, 0},
    {"SkipLayerNormalization", 1, 3, 5, 4, ON_FLOAT, 5, import_skip_normalization, true},
    {"SkipSimplifiedLayerNormalization", 1, 3, 4, 4, ON_FLOAT, 4, import_skip_normalization, false},
};

const OperatorTable onnx_microsoft_normalizations_table = {"com.microsoft", "Normalisation", rows, COUNT_OF(rows)};
