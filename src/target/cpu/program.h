// A planned program made ready to run on this machine: compiled, linked, and its weights computed.
#pragma once

#include "runtime/pages.h"
#include "target/llvm/jit.h"
#include "target/program.h"

// What a loaded plan points into. Zeroed means none.
typedef struct {
  Jit code;
  Pages weights;
} CpuImage;

// Completes the plan, which then no longer needs the context. Destroy `image` after a failure too.
MUST_USE bool cpu_program_load(Context *context, Arena *kept, const Program *program, const CodegenTarget *target,
                               int threads, Plan *plan, CpuImage *image, Failure *failure);
void cpu_image_destroy(CpuImage *image);
