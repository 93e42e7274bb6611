// Vector code evaluates both sides of a guard, so the reads beneath one have to carry its condition as a mask.
#pragma once

#include "ir/rewrite.h"

typedef struct {
  Context *context;
  Map rewriters;  // From a mask.
  Map results;    // Computed in any case, so no guard masks them again: a chain of guarded steps stays linear.
} Predicator;

// The same value, in which no read relies on a guard. Reuse a predicator for values that share nodes.
Scalar *predicate_reads(Predicator *predicator, Scalar *value);
Expr *predicate_index(Predicator *predicator, Expr *index);
