// Finds graph-level generics that compute the same tensor.
#pragma once

#include "transform/common/generic.h"

// The generic in `seen` that equals this one. If there is none, this one is added and the result is NULL.
const Op *find_twin(Context *context, Map *seen, Op *generic);
// The result of the generic that was built last, or else of an earlier twin, which then takes its place. A generic
// within a loop is left alone, since later ops could not see it.
Value *merge_last_with_twin(Builder *builder, Map *seen);
