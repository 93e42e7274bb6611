// Convolutions with constant f32 weights, recognised from the maps of a contraction whose output channels are last.
#pragma once

#include "transform/common/contraction.h"

enum { MAX_AXES = 3 };

// The data depends on the loops `output` and `tap` only through its position, stride * output + dilation * tap. One of
// the two factors is 1.
typedef struct {
  int output, tap;
  int64_t taps, stride, dilation;
} Axis;

// Its other parallel loops are a batch, or groups if the weights follow them.
typedef struct {
  Op *op;
  OuterProduct product;
  int axis_count;
  Axis axes[MAX_AXES];
  int channel;  // The one reduction loop that is no tap; its extent is a constant.
} Convolution;

// False for a short sum too, which has to keep its order.
bool match_convolution(Context *context, Op *op, Convolution *convolution);
// How many positions the windows cover; none if there is no window.
Expr *axis_span(Context *context, const Convolution *convolution, const Axis *axis);
// The data at one position along each axis, which is 0 past the span. Other parallel loops keep their variables.
// It must not be evaluated unless each axis has a window.
Scalar *convolution_data_at(Context *context, const Convolution *convolution, Expr *const *positions, Expr *channel);
