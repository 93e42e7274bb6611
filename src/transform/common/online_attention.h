// Attention as one generic, with an online softmax. Its two reduction loops run over the keys and, within each, over
// the depth of the product of a query and that key. At the end of each product, with x the score made of it:
//
//   maximum' = max(maximum, x)
//   total'   = total * exp(maximum - shift) + exp(x - shift)          where shift = online_attention_shift(maximum')
//   sum'     = sum   * exp(maximum - shift) + exp(x - shift) * value
//
// So any pass or interpreter can treat it as it does other generics, and a target that recognises it can take the keys
// a tile at a time.
#pragma once

#include "transform/common/generic.h"
#include "transform/machine.h"

enum { MAX_ONLINE_DEPTH = 256 };

// The accumulators, all f32. The generic stores any function of the last three.
enum { ONLINE_PRODUCT, ONLINE_MAXIMUM, ONLINE_TOTAL, ONLINE_SUM, ONLINE_ACCUMULATORS };

// All f32. The score is a function of the product's accumulator, and only `query` and `key` follow the depth.
typedef struct {
  Scalar *query, *key, *score, *value;
} OnlineAttention;

static inline Scalar *online_accumulator(Context *context, int number) {
  return scalar_accumulator(context, TYPE_F32, number);
}

// The maximum, but finite while every score is -inf, so that such keys weigh 0.
Scalar *online_attention_shift(Context *context, Scalar *maximum);

static inline int online_key_loop(const Op *generic) { return generic->domain.parallel_count; }
static inline int online_depth_loop(const Op *generic) { return generic->domain.parallel_count + 1; }

// Gives these accumulators to a generic with two reduction loops, of which the second has a constant extent above 1.
void set_online_attention(Context *context, Op *generic, const OnlineAttention *attention);
bool match_online_attention(Context *context, const Op *generic, OnlineAttention *attention);
// The types in which the two products may take their factors: f16, bf16, or f32 for tf32. False if either needs more.
bool online_operand_types(const Machine *machine, const OnlineAttention *attention, ElementType *key_type,
                          ElementType *value_type);
// The parallel loops that only the value follows: the features of the result.
VariableSet online_feature_loops(const Op *generic, const OnlineAttention *attention);
// A condition that holds wherever the score may be other than -inf. Keys that fail it need not be read.
Expr *online_visibility(Context *context, const OnlineAttention *attention);
// The score where that condition holds, without the guards that it decides.
Scalar *online_visible_score(Context *context, const OnlineAttention *attention);
