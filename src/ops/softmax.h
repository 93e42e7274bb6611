// Softmax and its relatives, on floats. Those narrower than f32 are computed in f32 and round once.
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
