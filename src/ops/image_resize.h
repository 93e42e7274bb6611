// Resizing by any real factor, which may be known only in a run, one dimension at a time.
#pragma once

#include "ops/interpolation.h"

// Where result i lies in an operand of n elements, for a result of r elements and a scale of s.
typedef enum {
  ALIGN_CENTRES,             // (i + 1/2) / s - 1/2
  ALIGN_CENTRES_SYMMETRIC,   // The same, moved so that the middles meet where r is not n s.
  ALIGN_CENTRES_UNLESS_ONE,  // The same as the first, but 0 if r is 1.
  ALIGN_CORNERS,             // i (n - 1) / (r - 1)
  ALIGN_ORIGINS,             // i / s
  ALIGN_CROP,                // As corners, within the part from `start` to `end`.
  ALIGN_CENTRE_TO_ORIGIN,    // (i + 1/2) / s
} Alignment;

typedef enum {
  NEAREST_HALF_DOWN,
  NEAREST_HALF_UP,
  NEAREST_FLOOR,
  NEAREST_CEIL,
  NEAREST_CEIL_IF_SHRINKING,  // And else the floor.
} NearestRule;

// The scalars are free of variables.
typedef struct {
  int axis;
  Expr *count;
  // The scale is their ratio. Two whole f64s keep positions exact where they decide a nearest element; f32s give the
  // rounding of f32 arithmetic there.
  Scalar *numerator, *denominator;
  Scalar *start, *end;  // For ALIGN_CROP: floats, as fractions of the dimension.
} ResizedDimension;

typedef struct {
  Filter filter;
  Alignment alignment;
  NearestRule nearest_rule;
  bool antialiases;  // Widens a linear or cubic filter by the factor that a dimension shrinks by.
  double fill;       // For what ALIGN_CROP finds outside the operand.
  int count;
  ResizedDimension dimensions[MAX_RANK];
} Resize;

// Integers are rounded to the nearest, and saturate.
Value *tensor_resize(Builder *builder, Value *value, const Resize *resize);
