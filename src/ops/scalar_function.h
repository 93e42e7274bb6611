#pragma once

#include "ir/scalar.h"

// A function on elements that a reader supplies, such as a region of its format: a combiner or a comparator. It cannot
// fail, so a reader checks its region first.
typedef struct {
  void (*apply)(Context *context, const void *state, Scalar *const *arguments, Scalar **results);
  const void *state;
} ScalarFunction;

// A binary op as such a function. `opcode` outlives it.
ScalarFunction scalar_function_of(const ScalarOpcode *opcode);
