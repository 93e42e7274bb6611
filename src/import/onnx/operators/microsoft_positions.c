// com.microsoft's ways to tell attention where tokens are.
#include <inttypes.h>

#include "import/onnx/heads.h"
#include "import/onnx/operators.h"
#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/view.h"

enum { STREAM_COUNT = 3 };

// The positions are given for each token, or as one for the first.
static Value *read_positions(Node *node, Expr *tokens) {
  Context *context = node->context;
  if (node->inputs[1]->shape.rank >= 2) return node->inputs[1];
  Value *first = node_row_integers(node, 1, "the first position", expr_constant(context, 1));
  if (!first) return NULL;
  Shape shape = {2, {expr_constant(context, 1), tokens}};
  Scalar *start = scalar_convert(context, TYPE_I64, broadcast_read(context, first, &shape));
  return build_map(node->builder, &shape,
                   scalar_binary(context, SCALAR_ADD, start, scalar_index(context, expr_variable(context, 1, tokens))));
}

// Without "num_heads", a head is as wide as the tables can turn.
static Value *heads_to_rotate(Node *node) {
  Value *input = node->inputs[0];
  int64_t head_count = node_integer(node, "num_heads", 0);
  if (input->shape.rank == 4) return input;
  if (head_count) return attention_split_heads(node->builder, "the input", input, head_count);
  Expr *const *extents = input->shape.extents;
  Shape shape = {4, {extents[0], extents[1], NULL, expr_scale(node->context, node->inputs[2]->shape.extents[1], 2)}};
  input = tensor_reshape_inferring(node->builder, input, &shape, 2);
  return input ? tensor_transpose(node->builder, input, (int[]){0, 2, 1, 3}) : NULL;
}

// Which of the three streams of positions each pair follows: in runs, or in turn while a stream's section lasts.
static Expr *stream_of_pair(Node *node, Expr *pair, Expr *pairs) {
  Context *context = node->context;
  const AttributeProto *attribute = node_required_attribute(node, "mrope_section", ATTRIBUTE_INTEGERS);
  int64_t layout = node_integer(node, "mrope_layout", 0), total = 0;
  if (!attribute) return NULL;
  const int64_t *sections = attribute->integers.items;
  bool is_valid = attribute->integers.count == STREAM_COUNT && (layout == 0 || layout == 1);
  for (int i = 0; is_valid && i < STREAM_COUNT; i++) {
    is_valid = sections[i] >= 0 && sections[i] <= MAX_EXTENT;
    if (is_valid) total += sections[i];
  }
  if (!is_valid) return REJECT(node->builder, "expected 3 sizes of sections and a layout of 0 or 1, found others");
  if (!check_extent(node->builder, "the sum of the sections", expr_constant(context, total), pairs)) return NULL;
  Expr *stream = expr_constant(context, 0), *three = expr_constant(context, STREAM_COUNT);
  for (int64_t i = 1, start = sections[0]; i < STREAM_COUNT; start += sections[i++]) {
    Expr *has_turn =
        expr_min(context, expr_condition_equal(context, expr_modulo(context, pair, three), expr_constant(context, i)),
                 expr_condition_less(context, pair, expr_scale(context, three, sections[i])));
    stream =
        expr_select(context, layout ? has_turn : expr_offset(context, pair, -start), expr_constant(context, i), stream);
  }
  return stream;
}

// The positions are [streams, batch, tokens]: of time, height and width.
static bool look_up_streams(Node *node, Rotation *rotation) {
  Context *context = node->context;
  Value *positions = node->inputs[1];
  if (!node_check_rank(node, 1, 3, 3) ||
      !check_extent(node->builder, "the number of streams", positions->shape.extents[0],
                    expr_constant(context, STREAM_COUNT)))
    return false;
  Scalar *cosines[STREAM_COUNT], *sines[STREAM_COUNT];
  Shape shape;
  for (int i = 0; i < STREAM_COUNT; i++) {
    Rotation own = *rotation;
    if (!rotation_look_up(node->builder, &own, tensor_select(node->builder, positions, 0, expr_constant(context, i))))
      return false;
    shape = own.cosines->shape;
    cosines[i] = broadcast_read(context, own.cosines, &shape);
    sines[i] = broadcast_read(context, own.sines, &shape);
  }
  Expr *stream = stream_of_pair(node, shape_variables(context, &shape)[2], shape.extents[2]);
  if (!stream) return false;
  rotation->cosines = build_map(node->builder, &shape, scalar_choose(context, stream, STREAM_COUNT, cosines));
  rotation->sines = build_map(node->builder, &shape, scalar_choose(context, stream, STREAM_COUNT, sines));
  return true;
}

// The variant says whether it is multimodal.
static Value *import_rotary_embedding(Node *node) {
  Value **inputs = node->inputs;
  node_attribute(node, "is_packed_batching", ATTRIBUTE_INTEGER);
  // ONNX Runtime's kernels of the plain operator ignore the scale.
  double scale = node_float(node, "scale", 1);
  if (node->variant && scale != 1) return REJECT(node->builder, "expected a scale of 1, found %g", scale);
  if (!node_check_rank(node, 0, 3, 4) || !node_check_rank(node, 2, 2, 2)) return NULL;
  Rotation rotation = {inputs[2], inputs[3], node_integer(node, "interleaved", 0)};
  Value *heads = heads_to_rotate(node);
  if (!heads) return NULL;
  if (node->variant) return look_up_streams(node, &rotation) ? node_rotate_input(node, heads, rotation) : NULL;
  Value *positions = read_positions(node, heads->shape.extents[ATTENTION_TOKEN]);
  if (!positions || !rotation_look_up(node->builder, &rotation, positions)) return NULL;
  return node_rotate_input(node, heads, rotation);
}

// T5's: near distances have a bucket each, and the others share buckets of growing width, up to `farthest`. The
// borders fall where PyTorch's f32 arithmetic puts them.
static Scalar *bucket_of_distance(Context *context, Expr *distance, int64_t bucket_count, int64_t farthest) {
  Math m = {context, TYPE_F32};
  int64_t near = bucket_count / 2;
  Scalar *exact = scalar_convert(context, m.type, scalar_index(context, distance));
  Scalar *ratio = scalar_convert(context, TYPE_F64, divide(m, exact, number(m, (double)near)));
  Scalar *share = divide(m, scalar_convert(context, m.type, unary(m, SCALAR_LOG, ratio)),
                         number(m, log((double)farthest / (double)near)));
  Scalar *far = plus(m, unary(m, SCALAR_FLOOR, times(m, share, (double)(bucket_count - near))), (double)near);
  return scalar_convert(context, TYPE_I64,
                        choose(m, is_below(m, exact, (double)near), exact, at_most(m, far, (double)bucket_count - 1)));
}

// The table's shape says [buckets, heads], but its elements are those of [heads, buckets].
static Value *import_relative_position_bias(Node *node) {
  Context *context = node->context;
  bool is_bidirectional = node_integer(node, "is_bidirectional", 0);
  int64_t farthest = node_integer(node, "max_distance", 0);
  if (!node_check_rank(node, 0, 2, 2)) return NULL;
  Expr *heads = node->inputs[0]->shape.extents[1];
  Expr *buckets = node_constant_size(node, node->inputs[0]->shape.extents[0], "the number of buckets");
  Expr *queries = buckets ? node_size(node, 1, SIZE_NATURAL, "the number of queries") : NULL;
  Expr *keys = queries ? node_size(node, 2, SIZE_NATURAL, "the number of keys") : NULL;
  Shape shape = {4, {expr_constant(context, 1), heads, queries, keys}};
  if (!keys || !check_shape(node->builder, &shape)) return NULL;
  int64_t per_side = buckets->value / (1 + is_bidirectional);
  if (per_side < 2 || farthest <= per_side / 2) {
    return REJECT(
        node->builder,
        "expected at least 2 buckets for each direction, and a greater distance than half of them, found %" PRId64
        " and %" PRId64,
        per_side, farthest);
  }
  // One column for each diagonal of the result.
  Shape diagonals = {2, {heads, expr_add(context, queries, keys)}};
  Expr **at = shape_variables(context, &diagonals), *ahead = expr_subtract(context, at[1], queries);
  Expr *distance =
      expr_max(context, expr_scale(context, ahead, -1), is_bidirectional ? ahead : expr_constant(context, 0));
  Expr *bucket =
      expr_data(context, bucket_of_distance(context, distance, per_side, farthest), expr_constant(context, per_side));
  if (is_bidirectional)
    bucket = expr_select(context, expr_offset(context, ahead, -1), expr_offset(context, bucket, per_side), bucket);
  Value *table = tensor_reshape(node->builder, node->inputs[0], &(Shape){2, {heads, buckets}});
  if (!table) return NULL;
  Value *biases = build_map(node->builder, &diagonals, scalar_read(context, table, (Expr *[]){at[0], bucket}));
  at = shape_variables(context, &shape);
  Expr *diagonal = expr_add(context, queries, expr_subtract(context, at[ATTENTION_KEY], at[ATTENTION_TOKEN]));
  return build_map(node->builder, &shape, scalar_read(context, biases, (Expr *[]){at[ATTENTION_HEAD], diagonal}));
}

static const Operator rows[] = {
    {"MRotaryEmbedding", 1, 4, 4, 1, ON_FLOAT, 1, import_rotary_embedding, true},
    {"RelativePositionBias", 1, 3, 3, 1, ON_FLOAT, 1, import_relative_position_bias, 0},
    {"RotaryEmbedding", 1, 4, 4, 1, ON_FLOAT, 1, import_rotary_embedding, false},
};

const OperatorTable onnx_microsoft_positions_table = {"com.microsoft", "Attention and language models", rows,
                                                      COUNT_OF(rows)};
