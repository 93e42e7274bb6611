// Reading a tensor between its elements. Along each dimension a position becomes a few taps, an index and a weight
// each. They are tabulated over just the dimensions that the position depends on, so channels share the arithmetic.
#pragma once

#include "ir/builder.h"

typedef enum { FILTER_NEAREST, FILTER_LINEAR, FILTER_CUBIC } FilterKind;

// What lies beyond the ends of a dimension.
typedef enum {
  BORDER_ZERO,
  BORDER_EDGE,      // a a | a b c
  BORDER_REFLECT,   // c b | a b c
  BORDER_MIRROR,    // b a | a b c
  BORDER_EXCLUDED,  // Nothing: the other weights are scaled to sum to 1.
} Border;

typedef struct {
  FilterKind kind;  // FILTER_NEAREST takes halves to the even index.
  Border border;
  double cubic_coefficient;  // Keys's a.
} Filter;

enum { MAX_TAPS = 4 };

typedef struct {
  int axis, count;
  Expr *indices[MAX_TAPS];
  Scalar *weights[MAX_TAPS];
} Taps;

// The type of weights and sums: f64 for integers.
ElementType interpolation_type(ElementType type);
// How far the filter reaches on either side, for a linear or cubic one.
static inline int filter_radius(Filter filter) { return filter.kind == FILTER_CUBIC ? 2 : 1; }
// The weight of the element at `index`, a whole float, that lies `distance` from the position.
Scalar *filter_weight(Context *context, Filter filter, Scalar *distance, Scalar *index, Expr *extent);

// That `value` has elements to read, unless `result` has none.
MUST_USE bool check_interpolable(Builder *builder, const Value *value, const Shape *result);
// `position` is an f32 or f64 over the variables of `shape`, in which element i of `value` lies at i.
Taps interpolation_taps(Builder *builder, const Shape *shape, const Value *value, int axis, Filter filter,
                        Scalar *position);
// weight * element, which is 0 for a weight of 0 whatever the element.
Scalar *interpolation_term(Context *context, Scalar *weight, Scalar *element);
// The weighted sum over the taps of `count` dimensions; `at` indexes the others, and is overwritten in these. If all
// the filters are FILTER_NEAREST it has the type of `value`.
Scalar *interpolate(Context *context, Value *value, Expr **at, int count, const Taps *taps);
