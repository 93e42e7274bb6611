#include "target/cpu/program.h"

#include <malloc.h>
#include <stdatomic.h>
#include <string.h>

#include "runtime/pages.h"
#include "runtime/plan_snapshot.h"
#include "target/setup_builder.h"

struct WeightBlock {
  Pages pages;
  atomic_int user_count;
};

bool cpu_program_compile(Context *context, const Program *program, const CodegenTarget *target, CpuBinary *binary,
                         Failure *failure) {
  if (!codegen_objects(context, &program->kernels, target, &binary->code, failure)) return false;
  binary->setup = setup_build(context, program);
  return true;
}

void snapshot_cpu_binary(Snapshot *snapshot, void *root) {
  const CpuBinary *binary = root;
  const Bytes *objects = SNAPSHOT_ARRAY(snapshot, binary->code.objects.items, binary->code.objects.count);
  for (int i = 0; i < binary->code.objects.count; i++) snapshot_array(snapshot, &objects[i].data, objects[i].size);
  snapshot_setup(snapshot, &binary->setup);
}

void cpu_binary_detach(CpuBinary *binary, Context *context, Bytes source) {
  Arena *lasting = &context->lasting;
  CpuBinary *copy =
      snapshot_restore(lasting, snapshot_take(&context->scratch, binary, sizeof(*binary), snapshot_cpu_binary));
  FOR_EACH (constant, binary->setup.constants) {
    if (!constant.is_mapped && !bytes_contain(source, constant))
      constant.data = arena_copy(lasting, constant.data, constant.size, 1);
    copy->setup.constants.items[constant_index] = constant;
  }
  *binary = *copy;
  context_reset(context);
  // It was many small blocks, which the C library would hold on to.
  malloc_trim(0);
}

bool cpu_program_load(Arena *kept, const CpuBinary *binary, int threads, Plan *plan, CpuImage *image,
                      Failure *failure) {
  KernelFunction **functions = NEW_ARRAY(kept, KernelFunction *, binary->code.kernel_count);
  if (!jit_create(&image->code, &binary->code, functions, failure)) return false;
  size_t weight_bytes = (size_t)binary->setup.weight_bytes;
  image->weights = malloc(sizeof(WeightBlock));
  if (image->weights) *image->weights = (WeightBlock){.user_count = 1};
  if (!image->weights || !pages_create(&image->weights->pages, weight_bytes))
    return failure_out_of_memory(failure, weight_bytes, "weights");
  plan->kernels = functions;
  plan->weights = image->weights->pages.start;
  return setup_run(&binary->setup, plan, threads, failure);
}

static void release_weights(WeightBlock *weights) {
  if (!weights || --weights->user_count) return;
  pages_destroy(&weights->pages);
  free(weights);
}

bool cpu_image_share_weights(CpuImage *image, Plan *plan, const CpuImage *other) {
  if (!image->weights || !other->weights) return false;
  Pages own = image->weights->pages, others = other->weights->pages;
  if (own.bytes != others.bytes || memcmp(own.start, others.start, own.bytes) != 0) return false;
  release_weights(image->weights);
  image->weights = other->weights;
  image->weights->user_count++;
  plan->weights = others.start;
  return true;
}

void cpu_image_destroy(CpuImage *image) {
  jit_destroy(&image->code);
  release_weights(image->weights);
  image->weights = NULL;
}
