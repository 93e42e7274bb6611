// Kernels to machine code or to text. Whatever LLVM allocates is released with the context at the latest.
#pragma once

#include "runtime/failure.h"
#include "target/llvm/kernel_table.h"

// In LLVM's spelling, and known to it: LLVM ends the process on names that it does not know.
typedef struct {
  const char *cpu, *features;
  const char *tuning;  // The CPU to schedule for.
  const char *triple;  // NULL for the host.
  const char *passes;  // Optional: to run before generating code.
} CodegenTarget;

// Takes ownership of `object`, also if it fails.
typedef bool ObjectSink(void *state, LLVMMemoryBufferRef object, Failure *failure);

// Compiles the distinct kernels on all cores, and gives the object files to `sink` on the calling thread.
MUST_USE bool codegen_objects(Context *context, const KernelTable *kernels, const CodegenTarget *target,
                              ObjectSink *sink, void *state, Failure *failure);

typedef enum { CODE_LLVM_IR, CODE_ASSEMBLY } CodeForm;

// The text lives as long as the context; NULL on failure.
MUST_USE const char *codegen_text(Context *context, const KernelTable *kernels, const CodegenTarget *target,
                                  CodeForm form, Failure *failure);
