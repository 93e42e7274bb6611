// What the files of quantised operators share: the reading of scales and zero points.
#pragma once

#include "import/onnx/operators.h"
#include "ops/quantization.h"

enum { NO_INPUT = -1, PER_TENSOR = -1 };

// The inputs that hold a tensor's codes, scale and zero point. Any may be NO_INPUT, or absent from the node.
typedef struct {
  int codes, scale, zero_point;
} QuantizedInputs;

// Most operators take the three in a row, and end with the scale and the zero point of their result.
static inline QuantizedInputs operand_at(int first) { return (QuantizedInputs){first, first + 1, first + 2}; }
static inline QuantizedInputs result_at(int first) { return (QuantizedInputs){NO_INPUT, first, first + 1}; }

// NULL if it is absent.
static inline Value *node_input(const Node *node, int input) {
  return input >= 0 && input < node->input_count ? node->inputs[input] : NULL;
}

MUST_USE bool check_code_type(Node *node, ElementType type);

// `parameter` in a form that broadcasts to `shape`. It has one element, or is a vector along `axis`, or has that form
// already. For PER_TENSOR only the first will do, and `shape` may be NULL.
Value *node_align(Node *node, const char *subject, Value *parameter, const Shape *shape, int axis);
// The scale and the zero point, aligned. The inputs that are named must be there, apart from the zero point.
MUST_USE bool node_quantization(Node *node, QuantizedInputs inputs, const Shape *shape, int axis,
                                Quantization *quantization);
// The f32 values of a tensor that is quantised as a whole.
Value *node_dequantize(Node *node, QuantizedInputs inputs);
// Quantises `value` as a whole, to the type of the zero point or else to `type`. NULL gives NULL.
Value *node_quantize(Node *node, Value *value, QuantizedInputs inputs, ElementType type);
// Applies an operator of the default domain to a tensor whose channels come first, or last if the attribute
// "channels_last" says so. `weights` is optional.
Value *node_delegate_spatial(Node *node, const char *name, Value *input, Value *weights);
