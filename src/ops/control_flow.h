// Loops and branches. `if` is made of conditional loops of at most one trip. A condition is one bool of rank 0.
// Requirements and checks within a body only count if it runs. Nothing here keeps scratch memory between calls.
#pragma once

#include "ir/builder.h"

typedef struct {
  Op *loop;
  Builder body;       // Where the reader builds one trip.
  Value **arguments;  // What the carried values are as a trip starts.
} While;

// `condition` says whether there is a first trip.
While while_begin(Builder *builder, Value *condition, int count, Value *const *initial);
// `condition` says whether there is another trip, and `next` has the types of the initial values. A loop that steps an
// integer up to a bound known from sizes loses its condition, and that integer becomes a function of the loop's
// counter.
MUST_USE bool while_finish(Builder *builder, While *loop, Value *condition, Value *const *next, Value **results);

// Runs `block`, which was built apart and defines or passes on `yields`, only if `condition` is true. `results` then
// become the yields, whose types they have, and else stay as they are. Those that are NULL start undefined.
MUST_USE bool build_branch(Builder *builder, Value *condition, Block block, int count, Value *const *yields,
                           Value **results);

// A block that was built apart, and the values that it defines or passes on.
typedef struct {
  Block block;
  Value *const *yields;
} Branch;

// The `count` yields of branches[0] if `condition` is true, else those of branches[1]. They must agree in types and
// ranks. Where their extents differ, the result's is a late symbol.
MUST_USE bool build_if(Builder *builder, Value *condition, const Branch branches[2], int count, Value **results);
