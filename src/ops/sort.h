#pragma once

#include "ir/builder.h"
#include "ops/scalar_function.h"

// Sorts tensors of one shape together along `axis`, stably. `goes_before` takes a pair of elements from each tensor in
// turn, and gives one bool. Whatever it answers, the result is a permutation. `results` has room for one more than
// `count`: the last gets the i32 positions that the elements came from.
void tensor_sort(Builder *builder, int count, Value *const *operands, int axis, ScalarFunction goes_before,
                 Value **results);
// Into ascending order, and several times as fast.
Value *tensor_sort_integers(Builder *builder, Value *integers, int axis);
