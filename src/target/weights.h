// The weights block: every constant, and every result of the setup, that a function's body reads. They lie in the order
// in which the body first reads them, so a run streams through the block.
#pragma once

#include "ir/op.h"

typedef struct {
  Value *value;
  int64_t offset_bytes;
} Weight;

typedef struct {
  LIST(Weight) weights;
  int64_t bytes;
} WeightLayout;

// Whether it is a constant or a result of the setup. `setup_results` is what find_weights gives.
static inline bool value_is_weight(const Map *setup_results, const Value *value) {
  return value_is(value, OP_CONSTANT) || map_get(setup_results, value);
}

// The result is in the context's arena. Releases the scratch arena.
WeightLayout weight_layout(Context *context, const Function *function);
