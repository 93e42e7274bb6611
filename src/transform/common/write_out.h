#pragma once

#include "transform/common/generic.h"

// For an operand that pads, converts or shifts the elements of one tensor: builds a tensor of the elements as the
// operand sees them, enlarged to all that it reads, and gives the plain read that replaces it. Unlike `outline`, this
// stores the overlap of windows once. Any other operand is given back.
Scalar *write_out(Builder *builder, Scalar *operand);
// Likewise for padded windows that lie along no dimension of their tensor, as those of an image kept as tokens do. The
// copy has a dimension for each axis that the generic's windows slide along.
Scalar *write_out_windows(Builder *builder, const Op *generic, Scalar *operand);
