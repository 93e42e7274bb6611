// The most general loop: it has an optional trip count and an optional condition, carries values whose extents may
// change from trip to trip, and stacks others. Which extents change is found by trying:
//
//   Repetition loop = {.trip_count = ..., .condition = ..., .carried_count = ..., .initial = ...};
//   do {
//     repetition_begin(builder, &loop);
//     ... build one trip through loop.body, from loop.arguments and loop.op->counter ...
//   } while (repetition_widen(&loop, yields));
//   repetition_finish(builder, evaluator, &loop, condition, yield_count, yields, results);
//
// Ops that are added around the loop meanwhile end up before it. No scratch memory is kept between the calls.
#pragma once

#include "ops/reduction.h"
#include "ops/symbolic.h"

typedef struct {
  Expr *trip_count;  // The most trips; may be negative. NULL for no limit.
  Value *condition;  // One bool of rank 0: whether there is a first trip. NULL is true.
  int carried_count;
  Value *const *initial;
  // The rest starts zeroed.
  AxisSet *changing;  // For each carried value.
  Op *op;
  Builder body;
  Value **arguments;  // What the carried values are as a trip starts.
} Repetition;

// NULL is true.
bool condition_is_known_true(SymbolicEvaluator *evaluator, Value *condition);

// Drops the last attempt, if there was one.
void repetition_begin(Builder *builder, Repetition *loop);
// Whether the next values of the carried ones change an extent that the attempt took for fixed.
bool repetition_widen(Repetition *loop, Value *const *yields);
// `condition` says whether there is another trip; NULL is true. `yields` are the next carried values, of the same types
// and ranks, and then those to stack, which must keep their shapes. There is a result for each.
MUST_USE bool repetition_finish(Builder *builder, SymbolicEvaluator *evaluator, Repetition *loop, Value *condition,
                                int yield_count, Value *const *yields, Value **results);
// Drops the attempt, so that the caller can give up or start over with other initial values.
void repetition_abandon(Builder *builder, Repetition *loop);
