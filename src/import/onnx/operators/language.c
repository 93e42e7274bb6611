// The layers of language models other than softmax attention: those with a recurrent state, and experts.
#include <inttypes.h>

#include "import/onnx/operators.h"
#include "ops/attention.h"
#include "ops/broadcast.h"
#include "ops/contraction.h"
#include "ops/linear_attention.h"
#include "ops/view.h"

enum { IN_DEFAULT_DOMAIN, IN_MICROSOFT_DOMAIN };
enum { PAST_STATE = 3 };

// An input with the queries' batch and tokens, as [batch, heads, tokens, features].
static Value *read_sequence(Node *node, int input, const char *subject, int64_t head_count) {
  if (!node_check_rank(node, input, 3, 3)) return NULL;
  Shape shape = node->inputs[0]->shape;
  shape.extents[2] = node->inputs[input]->shape.extents[2];
  Value *value = tensor_conform(node->builder, subject, node->inputs[input], &shape);
  if (!value || !check_type(node->builder, subject, value, node->inputs[0]->type)) return NULL;
  return attention_split_heads(node->builder, subject, value, head_count);
}

static bool check_one_or(Node *node, const char *subject, Expr *found, Expr *expected) {
  Context *context = node->context;
  Expr *is_one = expr_condition_equal(context, found, expr_constant(context, 1));
  return require_that(node->builder, expr_max(context, is_one, expr_condition_equal(context, found, expected)),
                      "expected 1 or %s %s, found %s", describe_extent(context, expected), subject,
                      describe_extent(context, found));
}

static bool read_gates(Node *node, LinearAttention *attention, int64_t head_count) {
  enum { DECAY = 4, BETA };
  enum { GATED_DELTA, GATED, DELTA };
  Context *context = node->context;
  int rule = node_choice(node, "update_rule", (const char *[]){"gated_delta", "gated", "delta", "linear", NULL});
  bool decays = rule == GATED_DELTA || rule == GATED, corrects = rule == GATED_DELTA || rule == DELTA;
  if (decays == !node->inputs[DECAY] || corrects == !node->inputs[BETA]) {
    return REJECT(node->builder, "expected %s decay and %s beta for this update rule, found otherwise",
                  decays ? "a" : "no", corrects ? "a" : "no");
  }
  if (decays) {
    attention->decay = read_sequence(node, DECAY, "the decay", head_count);
    if (!attention->decay ||
        !check_one_or(node, "decays for each head", attention->decay->shape.extents[ATTENTION_FEATURE],
                      attention->key->shape.extents[ATTENTION_FEATURE]))
      return false;
  }
  if (!corrects) return true;
  Value *rates = read_sequence(node, BETA, "beta", 1);
  Shape shape = attention->value->shape;
  shape.extents[ATTENTION_FEATURE] = expr_constant(context, 1);
  if (!rates || !check_one_or(node, "betas for each token", rates->shape.extents[ATTENTION_FEATURE],
                              shape.extents[ATTENTION_HEAD]))
    return false;
  attention->rates =
      tensor_broadcast(node->builder, tensor_transpose(node->builder, rates, (int[]){0, 3, 2, 1}), &shape);
  return attention->rates;
}

// In com.microsoft, "kv_num_heads" counts the state's heads, and the keys have as many as their width allows.
static bool read_parts(Node *node, LinearAttention *attention) {
  int64_t queries = node_integer(node, "q_num_heads", 0), keys = node_integer(node, "kv_num_heads", 0), values = keys;
  int64_t given = node->opset >= 29 ? node_integer(node, "v_num_heads", 0) : 0;
  if (given) values = given;
  if (!node_check_rank(node, 0, 3, 3) || !node_check_rank(node, 1, 3, 3)) return false;
  attention->query = read_sequence(node, 0, "the queries", queries);
  if (!attention->query) return false;
  Expr *features = attention->query->shape.extents[ATTENTION_FEATURE];
  if (node->variant == IN_MICROSOFT_DOMAIN) {
    Expr *implied = node_constant_size(node, expr_divide(node->context, node->inputs[1]->shape.extents[2], features),
                                       "the number of key heads");
    if (!implied) return false;
    keys = implied->value;
  }
  attention->key = read_sequence(node, 1, "the keys", keys);
  attention->value = attention->key ? read_sequence(node, 2, "the values", values) : NULL;
  if (!attention->value) return false;
  bool queries_are_shared = node->variant == IN_MICROSOFT_DOMAIN ? values % queries == 0 : given && queries == keys;
  if (values % keys || (!queries_are_shared && (given || queries % values))) {
    return REJECT(node->builder,
                  "expected heads that divide into groups, found %" PRId64 " of queries, %" PRId64
                  " of keys and %" PRId64 " of values",
                  queries, keys, values);
  }
  Shape shape = attention->key->shape;
  shape.extents[ATTENTION_FEATURE] = features;
  attention->key = tensor_conform(node->builder, "the heads of the keys", attention->key, &shape);
  return attention->key && read_gates(node, attention, values);
}

// The past state must be floats of `shape`. Sets `state` to it, or to NULL if there is none.
static bool read_state(Node *node, const Shape *shape, Value **state) {
  Value *given = node->inputs[PAST_STATE];
  *state = NULL;
  if (node->variant == IN_MICROSOFT_DOMAIN && node_integer(node, "state_window", 0))
    return REJECT(node->builder, "expected one state, found a window of them");
  if (!given) return true;
  if (!node_check_floats(node, PAST_STATE)) return false;
  *state = tensor_conform(node->builder, "the past state", given, shape);
  return *state;
}

static Value *import_linear_attention(Node *node) {
  Builder *builder = node->builder;
  Value *past = node->inputs[PAST_STATE];
  LinearAttention attention = {.keeps_states = node_wants_output(node, 2)};
  node_attribute(node, "chunk_size", ATTRIBUTE_INTEGER);
  if (!read_parts(node, &attention)) return NULL;
  Shape state = attention.value->shape;
  state.extents[2] = attention.key->shape.extents[ATTENTION_FEATURE];
  double scale = node_float(node, "scale", 0);
  attention.scale = attention_default_scale(node->context, attention.query);
  if (scale != 0) attention.scale = scalar_number(node->context, attention.scale->type, scale);
  LinearAttentionResults results;
  if (!read_state(node, &state, &attention.state) || !tensor_linear_attention(builder, &attention, &results))
    return NULL;
  ElementType type = node->inputs[0]->type, state_type = past ? past->type : type;
  node->outputs[1] = tensor_convert(builder, results.state, state_type);
  if (results.states) node->outputs[2] = tensor_convert(builder, results.states, state_type);
  return attention_merge_heads(builder, tensor_convert(builder, results.output, type));
}

// The input after its history, which is `length` samples long.
static Value *with_history(Node *node, Expr *length) {
  Value *input = node->inputs[0], *past;
  Shape shape = input->shape;
  shape.extents[2] = length;
  if (!check_shape(node->builder, &shape) || !read_state(node, &shape, &past)) return NULL;
  if (past) return tensor_concatenate(node->builder, 2, (Value *[]){past, input}, 2);
  return tensor_pad(node->builder, input,
                    &(Padding){.fill = scalar_bits(node->context, input->type, 0), .low[2] = length});
}

// Not tensor_convolve, whose groups, the channels here, cannot be symbolic.
static Value *import_causal_convolution(Node *node) {
  Context *context = node->context;
  Value *input = node->inputs[0], *bias = node->inputs[2];
  bool is_microsoft = node->variant == IN_MICROSOFT_DOMAIN;
  bool activates = node_choice(node, "activation", (const char *[]){"none", "silu", "swish", NULL});
  int64_t dilation = is_microsoft || node->opset >= 29 ? node_integer(node, "dilation", 1) : 1;
  if (is_microsoft && (node_integer(node, "ndim", 1) != 1 || node_integer(node, "channels_last", 0)))
    return REJECT(node->builder, "expected [batch, channels, samples], found another layout");
  if (!node_check_rank(node, 0, 3, 3) || !node_check_rank(node, 1, 3, 3)) return NULL;
  const Shape *shape = &input->shape;
  Expr *channels = shape->extents[1], *taps = node->inputs[1]->shape.extents[2], *zero = expr_constant(context, 0);
  Expr *span = window_span(node->builder, &(WindowDimension){.size = taps, .stride = 1, .dilation = dilation});
  if (!span ||
      !check_extents(node->builder, "the weights", &node->inputs[1]->shape,
                     &(Shape){3, {channels, expr_constant(context, 1), taps}}) ||
      (bias && !check_extents(node->builder, "the bias", &bias->shape, &(Shape){1, {channels}})))
    return NULL;
  Expr *history = expr_offset(context, span, -1);
  Value *samples = with_history(node, history);
  node->outputs[1] =
      samples ? tensor_slice_axis(node->builder, samples, 2, (Span){shape->extents[2], history, 1}) : NULL;
  if (!node->outputs[1]) return NULL;

  ElementType type = type_computed_in(input->type);
  Expr **at = shape_variables(context, shape), *tap = expr_variable(context, shape->rank, taps);
  Expr *position = expr_add(context, at[2], expr_scale(context, tap, dilation));
  Scalar *sample = scalar_convert(context, type, scalar_read(context, samples, (Expr *[]){at[0], at[1], position}));
  Scalar *weight = scalar_convert(context, type, scalar_read(context, node->inputs[1], (Expr *[]){at[1], zero, tap}));
  Scalar *sum = scalar_accumulator(context, type, 0);
  Accumulator accumulator = {scalar_bits(context, type, 0), scalar_fma(context, sample, weight, sum)};
  if (bias)
    sum = scalar_binary(context, SCALAR_ADD, sum, scalar_convert(context, type, scalar_read(context, bias, at + 1)));
  if (activates) sum = formula_activation(context, (Activation){ACTIVATION_SWISH, 1, 0}, sum);
  return build_reduction(node->builder, shape, 1, &taps, 1, &accumulator, scalar_convert(context, input->type, sum));
}

static Value *import_grouped_matmul(Node *node) {
  Value **inputs = node->inputs;
  if (!node_check_rank(node, 0, 2, 2) || !node_check_rank(node, 1, 3, 3) || !node_check_rank(node, 2, 2, 2) ||
      (inputs[3] && !check_type(node->builder, "the bias", inputs[3], inputs[0]->type)))
    return NULL;
  if (!check_signed(node->builder, "the group indices", inputs[2])) return NULL;
  return tensor_grouped_matmul(node->builder, inputs[0], inputs[1], node_integer(node, "transB", 0) ? 2 : 1, inputs[2],
                               inputs[3]);
}

static const Operator rows[] = {
    {"CausalConvWithState", 27, 2, 4, 2, ON_FLOAT, 4, import_causal_convolution, IN_DEFAULT_DOMAIN},
    {"GroupedMatMul", 29, 3, 4, 1, ON_NUMBER, 2, import_grouped_matmul, 0},
    {"LinearAttention", 27, 3, 6, 3, ON_FLOAT, 3, import_linear_attention, IN_DEFAULT_DOMAIN},
};

static const Operator microsoft_rows[] = {
    {"CausalConvWithState", 1, 2, 4, 2, ON_FLOAT, 4, import_causal_convolution, IN_MICROSOFT_DOMAIN},
    {"LinearAttention", 1, 3, 6, 2, ON_FLOAT, 3, import_linear_attention, IN_MICROSOFT_DOMAIN},
};

const OperatorTable onnx_language_table = {"", "Attention and language models", rows, COUNT_OF(rows)};
const OperatorTable onnx_language_microsoft_table = {"com.microsoft", "Attention and language models", microsoft_rows,
                                                     COUNT_OF(microsoft_rows)};
