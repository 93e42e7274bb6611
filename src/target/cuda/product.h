// The generator of matrix products and convolutions.
#pragma once

#include "target/cuda/product_form.h"

// Appends the kernels that compute the product, and the buffers between them. `work` is the whole's, and optional.
void product_build(Builder *builder, const Machine *machine, const Product *product, Expr *work);
