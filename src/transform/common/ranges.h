// The values that an index takes while some loops run.
#pragma once

#include "ir/expr.h"

// [first, first + count)
typedef struct {
  Expr *first, *count;
} Range;

// Bounds `index` over all values of `variables`. `first` may use the other variables, and `count` uses none. False if
// no such bound is found.
bool index_range(Context *context, Expr *index, VariableSet variables, Range *range);
