// The CUDA targets' entries in the table of targets. They differ only in the device that they open.
#pragma once

#include "api/targets.h"

MUST_USE bool cuda_choose_machine(Compilation *compilation);
MUST_USE tegula_status *cuda_open_driver(Compilation *compilation, tegula_model *model);
MUST_USE tegula_status *cuda_open_emulator(Compilation *compilation, tegula_model *model);
MUST_USE tegula_status *cuda_load(Compilation *compilation, tegula_model *model);
const char *cuda_emit_code(Compilation *compilation, CodeForm form, Failure *failure);
