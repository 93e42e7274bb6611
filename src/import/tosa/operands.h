// The operands and attributes that several TOSA operators have, and their checks.
#pragma once

#include "import/mlir/operation.h"
#include "ops/bits.h"
#include "ops/window.h"

static inline ElementType tosa_result_type(const Operation *op) { return operation_result_type(op, 0)->element; }

// TOSA's integers have no sign of their own: each operator says how it reads their bits.
static inline ElementType tosa_with_sign(ElementType type, bool is_signed) {
  if (type_is_signed(type) == is_signed) return type;
  return integer_type_of(is_signed ? KIND_SIGNED : KIND_UNSIGNED, 8 * type_bytes(type));
}

// `kinds` is ON_BOOL, ON_INTEGER, ON_FLOAT or a union of them.
MUST_USE bool tosa_check_kind(Operation *op, const char *subject, ElementType type, unsigned kinds);
// That the first `count` operands have this rank.
MUST_USE bool tosa_check_ranks(Operation *op, int count, int rank);
// That the operands in [first, end) have one element type.
MUST_USE bool tosa_check_alike(Operation *op, int first, int end);
MUST_USE bool tosa_check_range(Operation *op, const char *subject, int64_t value, int64_t least, int64_t most);
// The shape that the first `count` operands, which have one rank, broadcast to, and the element of each.
MUST_USE bool tosa_broadcast(Operation *op, int count, Shape *shape, Scalar **elements);

// An operand of one element and of this type, as a constant if it is one.
Scalar *tosa_scalar(Operation *op, int operand, const char *subject, ElementType type);
// The zero point of a tensor of `type`, which must be 0 unless that is an integer of 8 bits.
Scalar *tosa_zero_point(Operation *op, int operand, ElementType type);

// A bool that has no default. If it is absent the op fails once its importer returns.
bool tosa_flag(Operation *op, const char *name);
// Whether "nan_mode" asks to ignore NaN, and `type` has any.
bool tosa_ignores_nan(Operation *op, ElementType type);
// That "acc_type" suits operands of `type`. Floats accumulate in at least f32 whatever it asks.
MUST_USE bool tosa_check_accumulator(Operation *op, ElementType type);

// The window over dimensions 1 to `rank` of operand 0, from "pad", "stride" and "dilation". The last window must end
// where the padding does.
MUST_USE bool tosa_window(Operation *op, int rank, Expr *const *sizes, Window *window);
