// Reading images, [batch, channels, spatial...], at positions that data decides.
#pragma once

#include "ops/contraction.h"
#include "ops/interpolation.h"

// A grid is [batch, result...,  spatial dimensions] floats: positions, innermost dimension first, that run from -1 to 1
// between the centres of the corner elements if it `aligns_corners`, and else between their outer edges.
Value *tensor_sample_grid(Builder *builder, Value *image, Value *grid, Filter filter, bool aligns_corners);
// The grid of the `extents` of an image after the affine `transforms`, [batch, dimensions, dimensions + 1].
Value *tensor_affine_grid(Builder *builder, Value *transforms, const Shape *extents, bool aligns_corners);

// How each tap of a convolution moves, and its optional weight, for each result and group of input channels.
typedef struct {
  int64_t group_count;
  Value *offsets;  // [batch, groups * taps * spatial dimensions, result...]
  Value *mask;     // [batch, groups * taps, result...]
} Deformation;

// The kernel is [outputs, inputs of a group, spatial...], and `bias` is optional.
Value *tensor_convolve_deformed(Builder *builder, Value *image, Value *kernel, Value *bias,
                                const Convolution *convolution, const Deformation *deformation);
