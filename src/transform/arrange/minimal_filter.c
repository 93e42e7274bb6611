// The points are 0 (if their count is even), then pairs +p and -p, which share their even and odd parts, and last
// infinity.
#include "transform/arrange/minimal_filter.h"

#include <math.h>

enum { MAX_PAIRS = (MAX_FILTER_POINTS - 1) / 2 };

// By the count of points: the multiples of 1/16 that minimise filter_error_growth.
static const double pairs_by_count[MAX_FILTER_POINTS + 1][MAX_PAIRS] = {
    [3] = {1},
    [4] = {1},
    [5] = {0.375, 1.25},
    [6] = {0.625, 1.5625},
    [7] = {0.3125, 0.875, 1.75},
    [8] = {0.5, 1, 2},
    [9] = {0.25, 0.6875, 1.125, 2.1875},
    [10] = {0.4375, 0.8125, 1.25, 2.375},
};

typedef struct {
  int finite_count, pair_count;
  int first_pair;  // Its place among the points.
  const double *pairs;
} Points;

static Points points_of(MinimalFilter filter) {
  int finite = filter_points(filter) - 1;
  return (Points){finite, finite / 2, finite % 2, pairs_by_count[finite + 1]};
}

static double finite_point(Points points, int number) {
  int place = number - points.first_pair;
  return place < 0 ? 0 : points.pairs[place / 2] * (place % 2 ? -1 : 1);
}

// The product of the point's distances from the other finite ones.
static double lagrange_divisor(Points points, int number) {
  double product = 1;
  for (int i = 0; i < points.finite_count; i++)
    product *= i == number ? 1 : finite_point(points, number) - finite_point(points, i);
  return product;
}

// sum + factor * value, where a NULL sum is 0.
static Scalar *add_multiple(Context *context, Scalar *sum, double factor, Scalar *value) {
  Scalar *constant = scalar_number(context, TYPE_F32, factor);
  if (!sum) return scalar_binary(context, SCALAR_MULTIPLY, value, constant);
  if (fabs(factor) == 1) return scalar_binary(context, factor > 0 ? SCALAR_ADD : SCALAR_SUBTRACT, sum, value);
  return scalar_fma(context, value, constant, sum);
}

// With in[i] standing for x^i: the product of x^2 - p^2 over all the pairs but one.
static Scalar *vanishing_polynomial(Context *context, Points points, int skipped, Scalar *const *in) {
  double coefficients[MAX_PAIRS + 1] = {1};
  int degree = 0;
  for (int pair = 0; pair < points.pair_count; pair++) {
    if (pair == skipped) continue;
    for (int i = ++degree; i > 0; i--) coefficients[i] -= coefficients[i - 1] * points.pairs[pair] * points.pairs[pair];
  }
  Scalar *sum = NULL;
  for (int i = 0; i <= degree; i++) sum = add_multiple(context, sum, coefficients[i], in[2 * (ptrdiff_t)(degree - i)]);
  return sum;
}

void filter_transform_input(Context *context, MinimalFilter filter, Scalar *const *in, Scalar **out) {
  Points points = points_of(filter);
  if (points.first_pair) *out++ = vanishing_polynomial(context, points, -1, in++);
  for (int pair = 0; pair < points.pair_count; pair++) {
    Scalar *low = vanishing_polynomial(context, points, pair, in),
           *high = vanishing_polynomial(context, points, pair, in + 1);
    *out++ = add_multiple(context, high, points.pairs[pair], low);
    *out++ = add_multiple(context, high, -points.pairs[pair], low);
  }
  *out = vanishing_polynomial(context, points, -1, in);
}

void filter_transform_weights(Context *context, MinimalFilter filter, Scalar *const *in, Scalar **out) {
  Points points = points_of(filter);
  for (int i = 0; i < points.finite_count; i++) {
    out[i] = NULL;
    for (int tap = 0; tap < (i < points.first_pair ? 1 : filter.taps); tap++)
      out[i] = add_multiple(context, out[i], pow(finite_point(points, i), tap) / lagrange_divisor(points, i), in[tap]);
  }
  out[points.finite_count] = in[filter.taps - 1];
}

void filter_transform_output(Context *context, MinimalFilter filter, Scalar *const *in, Scalar **out) {
  Points points = points_of(filter);
  for (int i = 0; i < filter.outputs; i++) {
    out[i] = i == filter.outputs - 1 ? in[points.finite_count] : i < points.first_pair ? in[0] : NULL;
    for (int pair = 0; pair < points.pair_count; pair++) {
      Scalar *const *both = &in[points.first_pair + 2 * pair];
      out[i] = add_multiple(context, out[i], pow(points.pairs[pair], i),
                            add_multiple(context, both[0], i % 2 ? -1 : 1, both[1]));
    }
  }
}

// The squared length of a row of the input's transform: the polynomial that vanishes at all the points but one.
static double input_gain(Points points, int skipped) {
  double coefficients[MAX_FILTER_POINTS] = {1}, gain = 0;
  for (int point = 0, degree = 0; point < points.finite_count; point++) {
    if (point == skipped) continue;
    for (int i = ++degree; i > 0; i--) coefficients[i] -= coefficients[i - 1] * finite_point(points, point);
  }
  for (int i = 0; i < MAX_FILTER_POINTS; i++) gain += coefficients[i] * coefficients[i];
  return gain;
}

static double sum_of_powers(double base, int count) { return count ? 1 + base * sum_of_powers(base, count - 1) : 0; }

// Each product's error is in proportion to its size, and the errors are independent.
double filter_error_growth(MinimalFilter filter) {
  Points points = points_of(filter);
  double variance = input_gain(points, -1);
  for (int i = 0; i < points.finite_count; i++) {
    double square = pow(finite_point(points, i), 2);
    variance += input_gain(points, i) * sum_of_powers(square, filter.taps) * sum_of_powers(square, filter.outputs) /
                pow(lagrange_divisor(points, i), 2);
  }
  return sqrt(variance / (filter.outputs * filter.taps));
}
