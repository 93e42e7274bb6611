// Makes compile-time constants of what follows from the inputs of a run, by specialising on them: see ir/facts.h.
// A guard holds no more than was asked: a condition and not the sizes in it, an element and not its tensor.
//
// `subject` names what is asked for, as in "the axes". A failure is a request, or else an error.
#pragma once

#include "ir/builder.h"
#include "ops/symbolic.h"

// Stops the import until a run gives its facts. Always returns false.
bool specialize_request(Builder *builder, Guards *guards, const char *reason);

// The element at row-major `offset`, as a constant.
Scalar *specialize_element(Builder *builder, SymbolicEvaluator *evaluator, const char *subject, Value *value,
                           int64_t offset);
// A constant, or NULL.
Expr *specialize_size(Builder *builder, SymbolicEvaluator *evaluator, const char *subject, Expr *size);
MUST_USE bool specialize_condition(Builder *builder, SymbolicEvaluator *evaluator, const char *subject, Expr *condition,
                                   bool *holds);
// Whether specialize_condition would succeed.
bool specialize_can_decide(SymbolicEvaluator *evaluator, Expr *condition);
// Whether the function may rely on a condition that nearly always holds. This makes no request: the first variant takes
// it to hold, and fails the runs in which it does not.
bool specialize_assume(Builder *builder, SymbolicEvaluator *evaluator, Expr *condition);
// The same for `holds`, a bool from data, at every point of `shape`. A run where it fails is wasted as far as it came.
bool specialize_hope(Builder *builder, Guards *guards, const Shape *shape, Scalar *holds);
