#include "api/cuda.h"

#include <string.h>

#include "support/integers.h"
#include "target/cuda/pipeline.h"
#include "target/cuda/ptx.h"

// In order. A GPU runs the PTX of its own architecture, and of every earlier one.
static const int architectures[] = {80, 86, 87, 89, 90};

static const char *architecture_name(Context *context, int architecture) {
  return arena_format(&context->arena, "sm_%d", architecture);
}

static bool choose_architecture(Compilation *compilation) {
  Context *context = compilation->context;
  const char *name = compilation->options.cpu;
  Text known = {.arena = &context->arena};
  for (int i = 0; i < COUNT_OF(architectures); i++) {
    compilation->architecture = architectures[i];
    if (!name || !strcmp(name, architecture_name(context, architectures[i]))) return true;
    text_print(&known, "%ssm_%d", i ? ", " : "", architectures[i]);
  }
  return error_at(context, NULL, "unknown GPU \"%s\"; expected one of: %s", name, text_string(&known));
}

static void fit_architecture(Compilation *compilation) {
  Machine *machine = &compilation->machine;
  int architecture = compilation->architecture;
  // The chips made for graphics have less shared memory than an A100.
  if (architecture == 86 || architecture == 89) machine->block_bytes = min_of(machine->block_bytes, 99 << 10);
  machine->computes_halves = machine->overlaps_kernels = architecture >= 90;
}

bool cuda_choose_machine(Compilation *compilation) {
  const char *precision = compilation->options.precision;
  Machine *machine = &compilation->machine;
  *machine = cuda_machine;
  if (precision && !strcmp(precision, "tf32")) machine->precision = PRECISION_TF32;
  if (precision && !strcmp(precision, "bf16")) machine->precision = PRECISION_BF16;
  if (precision && machine->precision == PRECISION_DECLARED)
    return error_at(compilation->context, NULL, "unknown precision \"%s\"; expected one of: tf32, bf16", precision);
  if (compilation->options.device < 0)
    return error_at(compilation->context, NULL, "expected the number of a GPU, found %d", compilation->options.device);
  if (!choose_architecture(compilation)) return false;
  fit_architecture(compilation);
  return true;
}

static tegula_status *adopt_device(tegula_model *model, Device *device, const Failure *failure) {
  if (!device) return status_from_failure(TEGULA_DEVICE_FAILURE, failure);
  if (!(model->heap = heap_create(device))) return status_out_of_memory();
  model->device = device;
  return NULL;
}

tegula_status *cuda_open_driver(Compilation *compilation, tegula_model *model) {
  Failure failure;
  tegula_status *status = adopt_device(model, driver_open(compilation->options.device, &failure), &failure);
  if (status) return status;
  int found = model->device->limits.architecture;
  compilation->machine.block_bytes = min_of(compilation->machine.block_bytes, model->device->limits.max_shared_bytes);
  if (found < compilation->architecture) {
    return status_create(TEGULA_DEVICE_FAILURE, "expected a GPU of sm_%d or later, found sm_%d",
                         compilation->architecture, found);
  }
  for (int i = 0; !compilation->options.cpu && i < COUNT_OF(architectures); i++) {
    if (architectures[i] <= found) compilation->architecture = architectures[i];
  }
  fit_architecture(compilation);
  return NULL;
}

tegula_status *cuda_open_emulator(Compilation *compilation, tegula_model *model) {
  Failure failure;
  return adopt_device(model, emulator_open(compilation->architecture, &failure), &failure);
}

tegula_status *cuda_load(Compilation *compilation, tegula_model *model) {
  Context *context = compilation->context;
  Failure failure;
  model->plan.device = model->device;
  bool loaded = cuda_program_load(context, &model->arena, &compilation->program,
                                  architecture_name(context, compilation->architecture), model->threads, &model->plan,
                                  &model->cuda_image, &failure);
  return loaded ? NULL : status_from_failure(TEGULA_BAD_MODEL, &failure);
}

const char *cuda_emit_code(Compilation *compilation, CodeForm form, Failure *failure) {
  Context *context = compilation->context;
  KernelTable kernels = kernel_table_build(context, compilation->module.function);
  return ptx_text(context, &kernels, architecture_name(context, compilation->architecture), form, failure);
}
