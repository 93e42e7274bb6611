#include "import/onnx/heads.h"

#include <inttypes.h>

#include "ops/broadcast.h"
#include "ops/view.h"

Value *node_row_integers(Node *node, int input, const char *subject, Expr *rows) {
  Value *value = node->inputs[input];
  if (!check_signed(node->builder, subject, value)) return NULL;
  Expr *count = shape_element_count(node->context, &value->shape);
  if (!check_extent(node->builder, arena_format(&node->context->scratch, "the number of %s", subject), count, rows))
    return NULL;
  return tensor_reshape(node->builder, value, &(Shape){1, {rows}});
}

Expr *row_length(Context *context, Value *lengths, Expr *row, Expr *most) {
  Scalar *length = scalar_convert(context, TYPE_I64, scalar_read(context, lengths, &row));
  return expr_data(context, length, expr_offset(context, most, 1));
}

bool node_extend_caches(Node *node, int past_key, Value *key, Value *value) {
  Value **past = node->inputs + past_key;
  if (!past[0] != !past[1]) return REJECT(node->builder, "expected past keys and past values, found only one of them");
  node->outputs[1] = attention_append(node->builder, past[0], key);
  node->outputs[2] = node->outputs[1] ? attention_append(node->builder, past[1], value) : NULL;
  return node->outputs[2];
}

Value *node_attend(Node *node, Attention *attention, ScoresStage stage) {
  KeptScores kept = {.stage = stage};
  if (node_wants_output(node, 3)) attention_keep_scores(attention, &kept);
  Value *result = attention_finish(node->builder, attention);
  if (result && kept.scores) node->outputs[3] = tensor_convert(node->builder, kept.scores, result->type);
  return result;
}

static Value *with_pairs(Node *node, const char *subject, Value *table, Expr *pairs) {
  Shape shape = table->shape;
  if (shape.rank) shape.extents[shape.rank - 1] = pairs;
  return tensor_conform(node->builder, subject, table, &shape);
}

Value *node_rotate_input(Node *node, Value *heads, Rotation rotation) {
  Context *context = node->context;
  int64_t given = node_integer(node, "rotary_embedding_dim", 0);
  if (given < 0 || given > MAX_EXTENT)
    return REJECT(node->builder, "expected a number of features as \"rotary_embedding_dim\", found %" PRId64, given);
  Expr *features = given ? expr_constant(context, given) : heads->shape.extents[ATTENTION_FEATURE];
  if (!check_divides(node->builder, "features to rotate", features, 2)) return NULL;
  Expr *pairs = expr_divide(context, features, expr_constant(context, 2));
  rotation.cosines = with_pairs(node, "the cosines", rotation.cosines, pairs);
  rotation.sines = rotation.cosines ? with_pairs(node, "the sines", rotation.sines, pairs) : NULL;
  Value *result = rotation.sines ? tensor_rotate(node->builder, heads, &rotation) : NULL;
  if (result && node->inputs[0]->shape.rank == 3) result = attention_merge_heads(node->builder, result);
  return result ? tensor_conform(node->builder, "the result", result, &node->inputs[0]->shape) : NULL;
}

bool node_scale_and_bias(Node *node, Attention *attention, Value *bias) {
  double scale = node_float(node, "scale", 0);
  if (scale != 0) attention_set_scale(node->context, attention, scale);
  if (!bias) return true;
  if (!check_type(node->builder, "the attention bias", bias, attention->query->type) ||
      !check_broadcasts_to(node->builder, "the attention bias", bias, &attention->shape))
    return false;
  // The keys' dimension may not stretch, which keeps reads along it contiguous.
  Shape shape = bias->shape;
  if (shape.rank) shape.extents[shape.rank - 1] = attention->shape.extents[ATTENTION_KEY];
  bias = tensor_conform(node->builder, "the attention bias", bias, &shape);
  if (bias) attention_add_bias(node->context, attention, broadcast_read(node->context, bias, &attention->shape));
  return bias;
}
