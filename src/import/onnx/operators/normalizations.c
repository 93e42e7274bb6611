// The normalisation layers.
#include <inttypes.h>

#include "import/onnx/operators.h"
#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/normalization.h"
#include "ops/view.h"
#include "ops/window.h"

static double epsilon_of(Node *node) { return node_float(node, "epsilon", 1e-5F); }

// `stash_type` is the type of the statistics as outputs. They are computed in at least f32 whatever it says.
static Value *normalize_trailing_axes(Node *node, bool is_centred) {
  Value *input = node->inputs[0], *scale = node->inputs[1], *bias = is_centred ? node->inputs[2] : NULL;
  int axis;
  ElementType stash_type = TYPE_F32;
  if (!node_axis(node, -1, &axis) || !node_check_floats(node, 1) ||
      (bias && !check_type(node->builder, "the bias", bias, scale->type)) ||
      !node_element_type(node, "stash_type", &stash_type)) {
    return NULL;
  }
  Moments moments =
      tensor_moments(node->builder, input, axes_between(axis, input->shape.rank), epsilon_of(node), is_centred);
  for (int i = 1; i < node->output_count; i++) {
    Value *moment = i == 1 && is_centred ? moments.mean : moments.inverse_deviation;
    node->outputs[i] = tensor_convert(node->builder, moment, stash_type);
  }
  return tensor_normalize(node->builder, input, moments, scale, bias);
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
    if (!node_check_floats(node, i) || !check_extents(node->builder, subject, &node->inputs[i]->shape, &expected))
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

// Replaces the running statistics with those of the batch. The further outputs are the running ones, moved toward
// those, and before opset 14 then the batch's own.
static bool take_batch_statistics(Node *node, int rank, BatchStatistics *statistics) {
  Context *context = node->context;
  Builder *builder = node->builder;
  Value *input = node->inputs[0];
  AxisSet axes = axis_bit(0) | axes_between(1 + rank, input->shape.rank);
  Value *mean = tensor_moments(builder, input, axes, 0, true).mean;
  Value *measured[] = {mean, tensor_variance(builder, input, axes, mean)};
  Value **running[] = {&statistics->mean, &statistics->variance};
  Shape aligned = statistics->mean->shape, given = aligned;
  given.rank = rank;
  Math m = {context, mean->type};
  double momentum = node_float(node, "momentum", 0.9F);
  for (int i = 0; i < 2; i++) {
    Value *old = tensor_reshape(builder, *running[i], &given), *own = tensor_reshape(builder, measured[i], &given);
    *running[i] = tensor_reshape(builder, measured[i], &aligned);
    if (!old || !own || !*running[i]) return false;
    Scalar *moved = add(m, times(m, converted(m, broadcast_read(context, old, &given)), momentum),
                        times(m, broadcast_read(context, own, &given), 1 - momentum));
    node->outputs[1 + i] = build_map(builder, &given, scalar_convert(context, old->type, moved));
    node->outputs[3 + i] = tensor_convert(builder, own, old->type);
  }
  return true;
}

static Value *normalize_batch(Node *node) {
  Value **inputs = node->inputs;
  node_attribute(node, "momentum", ATTRIBUTE_FLOAT);
  bool wants_statistics = false;
  for (int i = 1; i < node->output_count; i++) wants_statistics |= node_wants_output(node, i);
  bool is_training = node->opset < 14 ? wants_statistics : node_integer(node, "training_mode", 0);
  if (wants_statistics && !is_training)
    return REJECT(node->builder, "expected one output outside training mode, found %d", node->output_count);
  int rank = node->opset < 9 && !node_integer(node, "spatial", 1) ? inputs[0]->shape.rank - 1 : 1;
  if (!node_check_rank(node, 0, 2, MAX_RANK) || !align_with_channels(node, rank)) return NULL;
  BatchStatistics statistics = {inputs[1], inputs[2], inputs[3], inputs[4], epsilon_of(node)};
  if (is_training && !take_batch_statistics(node, rank, &statistics)) return NULL;
  return tensor_batch_normalize(node->builder, inputs[0], &statistics);
}

// A vector is a batch of one channel.
static Value *import_batch_normalization(Node *node) {
  Value *input = node->inputs[0];
  if (input->shape.rank != 1) return normalize_batch(node);
  node->inputs[0] =
      tensor_reshape(node->builder, input, &(Shape){2, {input->shape.extents[0], expr_constant(node->context, 1)}});
  Value *result = node->inputs[0] ? normalize_batch(node) : NULL;
  return result ? tensor_reshape(node->builder, result, &input->shape) : NULL;
}

// Before opset 21 the scale and the bias have an element for each group, and from then on for each channel.
static Value *import_group_normalization(Node *node) {
  Value **inputs = node->inputs;
  const AttributeProto *groups = node_required_attribute(node, "num_groups", ATTRIBUTE_INTEGER);
  node_attribute(node, "stash_type", ATTRIBUTE_INTEGER);
  if (!groups || !node_check_rank(node, 0, 2, MAX_RANK)) return NULL;
  Expr *count = node->opset < 21 ? expr_constant(node->context, groups->integer) : inputs[0]->shape.extents[1];
  return tensor_group_normalize(node->builder, inputs[0], 1, groups->integer, epsilon_of(node), count, inputs[1],
                                inputs[2]);
}

// Input 0, in the type that it is computed in.
static Scalar *widened_input(const Node *node) {
  return broadcast_read_widened(node->context, node->inputs[0], &node->inputs[0]->shape);
}

static Value *map_to_input(Node *node, Scalar *element) {
  Value *input = node->inputs[0];
  return build_map(node->builder, &input->shape, scalar_convert(node->context, input->type, element));
}

static Value *import_mean_variance_normalization(Node *node) {
  Context *context = node->context;
  Value *input = node->inputs[0];
  const Shape *shape = &input->shape;
  Axes axes;
  if (!node_attribute_axes(node, shape->rank, &axes) || (!axes.is_given && !node_check_rank(node, 0, 4, MAX_RANK)))
    return NULL;
  AxisSet set = !axes.is_given ? axis_bit(0) | axes_between(2, 4)
                : axes.count   ? axes.set
                               : axes_between(0, shape->rank);
  Value *mean = tensor_moments(node->builder, input, set, 0, true).mean;
  Math m = {context, mean->type};
  Scalar *variance = broadcast_read(context, tensor_variance(node->builder, input, set, mean), shape);
  Scalar *deviation =
      broadcast_tabulate(node->builder, shape, plus(m, root(m, variance), node_float(node, "epsilon", 1e-9F)));
  return map_to_input(node,
                      divide(m, subtract(m, widened_input(node), broadcast_read(context, mean, shape)), deviation));
}

// Dividing by the largest magnitude first keeps the powers in range.
static Value *import_lp_normalization(Node *node) {
  Context *context = node->context;
  Builder *builder = node->builder;
  Value *input = node->inputs[0];
  const Shape *shape = &input->shape;
  int axis;
  int64_t p = node_integer(node, "p", 2);
  if (p != 1 && p != 2) return REJECT(builder, "expected a p of 1 or 2, found %" PRId64, p);
  if (!node_axis(node, -1, &axis)) return NULL;
  Reduction reduction = reduction_over(context, shape, axis_bit(axis), true);
  Scalar *element = reduction_read(context, &reduction, input), *total = scalar_accumulator(context, element->type, 0);
  Math m = {context, element->type};
  Value *units = reduction_build(builder, &reduction, SCALAR_MAX, magnitude(m, element),
                                 choose(m, both(m, is_above(m, total, 0), is_finite(m, total)), total, number(m, 1)));
  element = divide(m, element, broadcast_read(context, units, &reduction.shape));
  Value *norms = reduction_build(builder, &reduction, SCALAR_ADD, p == 1 ? magnitude(m, element) : square(m, element),
                                 except(m, equals(m, total, 0), 1, p == 1 ? total : root(m, total)));
  return map_to_input(node, divide(m, divide(m, widened_input(node), broadcast_read(context, units, shape)),
                                   broadcast_read(context, norms, shape)));
}

static Value *import_local_response_normalization(Node *node) {
  Context *context = node->context;
  const Shape *shape = &node->inputs[0]->shape;
  const AttributeProto *attribute = node_required_attribute(node, "size", ATTRIBUTE_INTEGER);
  if (!attribute || !node_check_rank(node, 0, 2, MAX_RANK) ||
      !window_check_step(node->builder, "size", attribute->integer))
    return NULL;
  int64_t size = attribute->integer;
  WindowDimension channels = {.axis = 1, .stride = 1, .dilation = 1, .may_be_empty = true};
  channels.low = expr_min(context, expr_constant(context, (size - 1) / 2), shape->extents[1]);
  channels.high = expr_min(context, expr_constant(context, size / 2), shape->extents[1]);
  channels.size = expr_offset(context, expr_add(context, channels.low, channels.high), 1);
  Scalar *x = widened_input(node);
  Math m = {context, x->type};
  Value *squares = build_map(node->builder, shape, square(m, x));
  Value *sums = tensor_window_reduce(node->builder, squares, &(Window){1, {channels}}, SCALAR_ADD);
  if (!sums) return NULL;
  Scalar *base = plus(m,
                      times(m, scalar_read(context, sums, shape_variables(context, shape)),
                            node_float(node, "alpha", 1e-4F) / (double)size),
                      node_float(node, "bias", 1));
  double beta = node_float(node, "beta", 0.75);
  // Nearly every model has the default exponent, which takes only square roots.
  Scalar *power =
      beta == 0.75 ? multiply(m, root(m, base), root(m, root(m, base))) : formula_power(context, base, number(m, beta));
  return map_to_input(node, divide(m, x, power));
}

// ONNX Runtime adds SimplifiedLayerNormalization to the default domain, and LayerNormalization before opset 17.
static const Operator rows[] = {
    {"BatchNormalization", 1, 5, 5, 5, ON_FLOAT, 1, import_batch_normalization, 0},
    {"GroupNormalization", 18, 3, 3, 1, ON_FLOAT, 3, import_group_normalization, 0},
    {"InstanceNormalization", 1, 3, 3, 1, ON_FLOAT, 3, import_instance_normalization, 0},
    {"LRN", 1, 1, 1, 1, ON_FLOAT, 1, import_local_response_normalization, 0},
    {"LayerNormalization", 1, 2, 3, 3, ON_FLOAT, 1, import_layer_normalization, 0},
    {"LpNormalization", 1, 1, 1, 1, ON_FLOAT, 1, import_lp_normalization, 0},
    {"MeanVarianceNormalization", 9, 1, 1, 1, ON_FLOAT, 1, import_mean_variance_normalization, 0},
    {"RMSNormalization", 23, 2, 2, 1, ON_FLOAT, 1, import_rms_normalization, 0},
    {"SimplifiedLayerNormalization", 1, 2, 2, 2, ON_FLOAT, 1, import_rms_normalization, 0},
};

const OperatorTable onnx_normalizations_table = {"", "Normalisation", rows, COUNT_OF(rows)};
