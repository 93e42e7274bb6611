// Maps that read along one loop and store along another: transpositions, with whatever is fused into them.
#pragma once

#include "target/cuda/threads.h"

// As spread_over_grid, if `op` is such a map and large enough to gain from it. Otherwise false, and nothing is done.
bool transpose_over_grid(Context *context, Function *function, Op *kernel, const Op *op);
