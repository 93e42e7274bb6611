// Broadcasting, as in NumPy: shapes align at their ends, and an extent of 1 stretches to any other. That includes a
// symbolic extent that turns out to be 1 in a run.
#pragma once

#include "ir/builder.h"

// Widens `shape` so that `other` broadcasts to it too.
MUST_USE bool broadcast_include(Builder *builder, Shape *shape, const Shape *other);
// That `value` broadcasts to `shape` as it is. `subject` names it in errors.
MUST_USE bool check_broadcasts_to(Builder *builder, const char *subject, const Value *value, const Shape *shape);

// Where a dimension of `extent` is read for `index` of the dimension of `stretched` that it broadcasts to.
Expr *broadcast_index(Context *context, Expr *index, Expr *extent, Expr *stretched);
// The element of `value` at the variables of `shape`, which it broadcasts to.
Scalar *broadcast_read(Context *context, Value *value, const Shape *shape);
// The same, converted to the type that it is computed in.
Scalar *broadcast_read_widened(Context *context, Value *value, const Shape *shape);
// `element`, over the variables of `shape`, as a read of a tensor that has only the dimensions it depends on.
Scalar *broadcast_tabulate(Builder *builder, const Shape *shape, Scalar *element);
// The shape that `operands` broadcast to, and the element of each.
MUST_USE bool broadcast_operands(Builder *builder, int count, Value *const *operands, Shape *shape, Scalar **elements);

// Broadcasts `value` and `shape` against each other.
Value *tensor_broadcast(Builder *builder, Value *value, const Shape *shape);
// Dimension i of `value` becomes dimension axes[i] of `shape`; the axes are in range and distinct.
Value *tensor_broadcast_along(Builder *builder, Value *value, const Shape *shape, const int *axes);
// `value` itself if it has that type.
Value *tensor_convert(Builder *builder, Value *value, ElementType type);
// Each element is its own index along `axis`.
Value *tensor_iota(Builder *builder, ElementType type, const Shape *shape, int axis);
// Adds `bias`, a vector of the same type, along the last dimension. `value` itself if there is none.
Value *tensor_add_bias(Builder *builder, Value *value, Value *bias);
