// Constraints that many of StableHLO's ops put on their operands. `subject` names the operand in errors.
#pragma once

#include "import/mlir/operation.h"

MUST_USE bool operand_check_rank(Operation *op, int operand, const char *subject, int rank);
MUST_USE bool operand_check_integers(Operation *op, int operand, const char *subject);
// That its element type is that of operand `like`.
MUST_USE bool operand_check_like(Operation *op, int operand, const char *subject, int like);
// The one element of an operand of rank 0. NULL after an error.
Scalar *operand_scalar(Operation *op, int operand, const char *subject);
// The real tensors of `count` operands, which must have one shape, in the very extents of the first.
MUST_USE bool operand_tensors(Operation *op, int first, int count, const char *subject, ValueList *tensors);
// Makes the results out of real tensors, one for each part of the leading operands.
MUST_USE bool give_like_operands(Operation *op, Value *const *tensors);

// Exactly `count` integers that can be sizes, paddings or steps. NO_FALLBACK works as in operation_fixed_integers.
MUST_USE bool attribute_exprs(Operation *op, const char *name, int count, int64_t fallback, Expr **exprs);
// That two lists of dimensions, which `subject` names together, have none in common.
MUST_USE bool check_disjoint(Operation *op, const char *subject, AxisSet first, AxisSet second);
MUST_USE bool check_sorted(Operation *op, const char *name, const AxisList *axes);
