// GroupQueryAttention. Each row of the batch has its own length, seqlens_k + 1, and its new tokens end there; in a
// first prompt they start at 0 instead, and the length says where their padding begins. The present holds each row's
// earlier tokens, its new ones and then zeros, and is as long as the past or as total_sequence_length, whichever is
// more.
//
// Usually every row fills the past, and the present is a plain concatenation. The model is built for that first, and
// again in general if a run shows otherwise.
#include <inttypes.h>

#include "import/onnx/heads.h"
#include "import/onnx/operators.h"
#include "ops/broadcast.h"
#include "ops/normalization.h"
#include "ops/specialize.h"
#include "ops/view.h"

enum {
  QUERY,
  KEY,
  VALUE,
  PAST_KEY,
  PAST_VALUE,
  LAST_POSITIONS,
  TOTAL_LENGTH,
  COSINES,
  SINES,
  POSITIONS,
  BIAS,
  SINKS,
  KEY_SCALE,
  VALUE_SCALE,
  QUERY_NORM,
  KEY_NORM,
  QUERY_LENGTHS,
  INPUT_COUNT,
};

typedef struct {
  Node *node;
  Value *parts[3];    // The new queries, keys and values.
  bool shares_cache;  // It is another layer's, and there are no new keys.
  Expr *rows, *tokens, *past, *total;
  Value *lengths;  // [rows]
  Value *starts;   // [rows]: where the new tokens go. NULL if that is always the end of the past.
} Step;

static bool check_supported(Node *node) {
  if (node->inputs[QUERY_LENGTHS])
    return REJECT(node->builder, "expected whole chunks of queries, found query_seqlens");
  node_choice(node, "k_quant_type", (const char *[]){"NONE", NULL});
  node_choice(node, "v_quant_type", (const char *[]){"NONE", NULL});
  if (node->inputs[KEY_SCALE] || node->inputs[VALUE_SCALE] || node_integer(node, "kv_cache_bit_width", 0) ||
      node_integer(node, "sliding_window_cache", 0))
    return REJECT(node->builder, "expected a cache of floats for every token, found a quantised or sliding one");
  if (!node->inputs[KEY] != !node->inputs[VALUE] || !node->inputs[PAST_KEY] != !node->inputs[PAST_VALUE])
    return REJECT(node->builder, "expected keys and values together, found only one of them");
  if (!node->inputs[LAST_POSITIONS] || !node->inputs[TOTAL_LENGTH])
    return REJECT(node->builder, "expected seqlens_k and total_sequence_length, found one missing");
  return !node->inputs[PAST_KEY] || (node_check_rank(node, PAST_KEY, 4, 4) && node_check_rank(node, PAST_VALUE, 4, 4));
}

// Without keys, the first input holds the heads of all three.
static bool read_parts(Node *node, Value **parts) {
  int64_t heads = node_integer(node, "num_heads", 0), key_heads = node_integer(node, "kv_num_heads", 0);
  if (heads < 1 || key_heads < 1 || heads > INT32_MAX || key_heads > heads) {
    return REJECT(node->builder, "expected query heads and no more key heads, found %" PRId64 " and %" PRId64, heads,
                  key_heads);
  }
  Value *packed = NULL;
  if (!node->inputs[KEY]) {
    packed = attention_split_heads(node->builder, "the packed input", node->inputs[QUERY], heads + 2 * key_heads);
    if (!packed) return false;
  }
  for (int64_t i = QUERY, first = 0; i <= VALUE; i++) {
    int64_t count = i == QUERY ? heads : key_heads;
    Span span = {expr_constant(node->context, first), expr_constant(node->context, count), 1};
    parts[i] = packed ? tensor_slice_axis(node->builder, packed, ATTENTION_HEAD, span)
                      : attention_split_heads(node->builder, attention_part_names[i], node->inputs[i], count);
    if (!parts[i]) return false;
    first += count;
  }
  return true;
}

static bool check_new_keys(Step *step) {
  Node *node = step->node;
  Context *context = node->context;
  Shape shape = step->parts[KEY]->shape;
  shape.extents[ATTENTION_BATCH] = step->rows;
  step->shares_cache = node->inputs[PAST_KEY] && expr_is(shape.extents[ATTENTION_TOKEN], 0);
  if (!step->shares_cache) shape.extents[ATTENTION_TOKEN] = step->tokens;
  shape.extents[ATTENTION_FEATURE] = step->parts[QUERY]->shape.extents[ATTENTION_FEATURE];
  for (int i = KEY; i <= VALUE; i++) {
    step->parts[i] = tensor_conform(node->builder, attention_part_names[i], step->parts[i], &shape);
    if (!step->parts[i]) return false;
  }
  step->past =
      node->inputs[PAST_KEY] ? node->inputs[PAST_KEY]->shape.extents[ATTENTION_TOKEN] : expr_constant(context, 0);
  shape.extents[ATTENTION_TOKEN] = step->past;
  for (int i = PAST_KEY; node->inputs[PAST_KEY] && i <= PAST_VALUE; i++) {
    if (!check_extents(node->builder, "the past", &node->inputs[i]->shape, &shape)) return false;
  }
  return true;
}

static Scalar *read_integer(Context *context, Value *value) {
  return scalar_convert(context, TYPE_I64, broadcast_read(context, value, &value->shape));
}

// Where each row's new tokens start, as an element of a vector.
static Scalar *start_of_row(const Step *step) {
  Context *context = step->node->context;
  Scalar *start = scalar_binary(context, SCALAR_SUBTRACT, read_integer(context, step->lengths),
                                scalar_index(context, step->tokens));
  return scalar_guard(context, expr_condition_equal(context, step->total, step->tokens),
                      scalar_integer(context, TYPE_I64, 0), start);
}

// Whether to build for rows that all fill the past. A past of fixed length is a buffer, and is seldom full.
static bool hopes_to_append(Step *step, Scalar *total) {
  Node *node = step->node;
  Context *context = node->context;
  const Value *past = node->inputs[PAST_KEY];
  if (step->shares_cache || (past && (past->op || expr_is_constant(step->past)))) return false;
  step->total = expr_add(context, step->past, step->tokens);
  Scalar *grows = scalar_binary(context, SCALAR_EQUAL, scalar_convert(context, TYPE_I64, total),
                                scalar_index(context, step->total));
  Scalar *is_full = scalar_binary(context, SCALAR_EQUAL, start_of_row(step), scalar_index(context, step->past));
  return specialize_hope(node->builder, node->evaluator->guards, &step->lengths->shape,
                         scalar_binary(context, SCALAR_AND, grows, is_full));
}

static bool find_starts(Step *step) {
  Node *node = step->node;
  Context *context = node->context;
  Expr *total = step->total = node_size(node, TOTAL_LENGTH, SIZE_NATURAL, "total_sequence_length");
  if (!total) return false;
  Expr *most = step->shares_cache ? step->past : expr_constant(context, INT32_MAX);
  Expr *is_valid = expr_min(context, expr_subtract(context, total, step->tokens), expr_subtract(context, most, total));
  if (!require_that(node->builder, is_valid, "expected a total_sequence_length from %s to %s, found %s",
                    describe_extent(context, step->tokens), describe_extent(context, most),
                    describe_extent(context, total)))
    return false;
  step->starts = build_map(node->builder, &step->lengths->shape, start_of_row(step));
  check_between(node->builder, "numbers of past tokens", step->starts, expr_constant(context, 0), step->past);
  return true;
}

static bool read_lengths(Step *step) {
  Node *node = step->node;
  Context *context = node->context;
  Value *last = node_row_integers(node, LAST_POSITIONS, "entries of seqlens_k", step->rows);
  Scalar *total = last ? node_scalar(node, TOTAL_LENGTH, "total_sequence_length") : NULL;
  if (!total || !check_signed(node->builder, "total_sequence_length", node->inputs[TOTAL_LENGTH])) return false;
  Scalar *length =
      scalar_binary(context, SCALAR_ADD, read_integer(context, last), scalar_integer(context, TYPE_I64, 1));
  step->lengths = build_map(node->builder, &last->shape, length);
  if (!hopes_to_append(step, total) && !find_starts(step)) return false;
  check_between(node->builder, "lengths of rows", step->lengths,
                expr_min(context, step->total, expr_constant(context, 1)), step->total);
  return true;
}

static Expr *first_position(const Step *step, Expr *row) {
  return step->starts ? row_length(step->node->context, step->starts, row, step->past) : step->past;
}

// [rows or 1, tokens]. A first prompt counts on from the very first of the given positions.
static Value *token_positions(const Step *step) {
  Node *node = step->node;
  Context *context = node->context;
  Value *given = node->inputs[POSITIONS];
  Expr *zero = expr_constant(context, 0);
  Shape shape = {2, {given || step->starts ? step->rows : expr_constant(context, 1), step->tokens}};
  Expr **at = shape_variables(context, &shape);
  if (!given)
    return build_map(node->builder, &shape,
                     scalar_index(context, expr_add(context, first_position(step, at[0]), at[1])));
  if (!check_type(node->builder, "the positions", given, TYPE_I64) ||
      !check_extents(node->builder, "the positions", &given->shape, &shape))
    return NULL;
  Scalar *counted = scalar_binary(context, SCALAR_ADD, scalar_read(context, given, (Expr *[]){zero, zero}),
                                  scalar_index(context, at[1]));
  return build_map(node->builder, &shape,
                   scalar_guard(context, expr_condition_equal(context, step->total, step->tokens), counted,
                                scalar_read(context, given, at)));
}

// The optional RMS normalisation of each head.
static bool normalize_heads(Step *step) {
  Node *node = step->node;
  double shared = node_float(node, "qk_norm_epsilon", 1e-6F);
  for (int i = QUERY; i <= KEY; i++) {
    double epsilon = node_float(node, i == QUERY ? "q_norm_epsilon" : "k_norm_epsilon", shared);
    Value *scale = node->inputs[QUERY_NORM + i], *part = step->parts[i];
    if (!scale) continue;
    if (!check_type(node->builder, "the scale of a head's norm", scale, part->type)) return false;
    Moments moments = tensor_moments(node->builder, part, axis_bit(ATTENTION_FEATURE), epsilon, false);
    step->parts[i] = tensor_normalize(node->builder, part, moments, scale, NULL);
    if (!step->parts[i]) return false;
  }
  return true;
}

static bool rotate(Step *step) {
  Node *node = step->node;
  Rotation rotation = {node->inputs[COSINES], node->inputs[SINES], node_integer(node, "rotary_interleaved", 0)};
  if (!node_integer(node, "do_rotary", 0)) return true;
  if (!rotation.cosines || !rotation.sines)
    return REJECT(node->builder, "expected cosines and sines to rotate by, found none");
  Value *positions = token_positions(step);
  if (!positions || !rotation_look_up(node->builder, &rotation, positions)) return false;
  for (int i = QUERY; i <= (step->shares_cache ? QUERY : KEY); i++) {
    step->parts[i] = tensor_rotate(node->builder, step->parts[i], &rotation);
    if (!step->parts[i]) return false;
  }
  return true;
}

// The general present. `past` is optional.
static Value *splice(const Step *step, Value *past, Value *tokens) {
  Context *context = step->node->context;
  Shape shape = tokens->shape;
  shape.extents[ATTENTION_TOKEN] = expr_max(context, step->past, step->total);
  Expr **at = shape_variables(context, &shape), *position = at[ATTENTION_TOKEN], *row = at[ATTENTION_BATCH];
  Expr *kept = step->shares_cache ? row_length(context, step->lengths, row, step->past) : first_position(step, row);
  Scalar *earlier = past ? scalar_read(context, past, at) : NULL, *element = scalar_bits(context, tokens->type, 0);
  if (!step->shares_cache) {
    at = shape_variables(context, &shape);
    at[ATTENTION_TOKEN] = expr_subtract(context, position, kept);
    element = scalar_guard_range(context, at[ATTENTION_TOKEN], step->tokens, scalar_read(context, tokens, at), element);
  }
  if (past) element = scalar_guard(context, expr_condition_less(context, position, kept), earlier, element);
  return build_map(step->node->builder, &shape, element);
}

// Sets the presents, and makes them the keys and values as far as any row reaches.
static bool extend_caches(Step *step) {
  Node *node = step->node;
  for (int i = KEY; i <= VALUE; i++) {
    Value *past = node->inputs[PAST_KEY + i - KEY];
    node->outputs[i] =
        step->starts ? splice(step, past, step->parts[i]) : attention_append(node->builder, past, step->parts[i]);
    if (!node->outputs[i]) return false;
    step->parts[i] = tensor_slice_axis(node->builder, node->outputs[i], ATTENTION_TOKEN,
                                       (Span){expr_constant(node->context, 0), step->total, 1});
    if (!step->parts[i]) return false;
  }
  return true;
}

// A query sees up to itself, or to the end of its row if that comes first; and no more than the window before there.
static void limit_keys(const Step *step, Attention *attention) {
  Node *node = step->node;
  Context *context = node->context;
  Expr *row = attention->at[ATTENTION_BATCH], *end = row_length(context, step->lengths, row, step->total);
  if (node_integer(node, "causal", 1)) {
    Expr *position = expr_add(context, first_position(step, row), attention->at[ATTENTION_TOKEN]);
    end = expr_min(context, end, expr_offset(context, position, 1));
  }
  int64_t window = node_integer(node, "local_window_size", -1);
  attention_limit_keys(context, attention,
                       window >= 0 && window < MAX_EXTENT ? expr_offset(context, end, -window) : NULL, end);
}

static bool read_sinks(Node *node, Attention *attention) {
  Shape heads = {1, {attention->shape.extents[ATTENTION_HEAD]}};
  bool is_smooth = node_integer(node, "smooth_softmax", 0) == 1;
  Value *given = node->inputs[SINKS];
  attention->sinks =
      given || !is_smooth ? given : build_map(node->builder, &heads, scalar_number(node->context, TYPE_F32, 0));
  return !given || check_extents(node->builder, "the head sinks", &given->shape, &heads);
}

static Value *import_group_query_attention(Node *node) {
  Step step = {.node = node};
  if (!check_supported(node) || !read_parts(node, step.parts)) return NULL;
  step.rows = step.parts[QUERY]->shape.extents[ATTENTION_BATCH];
  step.tokens = step.parts[QUERY]->shape.extents[ATTENTION_TOKEN];
  Attention attention;
  if (!check_new_keys(&step) || !read_lengths(&step) || !normalize_heads(&step) || !rotate(&step) ||
      !extend_caches(&step) ||
      !attention_begin(node->builder, step.parts[QUERY], step.parts[KEY], step.parts[VALUE], &attention) ||
      !node_scale_and_bias(node, &attention, node->inputs[BIAS]) || !read_sinks(node, &attention)) {
    return NULL;
  }
  attention.cap = node_float(node, "softcap", 0);
  limit_keys(&step, &attention);
  int64_t shown = node_integer(node, "qk_output", 0);
  if (node_wants_output(node, 3) && shown != 2)
    return REJECT(node->builder, "expected the scores after the softmax as an output, found \"qk_output\" %" PRId64,
                  shown);
  Value *result = node_attend(node, &attention, SCORES_NORMALIZED);
  return result ? attention_merge_heads(node->builder, result) : NULL;
}

static const Operator rows[] = {
    {"GroupQueryAttention", 1, 1, INPUT_COUNT, 4, ON_FLOAT, 5, import_group_query_attention, 0},
};

const OperatorTable onnx_microsoft_group_query_table = {"com.microsoft", "Attention and language models", rows,
                                                        COUNT_OF(rows)};
