// Counter-based random numbers: each element is a function of a key and of its position, so any part of a tensor can be
// computed alone. The generators are those of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
#pragma once

#include "ir/builder.h"

typedef enum { RANDOM_PHILOX, RANDOM_THREE_FRY } RandomAlgorithm;

// Random bits as numbers of any type, laid out as XLA does. `state` is u64[2], a key and a counter; Philox may have a
// third element, the counter's upper half. NULL after an error.
Value *tensor_random_bits(Builder *builder, RandomAlgorithm algorithm, Value *state, ElementType type,
                          const Shape *shape, Value **next_state);

// Streams that differ in either part are independent.
typedef struct {
  uint64_t key;
  Scalar *run;  // A u64 without variables.
} RandomStream;

// A stream that no other call gives, nor another trip of the loops around it, and that is the same in every run.
RandomStream random_fixed_stream(const Builder *builder);
// Another stream for each trip of a loop.
RandomStream random_stream_for_trip(Context *context, RandomStream stream, Expr *trip);

// These are scalars over the variables of `shape`, and have their parameters' type.
// From `low` up to but without `high`; `low` if that leaves nothing.
Scalar *random_uniform(Context *context, RandomStream stream, const Shape *shape, Scalar *low, Scalar *high);
// For floats.
Scalar *random_normal(Context *context, RandomStream stream, const Shape *shape, Scalar *mean, Scalar *deviation);

// [batch, count] i64 classes, drawn with the chances that the softmax of `logits`, [batch, classes], gives them.
Value *tensor_random_classes(Builder *builder, RandomStream stream, Value *logits, Expr *count);
