// Compiled kernels, linked into this process.
#pragma once

#include <llvm-c/LLJIT.h>

#include "runtime/plan.h"
#include "target/llvm/codegen.h"

// Zeroed means none.
typedef struct {
  LLVMOrcLLJITRef linker;
} Jit;

// Sets `functions`, one for each distinct kernel, which work until `jit` is destroyed. Destroy it after a failure too.
MUST_USE bool jit_create(Jit *jit, const ObjectCode *code, KernelFunction **functions, Failure *failure);
void jit_destroy(Jit *jit);
