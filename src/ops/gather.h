// Reading a tensor at indices that another holds. A negative index counts from the end, and one out of range fails the
// run. Axes are in range, and indices have a signed integer type.
#pragma once

#include "ir/builder.h"

// `index` as a position within `extent`, for an index that sizes alone decide.
Expr *gather_known_position(Builder *builder, Expr *index, Expr *extent);
// result[outer..., i..., inner...] = data[outer..., indices[i...], inner...]
Value *tensor_take(Builder *builder, Value *data, Value *indices, int axis);
// result[outer..., i, inner...] = data[outer..., indices[outer..., i, inner...], inner...]
Value *tensor_take_along_axis(Builder *builder, Value *data, Value *indices, int axis);
// result[batch..., i..., inner...] = data[batch..., indices[batch..., i..., 0], indices[batch..., i..., 1], ...,
// inner...]
Value *tensor_take_tuples(Builder *builder, Value *data, Value *indices, int batch_count);

// The parts of those two that their inverses share. The position that indices[at...] gives within `extent`:
Expr *gather_data_index(Context *context, Value *indices, Expr *const *at, Expr *extent);
MUST_USE bool gather_check_along_axis(Builder *builder, const Shape *data, Value *indices, int axis);
// Checks the tuples, and gives the shape of what they take.
MUST_USE bool gather_tuples_shape(Builder *builder, const Shape *data, Value *indices, int batch_count, Shape *shape);
// Where in the data the element at `variables` of that shape is.
void gather_tuples_indices(Context *context, const Shape *data, Value *indices, int batch_count, Expr *const *variables,
                           Expr **at);
