// Operations that only move elements. Each is one generic that reads its operands at computed indices, so it costs
// nothing once it is inlined into its consumer. Axes are in range.
#pragma once

#include "ir/builder.h"

Value *tensor_reshape(Builder *builder, Value *value, const Shape *shape);
// As tensor_reshape, with the extent of `shape` at `axis` replaced by whatever makes the element counts equal.
Value *tensor_reshape_inferring(Builder *builder, Value *value, const Shape *shape, int axis);
// `value` with extents that are required to equal its own. `subject` names it in errors.
Value *tensor_conform(Builder *builder, const char *subject, Value *value, const Shape *shape);
// Dimension i of the result is dimension permutation[i] of `value`.
Value *tensor_transpose(Builder *builder, Value *value, const int *permutation);
// Dimension `from` becomes dimension `to`, and the others keep their order. NULL gives NULL.
Value *tensor_move_axis(Builder *builder, Value *value, int from, int to);

// Takes elements start, start + step, ..., which all exist.
typedef struct {
  Expr *start, *count;
  int64_t step;
} Span;

// One span for each dimension; a zeroed span takes all of it.
Value *tensor_slice(Builder *builder, Value *value, const Span *spans);
Value *tensor_slice_axis(Builder *builder, Value *value, int axis, Span span);
Value *tensor_reverse(Builder *builder, Value *value, int axis);
// Drops `axis`, at an `index` that exists.
Value *tensor_select(Builder *builder, Value *value, int axis, Expr *index);
// `repeats` has the rank of `value`.
Value *tensor_tile(Builder *builder, Value *value, const Shape *repeats);
// There is at least one part, and all have one type.
Value *tensor_concatenate(Builder *builder, int count, Value *const *parts, int axis);

typedef enum { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP } PadMode;

// A negative amount removes elements, before any are added; NULL is 0.
typedef struct {
  PadMode mode;
  Scalar *fill;  // For PAD_CONSTANT.
  Expr *low[MAX_RANK], *high[MAX_RANK];
  Expr *interior[MAX_RANK];  // For PAD_CONSTANT. Goes between neighbours, before any are removed.
} Padding;

Value *tensor_pad(Builder *builder, Value *value, const Padding *padding);
