// From a vector-level function to the runtime's plan.
#pragma once

#include "runtime/plan.h"
#include "target/program.h"

// Plans the body into `kept`, leaving the code and the weights for whoever loads it. Returns the working memory of a
// run on one thread, or -1 if that depends on the inputs.
int64_t plan_build(Context *context, Arena *kept, const Program *program, Plan *plan);
