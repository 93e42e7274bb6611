// Finds graph-level generics that compute the same tensor.
#pragma once

#include "transform/generic.h"

// The generic in `seen` that equals this one. If there is none, this one is added and the result is NULL.
const Op *find_twin(Context *context, Map *seen, Op *generic);
