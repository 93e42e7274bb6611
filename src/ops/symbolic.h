// Evaluates single elements of tensors at compile time, in terms of the sizes of the inputs. Models compute shapes with
// ordinary tensor operations, so inlining an element's producers, through the folding scalar constructors, is all it
// takes to turn that arithmetic into index expressions.
//
// Each element is evaluated once, without recursion, and the work for a whole model is bounded.
#pragma once

#include "ir/facts.h"

// Zeroed, apart from the context and what is optional.
typedef struct SymbolicEvaluator {
  Context *context;
  Map elements;
  Map stand_ins;  // Optional: from an input to a constant that it is known to equal.
  Map bindings;   // For ops/sizes.h.
  int64_t work;
  // Optional: gives the element of a tensor that no generic computes, or NULL.
  Scalar *(*read_leaf)(struct SymbolicEvaluator *evaluator, const Scalar *read);
  Guards *guards;                   // For ops/specialize.h,
  struct Specializer *specializer;  // which keeps its state here.
} SymbolicEvaluator;

// The element at row-major `offset` of a tensor of static shape, as a scalar without reads. NULL if it depends on the
// data of a run, or takes too much work to find.
Scalar *symbolic_element(SymbolicEvaluator *evaluator, Value *value, int64_t offset);
// Takes the one element of `value`, which has rank 0, to be `element`.
void symbolic_assume(SymbolicEvaluator *evaluator, Value *value, Scalar *element);
