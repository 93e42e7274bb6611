// A vector-level function made ready to run on this machine: planned, compiled, linked, and its weights computed.
#pragma once

#include "runtime/pages.h"
#include "target/cpu/plan_builder.h"
#include "target/llvm/jit.h"

// What loading needs, in the context's arena.
typedef struct {
  const Function *function;
  KernelTable kernels;
  WeightLayout weights;
  int64_t workspace_bytes;  // For one thread; -1 if it depends on the inputs.
} CpuProgram;

// What a loaded plan points into. Zeroed means none.
typedef struct {
  Jit code;
  Pages weights;
} CpuImage;

// Plans into `kept`, without generating code.
void cpu_program_plan(Context *context, Arena *kept, const Function *function, CpuProgram *program, Plan *plan);
// Completes the plan, which then no longer needs the context. Destroy `image` after a failure too.
MUST_USE bool cpu_program_load(Context *context, Arena *kept, const CpuProgram *program, const CodegenTarget *target,
                               int threads, Plan *plan, CpuImage *image, Failure *failure);
void cpu_image_destroy(CpuImage *image);
