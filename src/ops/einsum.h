// Einstein summation, as contractions of two operands at a time: the cheapest pair goes first.
#pragma once

#include "ir/builder.h"

enum { MAX_LABELS = 128, MAX_EINSUM_OPERANDS = 128 };

// A label below MAX_LABELS for each dimension.
typedef struct {
  int count, labels[MAX_RANK];
} Subscripts;

// Dimensions of one label broadcast between operands, and make a diagonal within one. The labels of `result` are
// distinct and occur in the operands, which have one type.
Value *tensor_einsum(Builder *builder, int count, Value *const *operands, const Subscripts *subscripts,
                     const Subscripts *result);
// The first dimension with that label, or -1.
int subscripts_find(const Subscripts *subscripts, int label);
