// The normalisation layers, on floats. Those narrower than f32 are computed in f32 and round once.
#pragma once

#include "ops/reduction.h"

// Of the operand's rank, in the type that it is computed in.
typedef struct {
  Value *mean;               // NULL if the operand is not centred.
  Value *inverse_deviation;  // 1 / sqrt(mean((x - mean)^2) + epsilon)
} Moments;

Moments tensor_moments(Builder *builder, Value *value, AxisSet axes, double epsilon, bool is_centred);
// mean((x - mean)^2), as the moments are shaped.
Value *tensor_variance(Builder *builder, Value *value, AxisSet axes, Value *mean);
// (x - mean) * inverse_deviation * scale + bias, in the type of `scale`. `scale` and `bias` (optional) must broadcast.
Value *tensor_normalize(Builder *builder, Value *value, Moments moments, Value *scale, Value *bias);
// Normalises each group of adjacent channels of each item of the batch, which is dimension 0. `scale` and `bias` are
// vectors of `length`, which is the number of channels or of groups.
Value *tensor_group_normalize(Builder *builder, Value *value, int channel_axis, int64_t group_count, double epsilon,
                              Expr *length, Value *scale, Value *bias);

// Floats of one shape, which must broadcast to the operand's.
typedef struct {
  Value *scale, *bias, *mean, *variance;
  double epsilon;
} BatchStatistics;

// One multiply and one add for each element, which can fold into a convolution. That reorders the arithmetic.
Value *tensor_batch_normalize(Builder *builder, Value *value, const BatchStatistics *statistics);
