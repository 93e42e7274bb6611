// Attention as ONNX Runtime's optimisers fuse it. Where its schemas are silent, its CPU kernels decide.
#include <float.h>
#include <inttypes.h>

#include "import/onnx/heads.h"
#include "import/onnx/operators.h"
#include "ops/broadcast.h"
#include "ops/contraction.h"
#include "ops/view.h"

enum { QUERY, KEY, VALUE, PART_COUNT };

// A vector holds where each row's keys end; then, if it is twice as long as the batch, where they start. One of
// 3 * batch + 2 goes on with offsets that say nothing more.
static Scalar *is_between_ends(Node *node, const Attention *attention, Value *mask) {
  Context *context = node->context;
  Expr *rows = attention->shape.extents[ATTENTION_BATCH], *keys = attention->shape.extents[ATTENTION_KEY];
  Expr *length = mask->shape.extents[0], *row = attention->at[ATTENTION_BATCH], *key = attention->at[ATTENTION_KEY];
  Expr *has_starts = expr_condition_equal(context, length, expr_scale(context, rows, 2));
  Expr *has_offsets = expr_condition_equal(context, length, expr_offset(context, expr_scale(context, rows, 3), 2));
  Expr *is_valid =
      expr_max(context, expr_condition_equal(context, length, rows), expr_max(context, has_starts, has_offsets));
  if (!require_that(node->builder, is_valid, "expected a mask of 1 or 2 entries for each of %s rows, found %s",
                    describe_extent(context, rows), describe_extent(context, length)))
    return NULL;
  Expr *is_kept = expr_condition_less(context, key, row_length(context, mask, row, keys));
  if (length == rows) return scalar_truth(context, is_kept);
  Expr *start = row_length(context, mask, expr_add(context, expr_subtract(context, length, rows), row), keys);
  start = expr_select(context, has_starts, start, expr_constant(context, 0));
  return scalar_truth(context, expr_min(context, is_kept, expr_subtract(context, key, start)));
}

// A mask of [batch, keys], of [batch, queries, keys], or of [batch, 1, positions, positions], as one of the scores.
static Value *align_mask(Node *node, const Attention *attention, Value *mask) {
  Context *context = node->context;
  Expr *const *extents = mask->shape.extents, *one = expr_constant(context, 1);
  if (mask->shape.rank < 4) {
    Shape shape = {4, {extents[0], one, mask->shape.rank == 3 ? extents[1] : one, extents[mask->shape.rank - 1]}};
    return tensor_reshape(node->builder, mask, &shape);
  }
  Expr *queries = attention->shape.extents[ATTENTION_TOKEN], *keys = attention->shape.extents[ATTENTION_KEY];
  Expr *first = expr_subtract(context, keys, queries);
  if (!check_shape(node->builder, &(Shape){1, {first}}) ||
      !check_fits_within(node->builder, "the keys", &(Shape){2, {keys, keys}}, &(Shape){2, {extents[2], extents[3]}}))
    return NULL;
  Span spans[MAX_RANK] = {
      [ATTENTION_TOKEN] = {first, queries, 1}, [ATTENTION_KEY] = {expr_constant(context, 0), keys, 1}};
  return tensor_slice(node->builder, mask, spans);
}

static Scalar *is_unmasked(Node *node, const Attention *attention, Value *mask) {
  Context *context = node->context;
  if (!type_is_signed(mask->type) || mask->shape.rank < 1 || mask->shape.rank > 4) {
    return REJECT(node->builder, "expected signed integers of 1 to 4 dimensions as the mask, found %s%s",
                  type_info[mask->type].spelling, describe_shape(context, &mask->shape));
  }
  if (mask->shape.rank == 1) return is_between_ends(node, attention, mask);
  mask = align_mask(node, attention, mask);
  if (!mask || !check_broadcasts_to(node->builder, "the mask", mask, &attention->shape)) return NULL;
  return scalar_binary(context, SCALAR_LESS, scalar_integer(context, mask->type, 0),
                       broadcast_read(context, mask, &attention->shape));
}

// Masks are finite here, so a query whose keys are all masked still attends to them.
static bool apply_masks(Node *node, Attention *attention, Value *mask, const Value *past) {
  Context *context = node->context;
  ElementType type = attention->scale->type;
  Scalar *zero = scalar_number(context, type, 0), *bias = zero;
  Scalar *filter = scalar_number(context, type, node_float(node, "mask_filter_value", -10000));
  if (mask) {
    Scalar *is_kept = is_unmasked(node, attention, mask);
    if (!is_kept) return false;
    bias = broadcast_tabulate(node->builder, &attention->shape, scalar_select(context, is_kept, zero, filter));
  }
  if (node_integer(node, "unidirectional", 0)) {
    Expr *query = attention->at[ATTENTION_TOKEN], *queries = attention->shape.extents[ATTENTION_TOKEN];
    Expr *earlier = past ? past->shape.extents[past->shape.rank - 2] : expr_constant(context, 0);
    Expr *position = expr_add(context, earlier, query), *keys = attention->shape.extents[ATTENTION_KEY];
    // The last query sees every key, even where there are more new keys than queries.
    if (keys != expr_add(context, earlier, queries))
      position = expr_select(context, expr_subtract(context, expr_offset(context, query, 1), queries), keys, position);
    bias = scalar_guard(context, expr_subtract(context, position, attention->at[ATTENTION_KEY]), bias,
                        scalar_number(context, type, -FLT_MAX));
  }
  if (bias != zero) attention_add_bias(context, attention, bias);
  return true;
}

// The widths of the queries, keys and values in the projection.
static bool read_widths(Node *node, Expr *total, Expr **widths) {
  Context *context = node->context;
  const AttributeProto *sizes = node_attribute(node, "qkv_hidden_sizes", ATTRIBUTE_INTEGERS);
  int given = sizes ? sizes->integers.count : 0;
  if (given && given != PART_COUNT)
    return REJECT(node->builder, "expected 3 entries in \"qkv_hidden_sizes\", found %d", given);
  Expr *sum = expr_constant(context, 0);
  for (int i = 0; i < PART_COUNT; i++) {
    int64_t size = given ? sizes->integers.items[i] : 0;
    if (size < 0 || size > MAX_EXTENT)
      return REJECT(node->builder, "expected sizes in \"qkv_hidden_sizes\", found %" PRId64, size);
    widths[i] = given ? expr_constant(context, size) : expr_divide(context, total, expr_constant(context, PART_COUNT));
    sum = expr_add(context, sum, widths[i]);
  }
  return check_extent(node->builder, "the width of the projection", total, sum);
}

static bool split_projection(Node *node, Value *projected, Value **parts) {
  Expr *widths[PART_COUNT], *start = expr_constant(node->context, 0);
  int64_t head_count = node_integer(node, "num_heads", 0);
  if (!read_widths(node, projected->shape.extents[2], widths)) return false;
  for (int i = 0; i < PART_COUNT; i++) {
    Value *part = tensor_slice_axis(node->builder, projected, 2, (Span){start, widths[i], 1});
    parts[i] = part ? attention_split_heads(node->builder, attention_part_names[i], part, head_count) : NULL;
    if (!parts[i]) return false;
    start = expr_add(node->context, start, widths[i]);
  }
  return true;
}

// As in GPT-NeoX.
static bool rotate_by_position(Node *node, Value **parts, const Value *past) {
  enum { FREQUENCY_BASE = 10000 };
  Context *context = node->context;
  int64_t given = node_integer(node, "rotary_embedding_dim", 0);
  if (!node_integer(node, "do_rotary", 0)) return true;
  Expr *const *extents = parts[QUERY]->shape.extents;
  Expr *features = given ? expr_constant(context, given) : extents[ATTENTION_FEATURE];
  if (!check_shape(node->builder, &(Shape){1, {features}}) ||
      !check_divides(node->builder, "features to rotate", features, 2))
    return false;
  Rotation rotation = rotation_by_frequencies(
      node->builder, parts[QUERY]->type, past ? past->shape.extents[1 + ATTENTION_TOKEN] : expr_constant(context, 0),
      extents[ATTENTION_TOKEN], expr_divide(context, features, expr_constant(context, 2)), FREQUENCY_BASE);
  parts[QUERY] = tensor_rotate(node->builder, parts[QUERY], &rotation);
  parts[KEY] = parts[QUERY] ? tensor_rotate(node->builder, parts[KEY], &rotation) : NULL;
  return parts[KEY];
}

// The cache is one tensor: the keys, and then the values.
static bool extend_cache(Node *node, Value **parts, Value *past) {
  Builder *builder = node->builder;
  if (!past && !node_wants_output(node, 1)) return true;
  if (!check_extents(builder, "cached values", &parts[VALUE]->shape, &parts[KEY]->shape)) return false;
  Shape shape = {5, {expr_constant(node->context, 1)}};
  for (int i = 0; i < 4; i++) shape.extents[1 + i] = parts[KEY]->shape.extents[i];
  Value *halves[] = {tensor_reshape(builder, parts[KEY], &shape), tensor_reshape(builder, parts[VALUE], &shape)};
  Value *tokens = halves[0] && halves[1] ? tensor_concatenate(builder, 2, halves, 0) : NULL;
  Value *present = node->outputs[1] = tokens ? attention_append(builder, past, tokens) : NULL;
  for (int i = 0; present && i < 2; i++)
    parts[KEY + i] = tensor_select(builder, present, 0, expr_constant(node->context, i));
  return present;
}

Value *node_attend_projected(Node *node, Value *projected, Value *mask, Value *past, Value *attention_bias) {
  if (node_integer(node, "past_present_share_buffer", 0))
    return REJECT(node->builder, "expected a past that grows, found one that shares its buffer with the present");
  if (projected->shape.rank != 3 || (past && past->shape.rank != 5)) {
    return REJECT(node->builder, "expected an input of 3 dimensions and a past of 5, found shape %s",
                  describe_shape(node->context, projected->shape.rank != 3 ? &projected->shape : &past->shape));
  }
  Value *parts[PART_COUNT];
  Attention attention;
  if (!split_projection(node, projected, parts) || !rotate_by_position(node, parts, past) ||
      !extend_cache(node, parts, past) ||
      !attention_begin(node->builder, parts[QUERY], parts[KEY], parts[VALUE], &attention) ||
      !node_scale_and_bias(node, &attention, attention_bias) || !apply_masks(node, &attention, mask, past)) {
    return NULL;
  }
  Value *result = attention_finish(node->builder, &attention);
  return result ? attention_merge_heads(node->builder, result) : NULL;
}

static Value *import_attention(Node *node) {
  Value **inputs = node->inputs;
  if (!node_check_rank(node, 0, 3, 3) || !node_check_rank(node, 1, 2, 2)) return NULL;
  Value *projected = tensor_matmul(node->builder, inputs[0], inputs[1], inputs[0]->type);
  if (projected) projected = tensor_add_bias(node->builder, projected, inputs[2]);
  return projected ? node_attend_projected(node, projected, inputs[3], inputs[4], inputs[5]) : NULL;
}

// Part `part` of an input of [batch, tokens, heads, parts, features], as [batch, tokens, heads * features].
static Value *unpack(Node *node, Value *packed, int part_count, int part) {
  Context *context = node->context;
  Shape shape = packed->shape;
  shape.extents[2] = expr_constant(context, node_integer(node, "num_heads", 0));
  shape.extents[3] = expr_constant(context, part_count);
  if (!check_shape(node->builder, &shape) || !check_extents(node->builder, "the packed input", &packed->shape, &shape))
    return NULL;
  return tensor_reshape(
      node->builder, tensor_select(node->builder, packed, 3, expr_constant(context, part)),
      &(Shape){3, {shape.extents[0], shape.extents[1], expr_multiply(context, shape.extents[2], shape.extents[4])}});
}

// Each part has rank 3, or has its heads already. An input of rank 5 holds its own part and the later ones.
static bool unpack_parts(Node *node, Value **parts) {
  int packed = PART_COUNT;
  for (int i = 0; i < PART_COUNT; i++) {
    parts[i] = node->inputs[i];
    if (packed < i && parts[i])
      return REJECT(node->builder, "expected %s once, found them packed too", attention_part_names[i]);
    if (packed > i && !parts[i]) return REJECT(node->builder, "expected %s, found none", attention_part_names[i]);
    if (parts[i] && parts[i]->shape.rank == 5 && i != VALUE) packed = i;
    if (packed <= i) parts[i] = unpack(node, node->inputs[packed], PART_COUNT - packed, i - packed);
    if (!parts[i]) return false;
  }
  return true;
}

// Keys and values that have their heads come from a cache, and had their bias when they went in.
static bool add_biases_and_split(Node *node, Value **parts, Value *bias) {
  Context *context = node->context;
  int64_t head_count = node_integer(node, "num_heads", 0);
  Expr *starts[PART_COUNT + 1] = {expr_constant(context, 0)};
  for (int i = 0; i < PART_COUNT; i++) {
    const Shape *shape = &parts[i]->shape;
    if (shape->rank != 3 && (shape->rank != 4 || i == QUERY))
      return REJECT(node->builder, "expected %s to have 3 dimensions, found shape %s", attention_part_names[i],
                    describe_shape(context, shape));
    if (shape->rank == 4 &&
        !check_extent(node->builder, "\"num_heads\"", expr_constant(context, head_count), shape->extents[1]))
      return false;
    Expr *width = shape->rank == 3 ? shape->extents[2] : expr_multiply(context, shape->extents[1], shape->extents[3]);
    starts[i + 1] = expr_add(context, starts[i], width);
  }
  if (bias && !check_extents(node->builder, "the bias", &bias->shape, &(Shape){1, {starts[PART_COUNT]}})) return false;
  for (int i = 0; i < PART_COUNT; i++) {
    if (parts[i]->shape.rank == 4) continue;
    Value *own =
        bias ? tensor_slice_axis(node->builder, bias, 0, (Span){starts[i], parts[i]->shape.extents[2], 1}) : NULL;
    parts[i] = tensor_add_bias(node->builder, parts[i], own);
    if (parts[i]) parts[i] = attention_split_heads(node->builder, attention_part_names[i], parts[i], head_count);
    if (!parts[i]) return false;
  }
  return true;
}

static Value *import_multi_head_attention(Node *node) {
  enum { BIAS = PART_COUNT, MASK, ATTENTION_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, INDIRECTION };
  Value **inputs = node->inputs, *parts[PART_COUNT];
  if (inputs[PAST_LENGTH] || inputs[INDIRECTION])
    return REJECT(node->builder, "expected a past that grows, found one that shares its buffer with the present");
  Attention attention;
  if (!unpack_parts(node, parts) || !add_biases_and_split(node, parts, inputs[BIAS]) ||
      !node_extend_caches(node, PAST_KEY, parts[KEY], parts[VALUE]) ||
      !attention_begin(node->builder, parts[QUERY], node->outputs[1], node->outputs[2], &attention) ||
      !node_scale_and_bias(node, &attention, inputs[ATTENTION_BIAS]) ||
      !apply_masks(node, &attention, inputs[MASK], inputs[PAST_KEY])) {
    return NULL;
  }
  Value *result = node_attend(node, &attention, SCORES_BIASED);
  return result ? attention_merge_heads(node->builder, result) : NULL;
}

static const Operator rows[] = {
    {"Attention", 1, 2, 7, 2, ON_FLOAT, 3, import_attention, 0},
    {"MultiHeadAttention", 1, 1, 10, 4, ON_FLOAT, 4, import_multi_head_attention, 0},
};

const OperatorTable onnx_microsoft_attention_table = {"com.microsoft", "Attention and language models", rows,
                                                      COUNT_OF(rows)};
