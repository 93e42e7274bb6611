// The driver takes far longer over PTX than LLVM does, so the kernels go to it in several modules, from all cores.
#include "target/cuda/program.h"

#include <assert.h>
#include <inttypes.h>

#include "runtime/pool.h"
#include "support/integers.h"
#include "target/cuda/ptx.h"
#include "target/setup_builder.h"

enum { KERNELS_PER_MODULE = 4 };

typedef struct {
  Device *device;
  const char **texts;
  DeviceModule **modules;
  Failure *failures;
} Loading;

static bool check_limits(const Kernel *kernel, const DeviceLimits *limits, Failure *failure) {
  assert(expr_is_constant(kernel->frame.scratch_bytes));
  const struct {
    const char *what;
    int64_t needed, most;
  } needs[] = {
      {"bytes of shared memory", kernel->frame.scratch_bytes->value, limits->max_shared_bytes},
      {"threads in a block", kernel_threads(kernel->op), limits->max_block_threads},
      {"tensors and sizes", kernel->frame.arguments.count + kernel->frame.symbols.count, DEVICE_MAX_PARAMETERS},
  };
  for (int i = 0; i < COUNT_OF(needs); i++) {
    if (needs[i].needed <= needs[i].most) continue;
    return failure_report(failure, "%s needs %" PRId64 " %s, and the device allows %" PRId64, kernel->name,
                          needs[i].needed, needs[i].what, needs[i].most);
  }
  return true;
}

static void load_texts(void *state, int thread, int64_t first, int64_t end) {
  (void)thread;
  const Loading *loading = state;
  for (int64_t i = first; i < end; i++)
    loading->modules[i] = loading->device->methods->load(loading->device, loading->texts[i], &loading->failures[i]);
}

static bool load_modules(Context *context, const KernelTable *kernels, const char *architecture, int threads,
                         Device *device, const CudaImage *image, Failure *failure) {
  int count = image->module_count;
  Loading loading = {device, NEW_ARRAY(&context->arena, const char *, count), image->modules,
                     NEW_ARRAY(&context->arena, Failure, count)};
  for (int i = 0, first = 0; i < count; i++, first += KERNELS_PER_MODULE) {
    KernelTable part = *kernels;
    part.distinct.items += first;
    part.distinct.count = (int)min_of(KERNELS_PER_MODULE, kernels->distinct.count - first);
    if (!(loading.texts[i] = ptx_text(context, &part, architecture, CODE_ASSEMBLY, failure))) return false;
  }
  pool_run(threads, count, load_texts, &loading);
  for (int i = 0; i < count; i++) {
    if (loading.modules[i]) continue;
    *failure = loading.failures[i];
    return failure_blame_device(failure);
  }
  return true;
}

bool cuda_program_load(Context *context, Arena *kept, const Program *program, const char *architecture, int threads,
                       Plan *plan, CudaImage *image, Failure *failure) {
  Device *device = plan->device;
  const KernelTable *kernels = &program->kernels;
  FOR_EACH (kernel, kernels->distinct) {
    if (!check_limits(kernel, &device->limits, failure)) return false;
  }
  image->weights = device_allocate(device, (size_t)program->weights.bytes, "weights", failure);
  if (!image->weights) return false;
  int module_count = (int)ceil_divide(kernels->distinct.count, KERNELS_PER_MODULE);
  image->modules = NEW_ARRAY(kept, DeviceModule *, module_count);
  image->module_count = module_count;
  if (!load_modules(context, kernels, architecture, threads, device, image, failure)) return false;

  DeviceLaunch *launches = NEW_ARRAY(kept, DeviceLaunch, kernels->distinct.count);
  FOR_EACH (kernel, kernels->distinct) {
    DeviceLaunch *launch = &launches[kernel_index];
    launch->threads = (uint32_t)kernel_threads(kernel->op);
    launch->starts_early = kernel_starts_early(kernel->op);
    launch->shared_bytes = (uint32_t)kernel->frame.scratch_bytes->value;
    launch->kernel = device->methods->find(device, image->modules[kernel_index / KERNELS_PER_MODULE], kernel->name,
                                           launch->shared_bytes, failure);
    if (!launch->kernel) return failure_blame_device(failure);
  }
  plan->launches = launches;
  plan->weights = image->weights;
  Setup setup = setup_build(context, program);
  return setup_run(&setup, plan, threads, failure);
}

void cuda_image_destroy(CudaImage *image, Device *device) {
  for (int i = 0; i < image->module_count; i++) device->methods->unload(device, image->modules[i]);
  device_free(device, image->weights);
  *image = (CudaImage){0};
}
