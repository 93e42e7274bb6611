// Integers from tensors, as index expressions. One that follows from constants and sizes is evaluated at compile time.
// Any other is bound to a late symbol, so that whatever takes sizes as expressions takes them from data too.
//
// The expression holds for the rest of the builder's block. Asking again for the same integer gives the same symbol.
#pragma once

#include "ir/builder.h"
#include "ops/symbolic.h"

// What happens to an integer from data outside the range. A constant is given as it is, for its user to check.
typedef enum {
  SIZE_SIGNED,     // Beyond +-MAX_EXTENT it fails the run.
  SIZE_NATURAL,    // Below 0 it does too. Such a symbol simplifies best.
  SIZE_SATURATED,  // It is clamped to +-MAX_EXTENT, as suits a bound that stands for "the end".
} SizeRange;

// `integer` has any integer type, and no variables. `name` is the symbol's, and appears in errors.
Expr *size_from_scalar(Builder *builder, SymbolicEvaluator *evaluator, Scalar *integer, SizeRange range,
                       const char *name);
// The element at row-major `offset` of a tensor of static shape: without reads if that is possible, and otherwise read
// from the tensor that first holds it.
Scalar *size_element(SymbolicEvaluator *evaluator, Value *value, int64_t offset);
// The i64 of rank 0 that one of these bound `symbol` to; NULL for any other symbol.
Value *size_source(const SymbolicEvaluator *evaluator, const Expr *symbol);
// `extent` itself, or a new symbol for it if it is late and deep: sizes that are computed from such sizes would
// otherwise grow as expressions with every step.
Expr *size_abbreviate(Builder *builder, SymbolicEvaluator *evaluator, Expr *extent, const char *name);
// `value`, with a new symbol for each extent that is very long. Sizes that broadcast, or quotients that do not cancel,
// pile up layer by layer.
Value *tensor_with_short_extents(Builder *builder, SymbolicEvaluator *evaluator, Value *value);
