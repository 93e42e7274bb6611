// Softmax and the normalisation layers, on floats. Those narrower than f32 are computed in f32 and round once.
#pragma once

#include "ops/reduction.h"

Value *tensor_softmax(Builder *builder, Value *value, AxisSet axes);
// A row of nothing but -inf gives zeros. `sinks` (optional) broadcast to one more element for each row, which takes
// its share and is left out of the result.
Value *tensor_masked_softmax(Builder *builder, Value *value, AxisSet axes, Value *sinks);
Value *tensor_log_softmax(Builder *builder, Value *value, AxisSet axes);
// The logarithm of each element. That of a sum of exponentials, as in a log-softmax that is written out, keeps the
// terms that a 1 among them would swallow.
Value *tensor_log(Builder *builder, Value *value);
// 1 for the first maximum of each row, and 0 elsewhere.
Value *tensor_hardmax(Builder *builder, Value *value, AxisSet axes);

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
