// A planned program made ready to run on this machine: compiled, linked, and its weights computed.
#pragma once

#include "runtime/setup.h"
#include "support/snapshot.h"
#include "target/llvm/jit.h"
#include "target/program.h"

// All that loading needs beside the plan, as plain data.
typedef struct {
  ObjectCode code;
  Setup setup;
} CpuBinary;

typedef struct WeightBlock WeightBlock;

// What a loaded plan points into. Zeroed means none.
typedef struct {
  Jit code;
  WeightBlock *weights;
} CpuImage;

// The binary is in the context's arena.
MUST_USE bool cpu_program_compile(Context *context, const Program *program, const CodegenTarget *target,
                                  CpuBinary *binary, Failure *failure);
// Resets the context, so that the compiler's memory is gone before the weights take theirs. The binary stays, and
// borrows only from mapped files and from `source`.
void cpu_binary_detach(CpuBinary *binary, Context *context, Bytes source);
// Its constants keep only their sizes.
SnapshotVisitor snapshot_cpu_binary;
// Completes the plan, which does not need the binary afterwards. Destroy `image` after a failure too.
MUST_USE bool cpu_program_load(Arena *kept, const CpuBinary *binary, int threads, Plan *plan, CpuImage *image,
                               Failure *failure);
// If `other` has the very same weights, gives up the image's own for them. The plan is not running. Either image may
// then be destroyed first, by any thread.
bool cpu_image_share_weights(CpuImage *image, Plan *plan, const CpuImage *other);
void cpu_image_destroy(CpuImage *image);
