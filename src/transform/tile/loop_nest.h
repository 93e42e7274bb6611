// Builds the loops around a tile-level generic, from the outside in.
#pragma once

#include "transform/common/generic.h"

typedef struct {
  Builder builder;  // For the innermost block so far.
  Op *kernel;       // While set, new loops become dimensions of its tasks.
  Op *generic;      // What is left to do within the loops. It is in no block.
} LoopNest;

// Cuts one of the generic's loops into strips, adds a loop over them, and leaves the generic with one strip. Gives the
// new loop's variable, or 0 if one strip is all.
Expr *nest_strip(LoopNest *nest, int loop, int64_t size);
// Likewise into `count` strips of about one size, which is known to be at most `longest`.
void nest_split(LoopNest *nest, int loop, Expr *count, int64_t longest);
// A nest for when `condition` holds. Those `extents` that are not NULL replace the generic's.
LoopNest nest_if(const LoopNest *nest, Expr *condition, Expr *const *extents);
// Appends a generic to the innermost block.
void nest_add(LoopNest *nest, Op *generic);
