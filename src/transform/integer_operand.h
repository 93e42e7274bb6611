// The form in which a contraction takes quantised elements: an integer of at most 8 bits, less a zero point that stays
// the same along the sum. Padding is a guard around that, with 0 on its other side.
#pragma once

#include "transform/generic.h"

typedef struct {
  Scalar *code;        // Padding has become the zero point.
  Scalar *zero_point;  // Of the code's type.
} IntegerOperand;

// `operand` may be a float or an integer. It belongs to the generic's update.
bool match_integer_operand(Context *context, const Op *generic, Scalar *operand, IntegerOperand *match);
// Whether `part` of the generic's update has one value for a whole sum, and can be evaluated outside it.
bool is_fixed_along_sum(Context *context, const Op *generic, Scalar *part);
