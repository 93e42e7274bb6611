// Moving a loop of kernels into one task.
#pragma once

#include "ir/builder.h"

// With `takes_tasks`, a kernel of several tasks is no obstacle: they run in turn.
bool loop_can_fold(const Op *loop, bool takes_tasks);
// Moves the loop to the builder's block, which lies within `depth` loops of `kernel`.
void fold_loop_into(Builder *builder, Op *kernel, int depth, const Op *loop);
