// LU and QR, with results packed as LAPACK packs them. Matrices are the last two dimensions, m by n, of a tensor of
// floats or complex numbers. After an error a result's `real` is NULL.
#pragma once

#include "ops/complex_tensor.h"

// As getrf: U, with L below its diagonal. Step k swapped rows k and pivots[k] - 1. `failures` is 0, or 1 + the position
// of the first zero on U's diagonal. Both are i32.
ComplexTensor tensor_lu(Builder *builder, ComplexTensor a, Value **pivots, Value **failures);
// Of real, square matrices. NULL after an error.
Value *tensor_determinant(Builder *builder, Value *a);

// As geqrf: R, with the vector v of a reflector I - tau v v* below each element of its diagonal, where v is 1.
ComplexTensor tensor_qr(Builder *builder, ComplexTensor a, ComplexTensor *taus);
// As orgqr: the first n columns of the product of such reflectors, of which there are at most n, with n <= m.
ComplexTensor tensor_reflector_product(Builder *builder, ComplexTensor vectors, ComplexTensor taus);
