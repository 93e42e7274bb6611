// The host may store an input in any order, so its dimensions become rows, columns or channels as its readers prefer.
#pragma once

#include "target/pim/lower/lowering.h"

// Works backwards through the function, to find what would suit the readers of each tensor.
void find_layout_hints(Lowering *lowering);
// A value that has no place yet gets an image of its own, laid out by its hints.
const Placement *placement_of(Lowering *lowering, const Value *value);
// Gives the tensor an image in which `read` follows the pixels of `frame`.
void place_input_along(Lowering *lowering, const Scalar *read, const Frame *frame);
