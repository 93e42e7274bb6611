// From a vector-level function to the runtime's plan.
#pragma once

#include "runtime/plan.h"
#include "target/cpu/weights.h"
#include "target/llvm/kernel_table.h"

// Plans the body into `kept`, leaving `kernels` and `weights` for whoever loads it. `fixed_bytes` (optional) is set to
// the working memory of a run on one thread, or to -1 if that depends on the inputs.
void plan_build(Context *context, Arena *kept, const Function *function, const KernelTable *kernels,
                const WeightLayout *weights, Plan *plan, int64_t *fixed_bytes);
