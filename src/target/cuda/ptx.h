// The kernels of a function as one PTX module. Launch each with kernel_threads(kernel->op) threads in a block, and with
// its frame's `scratch_bytes`, a constant, of dynamic shared memory.
#pragma once

#include "target/llvm/codegen.h"

// `architecture` is "sm_80" or a later one that LLVM knows. The text lives as long as the context; NULL on failure.
MUST_USE const char *ptx_text(Context *context, const KernelTable *kernels, const char *architecture, CodeForm form,
                              Failure *failure);
