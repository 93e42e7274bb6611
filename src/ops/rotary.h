// Rotary position embedding: pairs of a head's features turn through angles that depend on the token's position.
#pragma once

#include "ir/builder.h"

typedef struct {
  Value *cosines, *sines;  // [batch, tokens, pairs], where the first two may be 1.
  bool is_interleaved;     // Pair i is features 2i and 2i + 1, rather than i and pairs + i.
} Rotation;

// Replaces tables of [positions, pairs] by their rows at `positions`, integers of [batch, tokens]. One out of range
// fails the run.
MUST_USE bool rotation_look_up(Builder *builder, Rotation *rotation, Value *positions);
// The angle of pair i at position p is p / base^(i / pairs); the tokens are at `first` and after.
Rotation rotation_by_frequencies(Builder *builder, ElementType type, Expr *first, Expr *tokens, Expr *pairs,
                                 double base);
// `value` is [batch, heads, tokens, features]. Features beyond the pairs stay as they are.
Value *tensor_rotate(Builder *builder, Value *value, const Rotation *rotation);
