// A planned program made ready to run on this machine: compiled, linked, and its weights computed.
#pragma once

#include "runtime/pages.h"
#include "runtime/setup.h"
#include "target/llvm/jit.h"
#include "target/program.h"

// All that loading needs beside the plan, as plain data.
typedef struct {
  ObjectCode code;
  Setup setup;
} CpuBinary;

// What a loaded plan points into. Zeroed means none.
typedef struct {
  Jit code;
  Pages weights;
} CpuImage;

// The binary is in the context's arena.
MUST_USE bool cpu_program_compile(Context *context, const Program *program, const CodegenTarget *target,
                                  CpuBinary *binary, Failure *failure);
// Completes the plan, which does not need the binary afterwards. Destroy `image` after a failure too.
MUST_USE bool cpu_program_load(Arena *kept, const CpuBinary *binary, int threads, Plan *plan, CpuImage *image,
                               Failure *failure);
void cpu_image_destroy(CpuImage *image);
