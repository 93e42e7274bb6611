// A stand-alone model's weights are packed as it is compiled, so by this machine, whichever the model is for.
#pragma once

#include "target/cpu/cpu.h"
#include "target/cpu/program.h"

// Sets the plan's weights, which `image` holds. Destroy that after a failure too.
MUST_USE bool standalone_pack_weights(Context *context, const Program *program, const Cpu *cpu, int threads, Plan *plan,
                                      CpuImage *image, Failure *failure);
