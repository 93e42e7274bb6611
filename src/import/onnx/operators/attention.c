// Softmax attention as ONNX defines it, with its position embedding and its cache of fixed size.
#include "ops/attention.h"

#include <inttypes.h>
#include <math.h>

#include "import/onnx/containers.h"
#include "import/onnx/graph.h"
#include "import/onnx/heads.h"
#include "import/onnx/operators.h"
#include "ops/broadcast.h"
#include "ops/view.h"

enum { INPUT_QUERY, INPUT_KEY, INPUT_VALUE, INPUT_MASK, INPUT_PAST_KEY, INPUT_PAST_VALUE, INPUT_LENGTHS };

// An input as [batch, heads, tokens, features]. The attribute gives the heads of one of rank 3.
static Value *read_heads(Node *node, int input, const char *subject, const char *attribute) {
  Value *value = node->inputs[input];
  int64_t head_count = node_integer(node, attribute, 0);
  if (!node_check_rank(node, input, 3, 4)) return NULL;
  if (value->shape.rank == 3) return attention_split_heads(node->builder, subject, value, head_count);
  bool agrees = !head_count || check_extent(node->builder, attribute, expr_constant(node->context, head_count),
                                            value->shape.extents[ATTENTION_HEAD]);
  return agrees ? value : NULL;
}

// A softmax is computed in at least f32, whatever its precision is said to be.
static bool read_scale_and_precision(Node *node, Attention *attention, ElementType *precision) {
  const AttributeProto *scale = node_attribute(node, "scale", ATTRIBUTE_FLOAT);
  if (scale) attention_set_scale(node->context, attention, scale->number);
  *precision = attention->softmax_type;
  if (!node_element_type(node, "softmax_precision", precision)) return false;
  if (*precision == TYPE_F64) attention->softmax_type = TYPE_F64;
  return type_is_float(*precision) || REJECT(node->builder, "expected a float type as the softmax precision, found %s",
                                             type_info[*precision].spelling);
}

// Since opset 24 a mask may stop short of the last keys, and so hides them.
static bool apply_mask(Node *node, Attention *attention, Value *mask) {
  Context *context = node->context;
  ElementType type = attention->scale->type;
  Shape shape = attention->shape;
  bool may_be_short = node->opset >= 24 && mask->shape.rank;
  if (may_be_short) {
    Expr *length = shape.extents[ATTENTION_KEY] = mask->shape.extents[mask->shape.rank - 1];
    Expr *keys = attention->shape.extents[ATTENTION_KEY];
    if (!require_that(node->builder, expr_subtract(context, keys, length),
                      "expected a mask of at most %s keys, found %s", describe_extent(context, keys),
                      describe_extent(context, length)))
      return false;
  }
  if (!check_broadcasts_to(node->builder, "the mask", mask, &shape)) return false;
  Scalar *hidden = scalar_number(context, type, -INFINITY), *element = broadcast_read(context, mask, &mask->shape);
  Value *bias =
      build_map(node->builder, &mask->shape,
                mask->type == TYPE_BOOL ? scalar_select(context, element, scalar_number(context, type, 0), hidden)
                                        : scalar_convert(context, type, element));
  if (may_be_short) {
    Padding padding = {.fill = hidden};
    padding.high[mask->shape.rank - 1] =
        expr_subtract(context, attention->shape.extents[ATTENTION_KEY], shape.extents[ATTENTION_KEY]);
    bias = tensor_pad(node->builder, bias, &padding);
    if (!bias) return false;
  }
  attention_add_bias(context, attention, broadcast_read(context, bias, &attention->shape));
  return true;
}

// Hides the padding that follows each row's keys, and gives the number of keys before the first query.
static Expr *apply_lengths(Node *node, Attention *attention) {
  Context *context = node->context;
  if (node->inputs[INPUT_PAST_KEY])
    return REJECT(node->builder, "expected a past or the lengths of the keys, found both");
  Expr *keys = attention->shape.extents[ATTENTION_KEY];
  Value *lengths =
      node_row_integers(node, INPUT_LENGTHS, "the lengths of the keys", attention->shape.extents[ATTENTION_BATCH]);
  if (!lengths) return NULL;
  check_between(node->builder, "lengths of the keys", lengths, expr_constant(context, 0), keys);
  Expr *length = row_length(context, lengths, attention->at[ATTENTION_BATCH], keys);
  attention_limit_keys(context, attention, NULL, length);
  return expr_subtract(context, length, attention->shape.extents[ATTENTION_TOKEN]);
}

// `reach` is NULL where there is no limit.
static bool read_reach(Node *node, const char *name, Expr **reach) {
  int64_t size = node->opset >= 25 ? node_integer(node, name, -1) : -1;
  *reach = size < 0 || size > MAX_EXTENT ? NULL : expr_constant(node->context, size);
  return size >= -1 || REJECT(node->builder, "expected \"%s\" of at least -1, found %" PRId64, name, size);
}

// Hides what lies too far before or after each query's own position.
static bool apply_window(Node *node, Attention *attention) {
  Context *context = node->context;
  Value *past = node->inputs[INPUT_PAST_KEY];
  Expr *offset = past ? past->shape.extents[ATTENTION_TOKEN] : expr_constant(context, 0), *left, *right;
  if (node->inputs[INPUT_LENGTHS]) offset = apply_lengths(node, attention);
  if (!offset || !read_reach(node, "left_window_size", &left) || !read_reach(node, "right_window_size", &right))
    return false;
  if (node_integer(node, "is_causal", 0)) right = expr_constant(context, 0);
  Expr *position = expr_add(context, offset, attention->at[ATTENTION_TOKEN]);
  attention_limit_keys(context, attention, left ? expr_subtract(context, position, left) : NULL,
                       right ? expr_offset(context, expr_add(context, position, right), 1) : NULL);
  return true;
}

static Value *import_attention(Node *node) {
  Value **inputs = node->inputs;
  int rank = inputs[INPUT_QUERY]->shape.rank;
  Value *query = read_heads(node, INPUT_QUERY, "the queries", "q_num_heads");
  if (!query || !node_check_rank(node, INPUT_KEY, rank, rank) || !node_check_rank(node, INPUT_VALUE, rank, rank))
    return NULL;
  if (!node_check_floats(node, INPUT_VALUE)) return NULL;
  Value *key = read_heads(node, INPUT_KEY, "the keys", "kv_num_heads");
  Value *value = key ? read_heads(node, INPUT_VALUE, "the values", "kv_num_heads") : NULL;
  Attention attention;
  ElementType precision;
  if (!value || !node_extend_caches(node, INPUT_PAST_KEY, key, value) ||
      !attention_begin(node->builder, query, node->outputs[1], node->outputs[2], &attention) ||
      !read_scale_and_precision(node, &attention, &precision) || !apply_window(node, &attention) ||
      (inputs[INPUT_MASK] && !apply_mask(node, &attention, inputs[INPUT_MASK]))) {
    return NULL;
  }
  attention.cap = node_float(node, "softcap", 0);
  int64_t stage = node_integer(node, "qk_matmul_output_mode", SCORES_SCALED);
  if (stage < 0 || stage >= SCORES_STAGE_COUNT)
    return REJECT(node->builder, "expected \"qk_matmul_output_mode\" from 0 to 3, found %" PRId64, stage);
  Value *result = node_attend(node, &attention, (ScoresStage)stage);
  return result && rank == 3 ? attention_merge_heads(node->builder, result) : result;
}

typedef struct {
  Node *node;
  ElementType precision;
} Modifiers;

// Passes the scores through the subgraph for their stage, if there is one.
static Value *modify_scores(void *state, ScoresStage stage, Value *scores) {
  const Modifiers *modifiers = state;
  Node *node = modifiers->node;
  const char *name = stage == SCORES_BIASED ? "score_mod" : stage == SCORES_NORMALIZED ? "prob_mod" : NULL;
  if (!name || !node_attribute(node, name, ATTRIBUTE_GRAPH)) return scores;
  const GraphProto *graph = onnx_subgraph(node, name, 0);
  Value *given = tensor_convert(node->builder, scores, modifiers->precision), *result;
  if (!graph || !onnx_import_subgraph(node, graph, node->builder, NULL, (ValueList){&given, 1, 1}, &result))
    return NULL;
  if (container_kind(result) != PORT_TENSOR)
    return REJECT(node->builder, "expected a tensor from \"%s\", found %s", name,
                  container_describe(container_kind(result)));
  if (!check_type(node->builder, "the modified scores", result, given->type)) return NULL;
  result = tensor_conform(node->builder, "the modified scores", result, &scores->shape);
  return result ? tensor_convert(node->builder, result, scores->type) : NULL;
}

static Value *import_flex_attention(Node *node) {
  Value **inputs = node->inputs;
  for (int i = INPUT_QUERY; i <= INPUT_VALUE; i++) {
    if (!node_check_rank(node, i, 4, 4)) return NULL;
  }
  Attention attention;
  Modifiers modifiers = {.node = node};
  if (!attention_begin(node->builder, inputs[INPUT_QUERY], inputs[INPUT_KEY], inputs[INPUT_VALUE], &attention) ||
      !read_scale_and_precision(node, &attention, &modifiers.precision))
    return NULL;
  attention.visit = modify_scores;
  attention.state = &modifiers;
  return attention_finish(node->builder, &attention);
}

static Value *import_rotary_embedding(Node *node) {
  Value **inputs = node->inputs;
  Rotation rotation = {inputs[1], inputs[2], node_integer(node, "interleaved", 0)};
  int64_t head_count = node_integer(node, "num_heads", 0);
  if (!node_check_rank(node, 0, 3, 4) || (inputs[3] && !rotation_look_up(node->builder, &rotation, inputs[3])))
    return NULL;
  Value *heads = inputs[0];
  if (heads->shape.rank == 3) heads = attention_split_heads(node->builder, "the input", heads, head_count);
  return heads ? node_rotate_input(node, heads, rotation) : NULL;
}

// Where each row's tokens start, as an index from data.
static Expr *write_position(Node *node, Expr *row, Expr *tokens, Expr *capacity, bool wraps) {
  Context *context = node->context;
  if (!node->inputs[2]) return expr_constant(context, 0);
  Value *starts = node_row_integers(node, 2, "the write indices", node->inputs[0]->shape.extents[0]);
  if (!starts) return NULL;
  if (wraps) {
    Scalar *start = scalar_convert(context, TYPE_I64, broadcast_read(context, starts, &starts->shape));
    starts =
        build_map(node->builder, &starts->shape, formula_floor_modulo(context, start, scalar_index(context, capacity)));
    return row_length(context, starts, row, capacity);
  }
  Expr *last = expr_subtract(context, capacity, tokens);
  check_between(node->builder, "write indices", starts, expr_constant(context, 0), last);
  return row_length(context, starts, row, last);
}

static Value *import_tensor_scatter(Node *node) {
  Context *context = node->context;
  Value *cache = node->inputs[0], *update = node->inputs[1];
  bool wraps = node_choice(node, "mode", (const char *[]){"linear", "circular", NULL});
  int axis;
  if (!node_axis(node, -2, &axis) || !check_fits_within(node->builder, "the update", &update->shape, &cache->shape))
    return NULL;
  if (!axis) return REJECT(node->builder, "expected an axis other than the batch, found 0");
  Shape shape = cache->shape;
  shape.extents[axis] = update->shape.extents[axis];
  if (!check_extents(node->builder, "the update", &update->shape, &shape)) return NULL;
  Expr **at = shape_variables(context, &shape), *capacity = cache->shape.extents[axis];
  Scalar *element = scalar_read(context, update, at);
  Expr *start = write_position(node, at[0], shape.extents[axis], capacity, wraps);
  if (!start) return NULL;
  at = shape_variables(context, &shape);
  at[axis] = expr_add(context, start, at[axis]);
  if (wraps) at[axis] = expr_modulo(context, at[axis], capacity);
  Op *op = build_update(node->builder, &shape, &(Shape){0}, 1, &cache);
  update_add_store(context, op, 0, at, element, NULL);
  return op->results.items[0];
}

static const Operator rows[] = {
    {"Attention", 23, 3, 7, 4, ON_FLOAT, 2, import_attention, 0},
    {"RotaryEmbedding", 23, 3, 4, 1, ON_FLOAT, 3, import_rotary_embedding, 0},
    {"TensorScatter", 24, 2, 3, 1, ON_ANY, 2, import_tensor_scatter, 0},
};

static const Operator preview_rows[] = {
    {"FlexAttention", 1, 3, 3, 1, ON_FLOAT, 3, import_flex_attention, 0},
};

const OperatorTable onnx_attention_preview_table = {"ai.onnx.preview", "Attention and language models", preview_rows,
                                                    COUNT_OF(preview_rows)};
const OperatorTable onnx_attention_table = {"", "Attention and language models", rows, COUNT_OF(rows)};
