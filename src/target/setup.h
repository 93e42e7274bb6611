// Fills the weights block, by running a function's setup and copying the constants that its body reads as they are.
#pragma once

#include "runtime/plan.h"
#include "target/program.h"

// `plan` has its code, and its block of weights. Its device, if any, must outlive the context.
MUST_USE bool setup_run(Context *context, const Program *program, const Plan *plan, int threads, Failure *failure);
