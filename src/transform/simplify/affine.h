// For the passes that fold an affine epilogue into a contraction's weights.
#pragma once

#include "transform/common/generic.h"

// `opcode` of the two; just `operand` where `optional` is NULL, which so stands for the identity.
Scalar *combine_optional(Context *context, ScalarOpcode opcode, Scalar *optional, Scalar *operand);
// Whether a part of the epilogue is a constant that varies only as the weights do, and that no guard has to protect.
bool can_join_weights(Context *context, const Scalar *weights, Scalar *part);
