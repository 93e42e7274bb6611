// Convolutions with reversed kernels, groups of the batch and dilated inputs, as views around one plain convolution.
#pragma once

#include "ops/contraction.h"

typedef struct {
  Convolution plain;
  int batch_axis;
  // Group g of the output channels reads part g of the batch. This or the plain group count is 1.
  int64_t batch_group_count;
  // For each dimension of the window. Neighbouring inputs lie a dilation apart, with zeros between them; that makes a
  // transposed convolution.
  int64_t input_dilations[MAX_RANK];
  bool is_reversed[MAX_RANK];
} GeneralConvolution;

// The result's dimensions are ordered as the input's.
Value *tensor_convolve_general(Builder *builder, Value *input, Value *kernel, const GeneralConvolution *convolution,
                               ElementType result_type);
// The transpose of `convolution`, whose strides spread the input out. Each `low` is cut from the start of the result,
// which has `extents` along the window; `high` is ignored. `bias` is optional.
Value *tensor_convolve_transposed(Builder *builder, Value *input, Value *kernel, Value *bias,
                                  const Convolution *convolution, Expr *const *extents);
