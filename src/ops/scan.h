#pragma once

#include "ir/builder.h"
#include "ops/scalar_function.h"

// Running totals of tensors of one shape along `axis`, in order: each element becomes `combine` of the totals before it
// and then the elements themselves.
void tensor_scan(Builder *builder, int count, Value *const *operands, int axis, bool is_reversed,
                 ScalarFunction combine, Value **results);
// The same for one list and a COMBINER.
Value *tensor_accumulate(Builder *builder, Value *list, ScalarOpcode combiner);
Value *tensor_accumulate_along(Builder *builder, Value *value, ScalarOpcode combiner, int axis, bool is_reversed);
