// Attention as one kernel on tensor cores, whose scores never leave the registers.
#pragma once

#include "ir/op.h"
#include "transform/machine.h"

// If `op` is an online attention, makes `kernel`, which is empty and has no domain yet, do its work.
bool attention_over_grid(Context *context, Function *function, const Machine *machine, Op *kernel, const Op *op);
