// All that compiling leaves in a model, but for its code and its weights: the description, the plan, the guard, the
// state, and whether it may have variants.
#pragma once

#include "api/model.h"

// The model is compiled, and has not run.
Bytes model_take_snapshot(Arena *arena, const tegula_model *model);
// Fills a model that is only started. Returns whether it may have variants.
bool model_restore_snapshot(tegula_model *model, Bytes snapshot);
// Whether the model's guard accepts a run.
bool model_snapshot_serves(Arena *scratch, Bytes snapshot, Facts facts);
