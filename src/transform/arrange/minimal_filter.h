// Winograd's minimal filters along one axis: `outputs` results of a filter of `taps` take outputs + taps - 1
// multiplications, one at each interpolation point.
#pragma once

#include "ir/scalar.h"

enum { MAX_FILTER_POINTS = 10 };

// Both are at least 2, or both are 1, which makes every transform the identity.
typedef struct {
  int outputs, taps;
} MinimalFilter;

static inline int filter_points(MinimalFilter filter) { return filter.outputs + filter.taps - 1; }

// Maps a line of f32 values to another.
typedef void FilterTransform(Context *context, MinimalFilter filter, Scalar *const *in, Scalar **out);

FilterTransform filter_transform_input;    // From a tile, which has as many elements as there are points.
FilterTransform filter_transform_weights;  // From the taps.
FilterTransform filter_transform_output;   // From the products at the points.

// How many times larger than the direct sum's its rounding error is, on uncorrelated data.
double filter_error_growth(MinimalFilter filter);
