#include "ops/activation.h"

#include "ops/broadcast.h"
#include "ops/view.h"

Value *tensor_activate(Builder *builder, Activation activation, Value *value) {
  Scalar *element = broadcast_read(builder->context, value, &value->shape);
  return build_map(builder, &value->shape, formula_activation(builder->context, activation, element));
}

Value *tensor_gate(Builder *builder, Activation activation, Value *gate, Value *value) {
  Context *context = builder->context;
  const Shape *shape = &gate->shape;
  value = tensor_conform(builder, "what is gated", value, shape);
  if (!value) return NULL;
  Scalar *opening = formula_activation(context, activation, broadcast_read_widened(context, gate, shape));
  Scalar *product = scalar_binary(context, SCALAR_MULTIPLY, opening, broadcast_read_widened(context, value, shape));
  return build_map(builder, shape, scalar_convert(context, gate->type, product));
}
