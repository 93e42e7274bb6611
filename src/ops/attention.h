// Scaled dot-product attention, as the contraction, softmax and contraction that an exporter would write, so that the
// same passes make it fast. Query heads that share a key head get a loop of their own: nothing is repeated in memory,
// and a group's queries are the rows of one product. Floats narrower than f32 are computed in f32 and round once.
#pragma once

#include "ir/builder.h"

// The dimensions of queries, keys and values; and, with the keys last, of scores.
enum { ATTENTION_BATCH, ATTENTION_HEAD, ATTENTION_TOKEN, ATTENTION_FEATURE, ATTENTION_KEY = ATTENTION_FEATURE };

// For errors: "the queries", "the keys" and "the values".
extern const char *const attention_part_names[3];

// [batch, tokens, heads * features] to [batch, heads, tokens, features], and back. `subject` names it in errors.
Value *attention_split_heads(Builder *builder, const char *subject, Value *value, int64_t head_count);
Value *attention_merge_heads(Builder *builder, Value *value);
// A cache with more tokens, which are its last dimension but one. Without `past`, just those.
Value *attention_append(Builder *builder, Value *past, Value *tokens);
// 1 / sqrt(features), in the type that the queries are computed in.
Scalar *attention_default_scale(Context *context, const Value *query);

// The steps from the products of queries and keys to the weights of the values.
typedef enum { SCORES_SCALED, SCORES_CAPPED, SCORES_BIASED, SCORES_NORMALIZED, SCORES_STAGE_COUNT } ScoresStage;

typedef struct {
  // From attention_begin:
  Value *query, *key, *value;
  Shape shape;  // Of the scores.
  Expr **at;    // Its variables, which `bias` and `is_visible` are functions of.
  Scalar *scale;
  ElementType softmax_type;
  // Optional:
  double cap;        // If positive, a score becomes cap * tanh(score / cap).
  Scalar *bias;      // Added after that.
  Expr *is_visible;  // A key is hidden where this fails or the bias is -inf. A query that sees none gives 0.
  Value *sinks;      // [heads]: the score of one more key, whose value is 0.
  // Is shown the scores at each stage, and gives those to go on with, of the same type and shape; NULL after an error.
  Value *(*visit)(void *state, ScoresStage stage, Value *scores);
  void *state;
} Attention;

// Checks floats of rank 4 against each other. The scale starts as the default.
MUST_USE bool attention_begin(Builder *builder, Value *query, Value *key, Value *value, Attention *attention);
void attention_set_scale(Context *context, Attention *attention, double scale);
void attention_add_bias(Context *context, Attention *attention, Scalar *bias);
// Hides the keys before `first`, and those from `end` on. Either may be NULL.
void attention_limit_keys(Context *context, Attention *attention, Expr *first, Expr *end);
// [batch, heads, queries, the values' features], in the type of the queries.
Value *attention_finish(Builder *builder, const Attention *attention);

// A visitor for one stage of the scores, which it keeps.
typedef struct {
  ScoresStage stage;
  Value *scores;
} KeptScores;

void attention_keep_scores(Attention *attention, KeptScores *kept);
