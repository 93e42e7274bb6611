// Specialisation, in no format's terms. Some of what a function needs at compile time only a run can tell: the rank of
// an input, or an element that decides an axis. A reader that lacks it stops with a request. Given the facts of a run,
// it makes a variant of the function, and records as guards those that it used. Any run that passes the guards would
// have led to the same variant, or to the same error.
#pragma once

#include "ir/op.h"

// One tensor that a run feeds, under the name of its port in the function.
typedef struct {
  const char *name;
  ElementType type;
  int rank;
  const int64_t *extents;
  const void *data;  // Only borrowed for the import: a function never points to it.
} InputFact;

typedef struct {
  int input_count, value_count;
  const InputFact *inputs;
  Map inputs_by_name;
  const char *const *values;  // Intermediate values, to be outputs after the model's own.
} Facts;

// Element `offset` of the function's input number `input` has these bits.
typedef struct {
  int input;
  int64_t offset;
  Bits bits;
} ElementGuard;

// Beside these, a run must have the shapes of the function's inputs.
typedef struct {
  const Function *function;  // Once it has all its inputs, even if the import then fails.
  ExprList conditions;       // Over the symbols of the inputs; each is >= 0.
  LIST(ElementGuard) elements;
  bool lacks_facts;  // The import stopped with a request, and its error says what for.
} Guards;
