// Weights that stay narrow in memory, and are decoded as they are used: bytes, nibbles or 16-bit floats, perhaps with a
// scale and a zero point for each column or each block of the sum.
#pragma once

#include "transform/common/contraction.h"

// If `operand` is a formula of one narrower tensor and of smaller ones, the read of that tensor. Otherwise NULL.
Scalar *find_codes(Context *context, Scalar *operand);
// Rearranges the last loop of an outer product whose columns have codes: each block gets a loop of its own, and codes
// of under a byte share words. Updates `product`, and gives the part of the columns that is to be stored for every
// column and step. Gives NULL if another part would be as large.
Scalar *arrange_codes(Context *context, Op *generic, OuterProduct *product);
