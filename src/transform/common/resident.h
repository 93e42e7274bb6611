// The keys and values that a decoder attends to. They stay with the caller from run to run, and a step has so few
// queries that laying them out anew would cost more than all its products. So they are read where they are.
#pragma once

#include "transform/common/contraction.h"

// Which operand of a contraction is such a tensor, or a formula of one; -1 if neither is.
int find_resident_operand(Context *context, const Op *contraction, Scalar *const operands[2]);
