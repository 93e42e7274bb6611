#include "target/cpu/program.h"

#include <malloc.h>

#include "target/setup.h"

bool cpu_program_load(Context *context, Arena *kept, const Program *program, const CodegenTarget *target, int threads,
                      Plan *plan, CpuImage *image, Failure *failure) {
  KernelFunction **functions = NEW_ARRAY(kept, KernelFunction *, program->kernels.distinct.count);
  if (!jit_create(&image->code, context, &program->kernels, target, functions, failure)) return false;
  // What LLVM has freed would otherwise stay resident beside the weights.
  malloc_trim(0);
  size_t weight_bytes = (size_t)program->weights.bytes;
  if (!pages_create(&image->weights, weight_bytes)) return failure_out_of_memory(failure, weight_bytes, "weights");
  plan->kernels = functions;
  plan->weights = image->weights.start;
  return setup_run(context, program, plan, threads, failure);
}

void cpu_image_destroy(CpuImage *image) {
  jit_destroy(&image->code);
  pages_destroy(&image->weights);
}
