// com.microsoft's gates: those around linear attention, and the one that mixes experts.
#include <inttypes.h>

#include "import/onnx/operators.h"
#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/contraction.h"
#include "ops/normalization.h"
#include "ops/softmax.h"
#include "ops/top_k.h"
#include "ops/view.h"

// The gate has one element for each row.
static Value *import_gated_add(Node *node) {
  Value **inputs = node->inputs;
  const Shape *shape = &inputs[0]->shape;
  if (!node_check_rank(node, 0, 1, MAX_RANK)) return NULL;
  Shape rows = *shape;
  rows.extents[rows.rank - 1] = expr_constant(node->context, 1);
  Value *addend = tensor_conform(node->builder, "what is gated", inputs[1], shape);
  Value *gate = addend ? tensor_conform(node->builder, "the gate", inputs[2], &rows) : NULL;
  if (!gate) return NULL;
  Math m = {node->context, gate->type};
  Scalar *gated = multiply(m, broadcast_read(m.context, addend, shape), broadcast_read(m.context, gate, shape));
  return build_map(node->builder, shape, add(m, broadcast_read(m.context, inputs[0], shape), gated));
}

// Normalises each run of as many elements as the scale has.
static Value *import_gated_normalization(Node *node) {
  Builder *builder = node->builder;
  Value **inputs = node->inputs;
  const Shape *shape = &inputs[0]->shape;
  bool is_sigmoid = node_choice(node, "activation", (const char *[]){"silu", "swish", "sigmoid", NULL}) == 2;
  if (!node_check_rank(node, 0, 1, MAX_RANK - 1) || !node_check_rank(node, 1, 1, 1)) return NULL;
  Shape split = *shape;
  split.extents[split.rank++] = inputs[1]->shape.extents[0];
  Value *runs = tensor_reshape_inferring(builder, inputs[0], &split, shape->rank - 1);
  if (!runs) return NULL;
  Moments moments = tensor_moments(builder, runs, axis_bit(shape->rank), node_float(node, "epsilon", 1e-5F), false);
  runs =
      tensor_normalize(builder, runs, moments, tensor_convert(builder, inputs[1], type_computed_in(runs->type)), NULL);
  Value *normalized = runs ? tensor_reshape(builder, runs, shape) : NULL;
  Activation activation = {is_sigmoid ? ACTIVATION_SIGMOID : ACTIVATION_SWISH, 1, 0};
  return normalized ? tensor_gate(builder, activation, inputs[2], normalized) : NULL;
}

// The decay is scale * softplus(a + bias), and beta is sigmoid(b).
static Value *import_linear_attention_gate(Node *node) {
  enum { A, BIAS, SCALE, B };
  Value **inputs = node->inputs;
  const Shape *shape = &inputs[A]->shape;
  if (!check_broadcasts_to(node->builder, "the bias", inputs[BIAS], shape) ||
      !check_broadcasts_to(node->builder, "the scale", inputs[SCALE], shape))
    return NULL;
  if (node_wants_output(node, 1)) {
    if (!inputs[B]) return REJECT(node->builder, "expected input %d to make beta of, found none", B);
    if (!node_check_floats(node, B)) return NULL;
    node->outputs[1] = tensor_activate(node->builder, (Activation){.kind = ACTIVATION_SIGMOID}, inputs[B]);
  }
  Math m = {node->context, type_computed_in(inputs[A]->type)};
  Scalar *operands[B];
  for (int i = 0; i < B; i++) operands[i] = converted(m, broadcast_read(m.context, inputs[i], shape));
  Scalar *rate =
      formula_activation(m.context, (Activation){.kind = ACTIVATION_SOFTPLUS}, add(m, operands[A], operands[BIAS]));
  return build_map(node->builder, shape,
                   scalar_convert(m.context, inputs[A]->type, multiply(m, operands[SCALE], rate)));
}

enum { TOKENS, ROUTER_LOGITS, FIRST_WEIGHTS, FIRST_BIAS, SECOND_WEIGHTS, SECOND_BIAS, THIRD_WEIGHTS, THIRD_BIAS };

// Chooses the experts of each token, and how much each counts. Both are [tokens, choices].
static bool route(Node *node, Value **experts, Value **shares) {
  Builder *builder = node->builder;
  int64_t count = node_integer(node, "k", 1);
  Value *logits = tensor_convert(builder, node->inputs[ROUTER_LOGITS], type_computed_in(node->inputs[TOKENS]->type));
  if (count < 1 || count > MAX_EXTENT)
    return REJECT(builder, "expected experts to choose, found a k of %" PRId64, count);
  // Shares that sum to 1 are a softmax over just the chosen logits.
  bool sum_to_one = node_integer(node, "normalize_routing_weights", 0);
  Value *scores = sum_to_one ? logits : tensor_softmax(builder, logits, axis_bit(1));
  if (!check_extent(builder, "the number of experts", logits->shape.extents[1],
                    node->inputs[FIRST_WEIGHTS]->shape.extents[0]) ||
      !tensor_top_k(builder, scores, 1, expr_constant(node->context, count), SCALAR_MAX, shares, experts))
    return false;
  if (sum_to_one) *shares = tensor_softmax(builder, *shares, axis_bit(1));
  return true;
}

// In `both`, [tokens, choices, 2 * features], gates and values alternate.
static Value *clamped_swiglu(Node *node, Value *both) {
  Context *context = node->context;
  Math m = {context, type_computed_in(both->type)};
  if (!check_divides(node->builder, "gates and values", both->shape.extents[2], 2)) return NULL;
  Shape shape = both->shape;
  shape.extents[2] = expr_divide(context, shape.extents[2], expr_constant(context, 2));
  Scalar *pair[2];
  for (int i = 0; i < 2; i++) {
    Expr **at = shape_variables(context, &shape);
    at[2] = expr_offset(context, expr_scale(context, at[2], 2), i);
    pair[i] = at_most(m, converted(m, scalar_read(context, both, at)), node_float(node, "swiglu_limit", INFINITY));
  }
  Scalar *gate =
      formula_activation(context, (Activation){ACTIVATION_SWISH, node_float(node, "activation_alpha", 1), 0}, pair[0]);
  Scalar *value = plus(m, at_least(m, pair[1], -node_float(node, "swiglu_limit", INFINITY)),
                       node_float(node, "activation_beta", 0));
  return build_map(node->builder, &shape, scalar_convert(context, both->type, multiply(m, gate, value)));
}

static Value *activate_experts(Node *node, Value *hidden) {
  static const Activation plain[] = {{.kind = ACTIVATION_RELU},
                                     {.kind = ACTIVATION_GELU_BY_TANH},
                                     {ACTIVATION_SWISH, 1, 0},
                                     {ACTIVATION_AFFINE, 1, 0}};
  int choice =
      node_choice(node, "activation_type", (const char *[]){"relu", "gelu", "silu", "identity", "swiglu", NULL});
  int64_t fusion = node_integer(node, "swiglu_fusion", 0);
  if (choice == COUNT_OF(plain)) {
    if (fusion == 1) return clamped_swiglu(node, hidden);
    return REJECT(node->builder, "expected interleaved gates and values, found \"swiglu_fusion\" %" PRId64, fusion);
  }
  node_attribute(node, "activation_alpha", ATTRIBUTE_FLOAT);
  node_attribute(node, "activation_beta", ATTRIBUTE_FLOAT);
  node_attribute(node, "swiglu_limit", ATTRIBUTE_FLOAT);
  return tensor_activate(node->builder, plain[choice], hidden);
}

// Weights are [experts, outputs, inputs]. Only the chosen experts' are read.
static Value *import_mixture_of_experts(Node *node) {
  Context *context = node->context;
  Builder *builder = node->builder;
  Value **inputs = node->inputs, *experts, *shares;
  if (!inputs[SECOND_WEIGHTS] || inputs[THIRD_WEIGHTS] || inputs[THIRD_BIAS] ||
      node_integer(node, "use_sparse_mixer", 0))
    return REJECT(builder, "expected experts of two layers and a softmax router, found another kind");
  if (!node_check_rank(node, TOKENS, 2, 3) || !node_check_rank(node, ROUTER_LOGITS, 2, 2) ||
      !node_check_rank(node, FIRST_WEIGHTS, 3, 3) || !node_check_rank(node, SECOND_WEIGHTS, 3, 3) ||
      !route(node, &experts, &shares))
    return NULL;
  const Shape *shape = &inputs[TOKENS]->shape;
  Expr *width = shape->extents[shape->rank - 1], *pairs = shape_element_count(context, &experts->shape);
  Value *tokens = tensor_reshape(builder, inputs[TOKENS], &(Shape){2, {experts->shape.extents[0], width}});
  Value *hidden =
      tokens ? tensor_grouped_matmul(builder, tokens, inputs[FIRST_WEIGHTS], 2, experts, inputs[FIRST_BIAS]) : NULL;
  if (hidden) hidden = activate_experts(node, hidden);
  if (hidden) hidden = tensor_reshape(builder, hidden, &(Shape){2, {pairs, hidden->shape.extents[2]}});
  Value *own = hidden ? tensor_reshape(builder, experts, &(Shape){2, {pairs, expr_constant(context, 1)}}) : NULL;
  Value *answers =
      own ? tensor_grouped_matmul(builder, hidden, inputs[SECOND_WEIGHTS], 2, own, inputs[SECOND_BIAS]) : NULL;
  if (answers)
    answers =
        tensor_reshape(builder, answers, &(Shape){3, {experts->shape.extents[0], experts->shape.extents[1], width}});
  DotDimensions mix = {.batch_count = 1, .batch = {{0, 0}}, .contracting_count = 1, .contracting = {{1, 1}}};
  Value *mixed = answers ? tensor_dot(builder, shares, answers, &mix, answers->type) : NULL;
  return mixed ? tensor_reshape(builder, mixed, shape) : NULL;
}

static const Operator rows[] = {
    {"GatedAdd", 1, 3, 3, 1, ON_FLOAT, 3, import_gated_add, 0},
    {"GatedRMSNorm", 1, 3, 3, 1, ON_FLOAT, 3, import_gated_normalization, 0},
    {"LinearAttentionGate", 1, 3, 4, 2, ON_FLOAT, 1, import_linear_attention_gate, 0},
    {"MoE", 1, 3, 8, 1, ON_FLOAT, 8, import_mixture_of_experts, 0},
};

const OperatorTable onnx_microsoft_gates_table = {"com.microsoft", "Attention and language models", rows,
                                                  COUNT_OF(rows)};
