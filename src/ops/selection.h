// Operations whose results have as many elements as the data decides. Positions are i64 lists.
#pragma once

#include "ir/builder.h"
#include "ops/symbolic.h"

// The row-major offsets, in order, at which `holds`, a bool over the variables of `shape`, is true.
Value *tensor_positions_where(Builder *builder, SymbolicEvaluator *evaluator, const Shape *shape, Scalar *holds);
// list[position], for an integer from data that is in range.
Scalar *list_element(Context *context, Value *list, Scalar *position);
// result[i] = list[positions[i]], where all are in range.
Value *list_pick(Builder *builder, Value *list, Value *positions);
// The positions of a list of integers in ascending order of their elements; of equal ones the earlier comes first.
Value *list_order(Builder *builder, Value *keys);
// An integer that is ordered as x is, with both zeros equal, and all NaNs equal and greatest.
Scalar *comparison_key(Context *context, Scalar *x);

typedef struct {
  Value *firsts;  // For each distinct row: where it first occurs,
  Value *counts;  // and how often.
  Value *groups;  // For each row: which of the distinct ones it is.
} DistinctRows;

// Of a matrix: in lexicographic order if `is_sorted`, else in order of first occurrence.
DistinctRows tensor_distinct_rows(Builder *builder, SymbolicEvaluator *evaluator, Value *matrix, bool is_sorted);
