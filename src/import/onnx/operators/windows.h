// The attributes that operators on tensors of [batch, channels, spatial...] share.
#pragma once

#include "import/onnx/operators.h"
#include "ops/contraction.h"

enum { FIRST_SPATIAL_AXIS = 2 };

typedef enum { PADDING_EXPLICIT, PADDING_VALID, PADDING_SAME_UPPER, PADDING_SAME_LOWER } AutoPad;

// An attribute of `count` integers from 0 to INT32_MAX. An absent or empty list gives `fallback` throughout.
MUST_USE bool node_spatial_integers(Node *node, const char *name, int count, int64_t fallback, int64_t *integers);
AutoPad node_auto_pad(Node *node);
// The window that "kernel_shape", "strides", "dilations" and "pads" state. `kernel` is the shape of a convolution's
// weights, whose spatial extents are the window's, or NULL for a pool.
MUST_USE bool node_stated_window(Node *node, const Shape *kernel, Window *window);
// A convolution over `window`, with weights of [outputs, inputs, spatial...] and the node's "group".
Convolution node_convolution(Node *node, const Window *window);
