#include "target/cpu/program.h"

#include <malloc.h>

#include "target/setup_builder.h"

bool cpu_program_compile(Context *context, const Program *program, const CodegenTarget *target, CpuBinary *binary,
                         Failure *failure) {
  if (!codegen_objects(context, &program->kernels, target, &binary->code, failure)) return false;
  // What LLVM has freed would otherwise stay resident beside the weights.
  malloc_trim(0);
  binary->setup = setup_build(context, program);
  return true;
}

bool cpu_program_load(Arena *kept, const CpuBinary *binary, int threads, Plan *plan, CpuImage *image,
                      Failure *failure) {
  KernelFunction **functions = NEW_ARRAY(kept, KernelFunction *, binary->code.kernel_count);
  if (!jit_create(&image->code, &binary->code, functions, failure)) return false;
  size_t weight_bytes = (size_t)binary->setup.weight_bytes;
  if (!pages_create(&image->weights, weight_bytes)) return failure_out_of_memory(failure, weight_bytes, "weights");
  plan->kernels = functions;
  plan->weights = image->weights.start;
  return setup_run(&binary->setup, plan, threads, failure);
}

void cpu_image_destroy(CpuImage *image) {
  jit_destroy(&image->code);
  pages_destroy(&image->weights);
}
