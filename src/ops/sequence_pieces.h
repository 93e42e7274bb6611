// A tensor as the sequence of its pieces along an axis, and back. Axes are in range.
#pragma once

#include "ops/sequence.h"

// `lengths` lists integers that must add up to the extent.
Sequence *sequence_split(Builder *builder, SymbolicEvaluator *evaluator, Value *value, int axis, Value *lengths);
// Pieces of `length`, of which the last may be shorter.
Sequence *sequence_split_evenly(Builder *builder, Value *value, int axis, Expr *length);
// One piece for each index, without the axis.
Sequence *sequence_unstack(Builder *builder, Value *value, int axis);
// With `is_new`, `axis` is a further dimension.
Value *sequence_concatenate(Builder *builder, SymbolicEvaluator *evaluator, Sequence *sequence, int axis, bool is_new);
// The same for at least one tensor, along a further dimension.
Value *tensor_stack(Builder *builder, int count, Value *const *tensors, int axis);
