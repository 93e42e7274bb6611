// Who uses each value. A snapshot, in the scratch arena.
#pragma once

#include "ir/op.h"

typedef struct {
  Block *block;            // Where the value is defined.
  Block readers, writers;  // The generics, or below the graph level the kernels, of that block.
  bool is_pinned;          // It is an output, or is used by another kind of op or from another block.
} Uses;

// Maps every value that an op defines as its `result` to its Uses.
Map find_uses(Context *context, Function *function);
// The set of values that are fixed once a model is loaded.
Map find_weights(Context *context, const Function *function);
// The estimated size of those that an op uses.
double weight_bytes(Context *context, const Map *weights, const Op *op);
