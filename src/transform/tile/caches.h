// Finds the outputs that are an input and then more along one axis, as a decoder's keys and values are.
#pragma once

#include "transform/common/generic.h"

// With no `spare` yet. Each input and each output is in at most one.
CacheList find_caches(Context *context, const Function *function);
