// Linear quantisation: a value is (code - zero_point) * scale. Each step is one map of a fixed form, by which the
// passes recognise it.
#pragma once

#include "ir/builder.h"

// Both tensors are optional. They broadcast to the codes, except that with a `block_size` each of their elements stands
// for that many along `block_axis`.
typedef struct {
  Value *scale, *zero_point;
  int block_axis;
  int64_t block_size;
} Quantization;

// The shape with one element for each block of `shape`.
Shape quantization_blocks(Context *context, const Shape *shape, int block_axis, int64_t block_size);
// A constant whose elements are all equal, as a constant of rank 0. Anything else, NULL too, as it is.
Value *tensor_collapse_uniform(Builder *builder, Value *value);

// (codes - zero_point) * scale, computed as `type` is. Without a scale that may be an integer.
Value *tensor_dequantize(Builder *builder, Value *codes, Quantization quantization, ElementType type);

typedef struct {
  ElementType type;
  ElementType precision;  // Of the division.
  bool overflows;         // Floats out of range become infinite or NaN, where `type` has those.
} Rounding;

// value / scale + zero_point, rounded to the nearest code.
Value *tensor_quantize(Builder *builder, Value *value, Quantization quantization, Rounding rounding);
// Codes of u8, by the scale and the zero point that spread the range of `value`, and 0, over all of them.
Value *tensor_quantize_by_range(Builder *builder, Value *value, Quantization *quantization);
// sums * (alpha * left * right / divisor), in f32, with the factor as a tensor of its own. The scales broadcast to the
// sums, and the last is optional. NULL gives NULL.
Value *tensor_scale_sums(Builder *builder, Value *sums, double alpha, Value *left, Value *right, Value *divisor);

enum { LEVEL_COUNT = 16 };
// levels[code], for a quantisation that is not linear. `levels` outlives the context.
Scalar *quantization_level(Builder *builder, const float *levels, Scalar *code);
