// Kernels to machine code or to text. Whatever LLVM allocates is released with the context at the latest.
#pragma once

#include "runtime/failure.h"
#include "support/mapped_file.h"
#include "target/llvm/kernel_table.h"

// In LLVM's spelling, and known to it: LLVM ends the process on names that it does not know.
typedef struct {
  const char *cpu, *features;
  const char *tuning;  // The CPU to schedule for.
  const char *triple;  // NULL for the host.
  const char *passes;  // Optional: to run before generating code.
} CodegenTarget;

// Relocatable object files, each with some of the kernels.
typedef struct {
  BytesList objects;
  int kernel_count;
} ObjectCode;

// Readies LLVM for up to `threads` at once, and returns how many may use it: 0 after a failure.
MUST_USE int codegen_prepare(int threads, Failure *failure);
// Differs between versions of LLVM, and between builds where they say so.
Bytes codegen_identity(Arena *arena);

// Compiles the distinct kernels on all cores. The code is in the context's arena.
MUST_USE bool codegen_objects(Context *context, const KernelTable *kernels, const CodegenTarget *target,
                              ObjectCode *code, Failure *failure);

typedef bool ModuleEditor(LLVMModuleRef module, void *state, Failure *failure);

// Compiles them to one object instead, on one core. `edit` is given their module first.
MUST_USE bool codegen_whole(Context *context, const KernelTable *kernels, const CodegenTarget *target,
                            ModuleEditor *edit, void *state, Bytes *object, Failure *failure);

typedef enum { CODE_LLVM_IR, CODE_ASSEMBLY } CodeForm;

// The text lives as long as the context; NULL on failure.
MUST_USE const char *codegen_text(Context *context, const KernelTable *kernels, const CodegenTarget *target,
                                  CodeForm form, Failure *failure);
