// Scores are [batch, key heads, group, queries, keys] throughout, where query head h is group member h % group of key
// head h / group. Callers see them with the heads in one dimension.
#include "ops/attention.h"

#include <inttypes.h>

#include "ir/rewrite.h"
#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/check.h"
#include "ops/contraction.h"
#include "ops/formula.h"
#include "ops/softmax.h"
#include "ops/view.h"

enum { GROUPED_BATCH, GROUPED_KEY_HEAD, GROUPED_MEMBER, GROUPED_QUERY, GROUPED_LAST, GROUPED_RANK };

const char *const attention_part_names[3] = {"the queries", "the keys", "the values"};

static const int swap_heads_and_tokens[] = {0, 2, 1, 3};

Value *attention_split_heads(Builder *builder, const char *subject, Value *value, int64_t head_count) {
  Context *context = builder->context;
  Expr *const *extents = value->shape.extents;
  if (value->shape.rank != 3) {
    return REJECT(builder, "expected %s to have 3 dimensions, found shape %s", subject,
                  describe_shape(context, &value->shape));
  }
  if (head_count < 1 || head_count > INT32_MAX) {
    return REJECT(builder, "expected from 1 to %d heads in %s, found %" PRId64, INT32_MAX, subject, head_count);
  }
  if (!check_divides(builder, arena_format(&context->scratch, "features in %s", subject), extents[2], head_count))
    return NULL;
  Expr *heads = expr_constant(context, head_count);
  Shape shape = {4, {extents[0], extents[1], heads, expr_divide(context, extents[2], heads)}};
  value = tensor_reshape(builder, value, &shape);
  return value ? tensor_transpose(builder, value, swap_heads_and_tokens) : NULL;
}

Value *attention_merge_heads(Builder *builder, Value *value) {
  Expr *const *extents = value->shape.extents;
  Expr *width = expr_multiply(builder->context, extents[ATTENTION_HEAD], extents[ATTENTION_FEATURE]);
  return tensor_reshape(builder, tensor_transpose(builder, value, swap_heads_and_tokens),
                        &(Shape){3, {extents[ATTENTION_BATCH], extents[ATTENTION_TOKEN], width}});
}

Value *attention_append(Builder *builder, Value *past, Value *tokens) {
  if (!past) return tokens;
  int axis = tokens->shape.rank - 2;
  Shape expected = tokens->shape;
  if (past->shape.rank == expected.rank) expected.extents[axis] = past->shape.extents[axis];
  if (!check_type(builder, "the past", past, tokens->type) ||
      !check_extents(builder, "the past", &past->shape, &expected))
    return NULL;
  return tensor_concatenate(builder, 2, (Value *[]){past, tokens}, axis);
}

Scalar *attention_default_scale(Context *context, const Value *query) {
  Scalar *features = scalar_convert(context, TYPE_F64, scalar_index(context, query->shape.extents[ATTENTION_FEATURE]));
  return scalar_convert(context, type_computed_in(query->type), formula_rsqrt(context, features));
}

static Expr *group_size(Context *context, const Attention *attention) {
  Expr *heads = attention->query->shape.extents[ATTENTION_HEAD];
  Expr *key_heads = attention->key->shape.extents[ATTENTION_HEAD];
  return heads == key_heads ? expr_constant(context, 1) : expr_divide(context, heads, key_heads);
}

static bool check_groups(Builder *builder, const Attention *attention) {
  Context *context = builder->context;
  Expr *heads = attention->query->shape.extents[ATTENTION_HEAD];
  Expr *key_heads = attention->key->shape.extents[ATTENTION_HEAD];
  Expr *covered = expr_multiply(context, key_heads, group_size(context, attention));
  return require_that(builder, expr_condition_equal(context, covered, heads),
                      "expected a multiple of the %s key heads as query heads, found %s",
                      describe_extent(context, key_heads), describe_extent(context, heads));
}

bool attention_begin(Builder *builder, Value *query, Value *key, Value *value, Attention *attention) {
  Context *context = builder->context;
  Expr *const *extents = query->shape.extents;
  Shape keys = key->shape;
  keys.extents[ATTENTION_BATCH] = extents[ATTENTION_BATCH];
  keys.extents[ATTENTION_FEATURE] = extents[ATTENTION_FEATURE];
  Shape values = keys;
  values.extents[ATTENTION_FEATURE] = value->shape.extents[ATTENTION_FEATURE];
  key = tensor_conform(builder, "the keys", key, &keys);
  value = key ? tensor_conform(builder, "the values", value, &values) : NULL;
  if (!value) return false;

  *attention = (Attention){.query = query,
                           .key = key,
                           .value = value,
                           .shape = query->shape,
                           .scale = attention_default_scale(context, query),
                           .softmax_type = type_computed_in(query->type)};
  attention->shape.extents[ATTENTION_KEY] = keys.extents[ATTENTION_TOKEN];
  attention->at = shape_variables(context, &attention->shape);
  return check_groups(builder, attention) && check_shape(builder, &attention->shape);
}

void attention_set_scale(Context *context, Attention *attention, double scale) {
  attention->scale = scalar_number(context, attention->scale->type, scale);
}

void attention_add_bias(Context *context, Attention *attention, Scalar *bias) {
  bias = scalar_convert(context, attention->scale->type, bias);
  attention->bias = attention->bias ? scalar_binary(context, SCALAR_ADD, attention->bias, bias) : bias;
}

void attention_limit_keys(Context *context, Attention *attention, Expr *first, Expr *end) {
  Expr *key = attention->at[ATTENTION_KEY];
  Expr *conditions[] = {first ? expr_subtract(context, key, first) : NULL,
                        end ? expr_condition_less(context, key, end) : NULL};
  for (int i = 0; i < COUNT_OF(conditions); i++)
    attention->is_visible = expr_condition_both(context, attention->is_visible, conditions[i]);
}

static Value *keep_scores(void *state, ScoresStage stage, Value *scores) {
  KeptScores *kept = state;
  if (stage == kept->stage) kept->scores = scores;
  return scores;
}

void attention_keep_scores(Attention *attention, KeptScores *kept) {
  attention->visit = keep_scores;
  attention->state = kept;
}

static Shape grouped_shape(Context *context, const Attention *attention, Expr *last) {
  Expr *const *extents = attention->shape.extents;
  return (Shape){GROUPED_RANK,
                 {extents[ATTENTION_BATCH], attention->key->shape.extents[ATTENTION_HEAD],
                  group_size(context, attention), extents[ATTENTION_TOKEN], last}};
}

// `element`, a function of batch, head, query and one more variable, as one of the variables of a grouped shape.
static Scalar *regroup(Context *context, const Shape *grouped, Scalar *element) {
  Expr **at = shape_variables(context, grouped);
  Expr *first_head = expr_multiply(context, at[GROUPED_KEY_HEAD], grouped->extents[GROUPED_MEMBER]);
  Rewriter rewriter = {.context = context,
                       .variables = {at[GROUPED_BATCH], expr_add(context, first_head, at[GROUPED_MEMBER]),
                                     at[GROUPED_QUERY], at[GROUPED_LAST]}};
  return rewrite_scalar(&rewriter, element);
}

static Value *group_heads(Builder *builder, const Attention *attention, Value *value) {
  Context *context = builder->context;
  Shape shape = grouped_shape(context, attention, value->shape.extents[ATTENTION_FEATURE]);
  return build_map(builder, &shape, regroup(context, &shape, broadcast_read(context, value, &value->shape)));
}

static Value *ungroup_heads(Builder *builder, const Attention *attention, Value *grouped) {
  Shape shape = attention->shape;
  shape.extents[ATTENTION_FEATURE] = grouped->shape.extents[GROUPED_LAST];
  return tensor_reshape(builder, grouped, &shape);
}

// Contracts the last dimension of `grouped` with `axis` of the keys or the values.
static Value *contract(Builder *builder, Value *grouped, Value *shared, int axis, ElementType type) {
  DotDimensions dimensions = {.batch_count = 2,
                              .batch = {{GROUPED_BATCH, ATTENTION_BATCH}, {GROUPED_KEY_HEAD, ATTENTION_HEAD}},
                              .contracting_count = 1,
                              .contracting = {{GROUPED_LAST, axis}}};
  return tensor_dot(builder, grouped, shared, &dimensions, type);
}

static Scalar *biased(Math m, const Attention *attention, const Shape *shape, Scalar *score) {
  if (attention->bias) {
    // Not a plain sum, which would let a hidden key's NaN through.
    Scalar *bias = regroup(m.context, shape, attention->bias);
    score = choose(m, equals(m, bias, -INFINITY), bias, add(m, score, bias));
  }
  if (!attention->is_visible) return score;
  Scalar *is_visible = regroup(m.context, shape, scalar_truth(m.context, attention->is_visible));
  return choose(m, is_visible, score, number(m, -INFINITY));
}

static Value *normalized(Builder *builder, const Attention *attention, Value *scores) {
  Context *context = builder->context;
  Value *sinks = attention->sinks;
  if (sinks) {
    Expr *one = expr_constant(context, 1);
    Shape rows = {4, {scores->shape.extents[GROUPED_KEY_HEAD], scores->shape.extents[GROUPED_MEMBER], one, one}};
    sinks = tensor_reshape(builder, tensor_convert(builder, sinks, attention->softmax_type), &rows);
    if (!sinks) return NULL;
  }
  scores = tensor_convert(builder, scores, attention->softmax_type);
  if (!sinks && !attention->bias && !attention->is_visible)
    return tensor_softmax(builder, scores, axis_bit(GROUPED_LAST));
  return tensor_masked_softmax(builder, scores, axis_bit(GROUPED_LAST), sinks);
}

static Value *build_stage(Builder *builder, const Attention *attention, ScoresStage stage, Value *scores) {
  if (stage == SCORES_NORMALIZED) return normalized(builder, attention, scores);
  Math m = {builder->context, scores->type};
  Scalar *given = broadcast_read(m.context, scores, &scores->shape), *score = given;
  if (stage == SCORES_SCALED) score = multiply(m, score, attention->scale);
  if (stage == SCORES_CAPPED && attention->cap > 0)
    score = times(m, unary(m, SCALAR_TANH, times(m, score, 1 / attention->cap)), attention->cap);
  if (stage == SCORES_BIASED) score = biased(m, attention, &scores->shape, score);
  return score == given ? scores : build_map(builder, &scores->shape, score);
}

static Value *show_stage(Builder *builder, const Attention *attention, ScoresStage stage, Value *scores) {
  Value *shown = ungroup_heads(builder, attention, scores);
  Value *changed = shown ? attention->visit(attention->state, stage, shown) : NULL;
  if (!changed) return NULL;
  return changed == shown ? scores : group_heads(builder, attention, changed);
}

Value *attention_finish(Builder *builder, const Attention *attention) {
  Value *queries = group_heads(builder, attention, attention->query);
  Value *scores = contract(builder, queries, attention->key, ATTENTION_FEATURE, attention->scale->type);
  for (ScoresStage stage = 0; scores && stage < SCORES_STAGE_COUNT; stage++) {
    scores = build_stage(builder, attention, stage, scores);
    if (scores && attention->visit) scores = show_stage(builder, attention, stage, scores);
  }
  if (!scores) return NULL;
  scores = tensor_convert(builder, scores, attention->scale->type);
  Value *result = contract(builder, scores, attention->value, ATTENTION_TOKEN, attention->query->type);
  return result ? ungroup_heads(builder, attention, result) : NULL;
}
