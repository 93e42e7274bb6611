// A planned program made ready to run on a device: compiled to PTX, loaded, and its weights computed there.
#pragma once

#include "runtime/plan.h"
#include "target/program.h"

// What a loaded plan holds on its device. Zeroed means nothing.
typedef struct {
  DeviceModule **modules;
  int module_count;
  char *weights;
} CudaImage;

// Completes a plan that has its device, and which then no longer needs the context. `architecture` is as for ptx_text.
// Destroy `image` after a failure too, before `kept`.
MUST_USE bool cuda_program_load(Context *context, Arena *kept, const Program *program, const char *architecture,
                                int threads, Plan *plan, CudaImage *image, Failure *failure);
void cuda_image_destroy(CudaImage *image, Device *device);
