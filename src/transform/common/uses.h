// Who uses each value. A snapshot, in the scratch arena.
#pragma once

#include "transform/common/generic.h"

typedef struct {
  Block *block;            // Where the value is defined.
  Block readers, writers;  // The generics, or below the graph level the kernels, of that block.
  bool is_pinned;          // It is an output, or is used by another kind of op or from another block.
} Uses;

// Maps every value that an op defines as its `result` to its Uses.
Map find_uses(Context *context, Function *function);
// The generic whose result the node reads, if only one op uses that result; otherwise NULL.
const Op *unshared_producer(const Map *uses, const Scalar *node);
// For a pass that has generics take over the work of their producers: visits each with the function's uses as the
// state, and then removes what is dead.
void absorb_producers(Context *context, Function *function, GenericVisitor *visit);

// The set of values that are fixed once a model is loaded.
Map find_weights(Context *context, const Function *function);
// The estimated size of those that an op uses.
double weight_bytes(Context *context, const Map *weights, const Op *op);
