#include "target/cuda/ptx.h"

const char *ptx_text(Context *context, const KernelTable *kernels, const char *architecture, CodeForm form,
                     Failure *failure) {
  // These few passes narrow index arithmetic, and resolve the elements of registers.
  CodegenTarget target = {architecture, "+ptx78", .triple = "nvptx64-nvidia-cuda",
                          .passes = "early-cse,instcombine<no-verify-fixpoint>"};
  return codegen_text(context, kernels, &target, form, failure);
}
