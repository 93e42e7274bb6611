// What differs from one target to another.
#pragma once

#include "api/model.h"
#include "runtime/executor.h"
#include "support/text.h"
#include "transform/pass.h"

struct Target {
  const char *name;
  const Pipeline *pipeline;
  // Checks the options that describe the processor, and sets the compilation's machine.
  bool (*choose_machine)(Compilation *compilation);
  // Optional: gives the model its device, and fits the machine to that.
  tegula_status *(*open)(Compilation *compilation, tegula_model *model);
  // Sets the model's plan, and the memory in its description.
  tegula_status *(*plan)(Compilation *compilation, tegula_model *model);
  // Optional: makes a planned model ready to run, and independent of its source.
  tegula_status *(*load)(Compilation *compilation, tegula_model *model);
  bool (*execute)(const tegula_model *model, Workspace *workspace, StepTotals *totals, Failure *failure);
  // NULL for a target that has no kernels. The text lives as long as the context.
  const char *(*emit_code)(Compilation *compilation, CodeForm form, Failure *failure);
  // For a target whose last level is not a Function, and which therefore has no plan to `execute`.
  tegula_status *(*print)(Compilation *compilation, Text *text);
  tegula_status *(*run)(const tegula_model *model, const tegula_tensor *inputs, int input_count, tegula_tensor *outputs,
                        int output_count);
  // Optional: comes before `load`, and sets the compilation's binary. That is all which `load` then needs, so the
  // target's models can be cached.
  tegula_status *(*generate)(Compilation *compilation);
  bool has_variants;  // Whether a run may compile the model again.
};

// NULL names the default. An unknown name is reported with the known ones.
MUST_USE const Target *target_find(Context *context, const char *name);
