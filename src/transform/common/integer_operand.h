// The form in which a contraction takes quantised elements: an integer of at most 8 bits, less a zero point that stays
// the same along the sum. Padding is a guard around that, with 0 on its other side.
#pragma once

#include "transform/common/generic.h"

typedef struct {
  Scalar *code;        // Padding has become the zero point.
  Scalar *zero_point;  // Of the code's type.
} IntegerOperand;

// `operand` may be a float or an integer. It belongs to the generic's update.
bool match_integer_operand(Context *context, const Op *generic, Scalar *operand, IntegerOperand *match);
// Whether `part` of the generic's update has one value for a whole sum, and can be evaluated outside it.
bool is_fixed_along_sum(Context *context, const Op *generic, Scalar *part);
// Whether the generic is an i32 contraction of two such operands. Gives them as they are, and as matched.
bool match_integer_product(Context *context, const Op *generic, Scalar *operands[2], IntegerOperand matches[2]);

// Starts the sum with the terms that take the zero points out of its loop, so that the caller may sum the codes alone:
//
//   sum((a - za) * (b - zb))  ->  sum(a * b) - za * sum(b) - zb * sum(a - za)
//
// The two sums get tensors of their own. So do their multiples, if those are constant or `stores_terms`.
void subtract_zero_points(Builder *builder, Op *generic, Scalar *za, Scalar *a_less_za, IntegerOperand b,
                          bool stores_terms);
