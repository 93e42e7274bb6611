// Moving part of a graph-level generic's body into a tensor of its own.
#pragma once

#include "transform/common/generic.h"

// Builds a tensor that holds `part` for every value of the loops that it follows, and gives the read that replaces it.
// The tensor's dimensions are the parallel loops, the reduction loops and last the vector loop. With a `panel` width,
// the vector loop is cut into zero-padded panels, and the panel's number comes before the reduction loops. Gives `part`
// itself if it is one number, or if that would take too many dimensions.
Scalar *outline(Builder *builder, const Op *generic, Scalar *part, int64_t panel);
// The same with the reduction loops last, so that the steps of a sum are neighbours.
Scalar *outline_along_sum(Builder *builder, const Op *generic, Scalar *part);
// Likewise for the sum of `part` over all the reduction loops.
Scalar *outline_sum(Builder *builder, const Op *generic, Scalar *part);
// Estimates how many elements that tensor would have.
int64_t outlined_size(const Op *generic, const Scalar *part);
