// Linear attention, as a loop over the tokens. Each head's state is a matrix S of [key features, value features], and a
// token with key k and value v does this:
//
//   S = exp(decay) * S;   u = rate * (v - k S), or v without rates;   S = S + outer(k, u);   output = scale * q S
#pragma once

#include "ir/builder.h"

// Floats of [batch, heads, tokens, features], whose shapes the caller has checked. The state has the values' heads.
// Wherever one number of heads is a multiple of another, adjacent heads share one of the fewer.
typedef struct {
  Value *query;  // Its heads divide the state's, or are a multiple of them.
  Value *key;    // Its heads divide the state's.
  Value *value;
  Scalar *scale;
  // Optional:
  Value *decay;  // With one feature, or the keys'.
  Value *rates;  // With one feature, and one head or the state's.
  Value *state;  // [batch, heads, key features, value features]; else zeros.
  bool keeps_states;
} LinearAttention;

// In the type that the operands are computed in.
typedef struct {
  Value *output;  // [batch, heads, tokens, value features], with the queries' heads or the state's if those are more.
  Value *state;   // After the last token.
  Value *states;  // If they are kept: [batch, tokens, heads, key features, value features]
} LinearAttentionResults;

// Numbers of heads are constants.
MUST_USE bool tensor_linear_attention(Builder *builder, const LinearAttention *attention,
                                      LinearAttentionResults *results);
