// Activation functions over whole tensors. Floats narrower than f32 are computed in f32 and round once.
#pragma once

#include "ir/builder.h"
#include "ops/formula.h"

Value *tensor_activate(Builder *builder, Activation activation, Value *value);
// activation(gate) * value, for floats of one shape, in the type of `gate`.
Value *tensor_gate(Builder *builder, Activation activation, Value *gate, Value *value);
