#include "api/targets.h"

#include <string.h>

#include "api/cuda.h"
#include "api/pim.h"
#include "target/cpu/pipeline.h"
#include "target/cuda/pipeline.h"
#include "target/pim/lower/lower.h"
#include "target/plan_builder.h"
#include "target/reference.h"

static bool choose_cpu(Compilation *compilation) {
  Context *context = compilation->context;
  const tegula_options *options = &compilation->options;
  const char *name = compilation->target->name;
  if (options->device) return error_at(context, NULL, "target \"%s\" has no devices to choose from", name);
  if (!cpu_find(context, options->triple, options->cpu, &compilation->cpu)) return false;
  compilation->machine = compilation->cpu.machine;
  return true;
}

static bool choose_exact_cpu(Compilation *compilation) {
  if (!compilation->options.precision) return choose_cpu(compilation);
  return error_at(compilation->context, NULL,
                  "target \"%s\" computes in the declared types: only the CPU and CUDA targets take a precision",
                  compilation->target->name);
}

static bool choose_cpu_and_precision(Compilation *compilation) {
  const char *precision = compilation->options.precision;
  if (precision && strcmp(precision, "bf16") != 0)
    return error_at(compilation->context, NULL, "unknown precision \"%s\" for a CPU; expected bf16", precision);
  if (!choose_cpu(compilation)) return false;
  Machine *machine = &compilation->machine;
  machine->precision = precision ? PRECISION_BF16 : PRECISION_DECLARED;
  // The instruction flushes subnormal numbers, which a model's own conversions must not unless the user allows it.
  machine->converts_bf16 = precision && machine->multiplies_bf16 && !machine->emulates_bf16;
  return true;
}

static tegula_status *plan_kernels(Compilation *compilation, tegula_model *model) {
  Program *program = &compilation->program;
  *program = program_create(compilation->context, compilation->module.function, model->target->open);
  model->description.weight_bytes = program->weights.bytes;
  model->description.workspace_bytes = plan_build(compilation->context, &model->arena, program, &model->plan);
  return NULL;
}

static tegula_status *check_runnable(const Compilation *compilation) {
  if (compilation->cpu.codegen.triple) {
    return status_create(
        TEGULA_BAD_ARGUMENT,
        "this machine cannot run code for %s; compile it to a stand-alone model, with compile -o model.so",
        compilation->cpu.codegen.triple);
  }
  const char *missing = compilation->cpu.missing_features;
  if (!missing) return NULL;
  return status_create(TEGULA_BAD_ARGUMENT, "this machine cannot run code for CPU \"%s\": it lacks %s",
                       compilation->options.cpu, missing);
}

static tegula_status *generate_for_cpu(Compilation *compilation) {
  tegula_status *status = check_runnable(compilation);
  Failure failure;
  if (status || cpu_program_compile(compilation->context, &compilation->program, &compilation->cpu.codegen,
                                    &compilation->binary, &failure))
    return status;
  return status_from_failure(TEGULA_BAD_MODEL, &failure);
}

static tegula_status *load_on_cpu(Compilation *compilation, tegula_model *model) {
  tegula_status *status = check_runnable(compilation);
  Failure failure;
  if (status ||
      cpu_program_load(&model->arena, &compilation->binary, model->threads, &model->plan, &model->cpu_image, &failure))
    return status;
  return status_from_failure(TEGULA_BAD_MODEL, &failure);
}

static bool execute_plan(const tegula_model *model, Workspace *workspace, StepTotals *totals, Failure *failure) {
  (void)model;
  return plan_execute(workspace, totals, failure);
}

static const char *emit_cpu_code(Compilation *compilation, CodeForm form, Failure *failure) {
  KernelTable kernels = kernel_table_build(compilation->context, compilation->module.function);
  return codegen_text(compilation->context, &kernels, &compilation->cpu.codegen, form, failure);
}

static tegula_status *plan_reference(Compilation *compilation, tegula_model *model) {
  model->plan = reference_plan(compilation->context, &model->arena, compilation->module.function);
  model->description.weight_bytes = compilation->module.weight_bytes;
  return NULL;
}

static tegula_status *load_reference(Compilation *compilation, tegula_model *model) {
  reference_load(compilation->context, compilation->module.function, compilation->bytes);
  model->function = compilation->module.function;
  return NULL;
}

static bool execute_reference(const tegula_model *model, Workspace *workspace, StepTotals *totals, Failure *failure) {
  (void)totals;
  return reference_execute(model->function, workspace, failure);
}

static const Pipeline no_passes = {0};

// The first is the default.
static const Target targets[] = {
    {"cpu", &cpu_pipeline, choose_cpu_and_precision, NULL, plan_kernels, load_on_cpu, execute_plan, emit_cpu_code,
     .generate = generate_for_cpu, .has_variants = true},
    {"reference", &no_passes, choose_exact_cpu, NULL, plan_reference, load_reference, execute_reference,
     .has_variants = true},
    {"pim", &pim_pipeline, choose_exact_cpu, NULL, pim_model_plan, .print = pim_model_print, .run = pim_model_run},
    {"cuda", &cuda_pipeline, cuda_choose_machine, cuda_open_driver, plan_kernels, cuda_load, execute_plan,
     cuda_emit_code, .has_variants = true},
    {"cuda-emulated", &cuda_pipeline, cuda_choose_machine, cuda_open_emulator, plan_kernels, cuda_load, execute_plan,
     cuda_emit_code, .has_variants = true},
};

const Target *target_find(Context *context, const char *name) {
  Text known = {.arena = &context->arena};
  for (int i = 0; i < COUNT_OF(targets); i++) {
    if (!name || !strcmp(name, targets[i].name)) return &targets[i];
    text_print(&known, "%s%s", i ? ", " : "", targets[i].name);
  }
  error_at(context, NULL, "unknown target \"%s\"; expected one of: %s", name, text_string(&known));
  return NULL;
}
