// Sums of products: matrix multiplication and convolution. Each is one generic with one accumulator, in the type that
// `result_type` is computed in, whose update is fma(a, b, accumulator). A bool result says whether the sum is not 0.
// Axes are in range and distinct.
#pragma once

#include "ops/window.h"

enum { ABSENT_AXIS = -1 };

typedef struct {
  int left, right;
} AxisPair;

// Optional. What is subtracted from each element of an operand, once it is widened: a value of the operand's type that
// depends on no variable. Padding stands for the zero point, and so adds nothing.
typedef struct {
  Scalar *left, *right;
} ZeroPoints;

// Batch dimensions broadcast, and one of a pair may be ABSENT_AXIS.
typedef struct {
  int batch_count, contracting_count;
  AxisPair batch[MAX_RANK], contracting[MAX_RANK];
  ZeroPoints zero_points;
} DotDimensions;

// The result has the batch dimensions, then the other dimensions of `left`, then those of `right`.
Value *tensor_dot(Builder *builder, Value *left, Value *right, const DotDimensions *dimensions,
                  ElementType result_type);
// Contracts one dimension of each.
Value *tensor_dot_along(Builder *builder, Value *left, int left_axis, Value *right, int right_axis,
                        ElementType result_type);
// As NumPy's matmul: leading dimensions broadcast, and an operand may be a vector.
Value *tensor_matmul(Builder *builder, Value *left, Value *right, ElementType result_type);

// The sum or difference of two contractions of one form, as each part of a complex product is. Short ones are merged
// term by term, so that every complex product is rounded before it is added, as in a plain loop.
Value *tensor_merge_contractions(Builder *builder, ScalarOpcode opcode, Value *first, Value *second);

// The input and the kernel have two dimensions more than the window, and the result's are ordered as the input's.
typedef struct {
  int channel_axis;  // The dimension that is neither this nor the window's is the batch.
  int kernel_output_axis, kernel_input_axis, kernel_window_axes[MAX_RANK];
  Window window;  // Its sizes are the kernel's extents.
  int64_t group_count;
  ZeroPoints zero_points;  // Of the input and the kernel.
} Convolution;

// `bias` is optional, and has one element for each output channel.
Value *tensor_convolve(Builder *builder, Value *input, Value *kernel, Value *bias, const Convolution *convolution,
                       ElementType result_type);

// result[m, s] = left[m] times right[groups[m, s]], plus bias[groups[m, s]] if there is one. `right` is a stack of
// matrices, contracted along `right_axis`, and `groups` holds integers. One out of range fails the run.
Value *tensor_grouped_matmul(Builder *builder, Value *left, Value *right, int right_axis, Value *groups, Value *bias);
