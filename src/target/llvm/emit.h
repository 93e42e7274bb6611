// Turns one vector-level kernel into an LLVM function:
//
//   void name(char *const *arguments, const int64_t *symbols, char *scratch, int64_t task, const char *upcoming,
//             const bool *cancel);
//
// `task` counts through the kernel's domain in row-major order, and `arguments` and `symbols` are those of its frame.
//
// A kernel with threads becomes a GPU's entry instead, which takes each argument and then each symbol as a parameter.
// Its task is the number of its block, and its scratch is dynamic shared memory.
#pragma once

#include <llvm-c/Core.h>

#include "ir/op.h"

// A GPU's widest access, and what each of its arguments is aligned to.
enum { GPU_ACCESS_BYTES = 16 };

typedef struct {
  Value *buffer;
  Expr *offset_bytes;  // A multiple of 64, over symbols.
} ScratchSlot;

// Where a kernel finds its memory.
typedef struct {
  ValueList arguments;  // What it uses but does not declare, in order of first use. At any alignment.
  ExprList symbols;
  LIST(ScratchSlot) scratch;  // The buffers that it declares.
  Expr *scratch_bytes;
} KernelFrame;

// The threads of each of its blocks; 0 for a CPU's kernel.
int kernel_threads(const Op *kernel);
// Whether it may start before the kernels that it follows have ended.
bool kernel_starts_early(const Op *kernel);
// Leaves the arguments and the symbols to the caller, who chooses their order.
KernelFrame kernel_frame(Context *context, const Op *kernel);

// The function needs no LLVM passes before code generation. The caller sets its target attributes, among them
// `features`, which choose the intrinsics. A hurried one compiles a fifth faster, and runs up to 2% slower.
LLVMValueRef llvm_emit_kernel(Context *context, LLVMModuleRef module, const char *name, const Op *kernel,
                              const KernelFrame *frame, const char *features, bool is_hurried);
