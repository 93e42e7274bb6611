// Non-maximum suppression of boxes.
#pragma once

#include "ir/builder.h"
#include "ops/symbolic.h"

// The scalars have no variables.
typedef struct {
  Value *boxes;   // f32[batch, n, 4]: two opposite corners, or else the centre and the sides.
  Value *scores;  // f32[batch, classes, n]
  bool is_centred;
  Scalar *most_per_class;  // i64
  Scalar *most_overlap;    // The intersection over the union above which the worse of two boxes is dropped.
  Scalar *score_to_beat;   // Optional.
} Suppression;

// i64[count, 3]: the batch, the class and the number of each box that is kept, the best of each class first.
Value *tensor_suppress_boxes(Builder *builder, SymbolicEvaluator *evaluator, const Suppression *suppression);
