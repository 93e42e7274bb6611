// A quantised model is lowered as the real arithmetic that it approximates. Its rounding is left to the chip, which is
// told each image's step between integers.
#pragma once

#include "target/pim/lower/lowering.h"

// A fixed-point multiplication, (product + rounding) >> shift, which stands for product * factor + offset.
typedef struct {
  Scalar *product;
  Scalar *factor, *offset;  // Constants, in f64.
} Rescaling;

bool match_rescaling(Context *context, Scalar *node, Rescaling *rescaling);
// For a float that is rounded, perhaps shifted, and saturated to small integers: the same in floats, unrounded.
// Otherwise NULL.
Scalar *unrounded_quantization(Context *context, Scalar *node);
// Whether the node converts integers that are known to fit.
bool is_safe_narrowing(Context *context, Scalar *node);
// The step between the values that `node` can take, or 0 if the model gives none. `layer` makes its accumulator.
double quantization_step(const Lowering *lowering, const Layer *layer, const Scalar *node);
