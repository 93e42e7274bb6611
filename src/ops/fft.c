// Stockham's form of Cooley-Tukey, which needs no reordering. A stage of radix r multiplies by twiddle factors, and
// then by the r-point transform as a real matrix of 2r by 2r, so the work is in contractions. A length with a large
// prime factor becomes Bluestein's convolution of a smooth length.
//
// One dimension is transformed at a time, on a view [outer, length, inner].
#include "ops/fft.h"

#include <inttypes.h>
#include <math.h>

#include "ops/check.h"
#include "ops/contraction.h"
#include "ops/matrices.h"
#include "ops/view.h"

enum {
  MAX_LENGTH = 1 << 26,  // The square of an index fits an i64 with room to spare.
  MAX_LISTED_TABLE = 1 << 14,
  MAX_COMPOSITE_RADIX = 16,
  MAX_PRIME_RADIX = 127,
};

static Shape shape_of_three(Context *context, Expr *outer, int64_t length, Expr *inner) {
  return (Shape){3, {outer, expr_constant(context, length), inner}};
}

static ComplexTensor reshape(Builder *builder, ComplexTensor tensor, Shape shape) {
  return complex_tensor_recast(builder, tensor, tensor.real->type, &shape);
}

// The sines of `steps` times `unit`, as a constant.
static Value *list_sines(Builder *builder, ElementType type, const Shape *shape, Expr *steps, long double unit) {
  int64_t columns = shape->extents[1]->value, count = shape->extents[0]->value * columns;
  void *data = arena_allocate(&builder->context->arena, (size_t)count, (size_t)type_bytes(type));
  for (int64_t i = 0; i < count; i++) {
    int64_t step = expr_evaluate(steps, &(ExprBindings){.variables = (int64_t[]){i / columns, i % columns}});
    bits_store(type, data, i, bits_from_double(type, (double)sinl(unit * (long double)step)));
  }
  return build_constant(builder, type, shape, data);
}

// The same as a generic. The unit is taken in two parts, so that each angle is rounded only once.
static Value *compute_sines(Builder *builder, ElementType type, const Shape *shape, Expr *steps, long double unit) {
  Context *context = builder->context;
  Scalar *step = scalar_convert(context, TYPE_F64, scalar_index(context, steps));
  Scalar *high = scalar_number(context, TYPE_F64, (double)unit);
  Scalar *low = scalar_number(context, TYPE_F64, (double)(unit - (double)unit));
  Scalar *angle = scalar_fma(context, step, high, scalar_binary(context, SCALAR_MULTIPLY, step, low));
  return build_map(builder, shape, scalar_convert(context, type, scalar_unary(context, SCALAR_SIN, angle)));
}

// The matrix of cos(2 pi turns / period), where `turns` is over its variables. Integers reduce that to a sine of at
// most a quarter turn, so the error stays under one unit and quarter turns are exact. A small table is cheaper to list
// than to compile; a large one is left to the budget on constants.
static Value *build_cosines(Builder *builder, ElementType type, const Shape *shape, Expr *turns, int64_t period) {
  Context *context = builder->context;
  Expr *within = expr_modulo(context, turns, expr_constant(context, period));
  Expr *past_half = expr_offset(context, expr_scale(context, within, 4), -2 * period);
  Expr *steps = expr_offset(context, expr_max(context, past_half, expr_scale(context, past_half, -1)), -period);
  bool is_small = shape_element_count(context, shape)->value <= MAX_LISTED_TABLE;
  return (is_small ? list_sines : compute_sines)(builder, type, shape, steps, M_PI_2l / (long double)period);
}

// The matrix of exp(2 pi i sign turns / period). A sine is the cosine of a quarter turn earlier.
static ComplexTensor build_roots(Builder *builder, ElementType type, const Shape *shape, Expr *turns, int sign,
                                 int64_t period) {
  Context *context = builder->context;
  Expr *earlier = expr_offset(context, expr_scale(context, turns, 4), (2 + sign) * period);
  Value *real = build_cosines(builder, type, shape, turns, period);
  return (ComplexTensor){real, build_cosines(builder, type, shape, earlier, 4 * period)};
}

// `z` may be real.
static Complex multiply(Context *context, Complex z, Complex w) {
  return z.imaginary ? complex_multiply(context, z, w) : complex_scale(context, w, z.real);
}

// [outer, done, radix, rest] -> [outer, radix, done, rest], times the twiddle factors.
static ComplexTensor twiddle(Builder *builder, ComplexTensor input, int sign) {
  Context *context = builder->context;
  Expr *const *extents = input.real->shape.extents;
  Shape shape = {4, {extents[0], extents[2], extents[1], extents[3]}};
  Expr **at = shape_variables(context, &shape);
  int64_t done = extents[1]->value, radix = extents[2]->value;
  Complex element = complex_tensor_read(context, input, (Expr *[]){at[0], at[2], at[1], at[3]});
  if (done > 1) {
    Shape table = {2, {extents[2], extents[1]}};
    Expr *turns = expr_product(context, 2, shape_variables(context, &table));
    ComplexTensor factors = build_roots(builder, input.real->type, &table, turns, sign, done * radix);
    element = multiply(context, element, complex_tensor_read(context, factors, at + 1));
  }
  return complex_tensor_map(builder, &shape, element);
}

// Transforms dimension 1 of [outer, radix, rest] as a product with the matrix [[re, -im], [im, re]]. The blocks off its
// diagonal are the real parts of a quarter turn later and earlier.
static ComplexTensor butterfly(Builder *builder, ComplexTensor input, int sign) {
  Context *context = builder->context;
  ElementType type = input.real->type;
  Expr *const *extents = input.real->shape.extents, *radix = extents[1];
  Shape square = {2, {expr_scale(context, radix, 2), expr_scale(context, radix, input.imaginary ? 2 : 1)}};
  Expr **at = shape_variables(context, &square);
  Expr *quarters = expr_subtract(context, expr_divide(context, at[1], radix), expr_divide(context, at[0], radix));
  Expr *turns = expr_add(context, expr_scale(context, expr_product(context, 2, at), INT64_C(4) * sign),
                         expr_multiply(context, quarters, radix));
  Value *matrix = build_cosines(builder, type, &square, turns, 4 * radix->value);
  Value *stacked = tensor_concatenate(builder, input.imaginary ? 2 : 1, (Value *[]){input.real, input.imaginary}, 1);
  Value *product = stacked ? tensor_matmul(builder, matrix, stacked, type) : NULL;
  if (!product) return (ComplexTensor){0};
  Value *real = tensor_slice_axis(builder, product, 1, (Span){expr_constant(context, 0), extents[1], 1});
  return (ComplexTensor){real, tensor_slice_axis(builder, product, 1, (Span){extents[1], extents[1], 1})};
}

// A large divisor of `length` that one stage can take, or 0.
static int64_t choose_radix(int64_t length) {
  for (int64_t radix = MAX_COMPOSITE_RADIX; radix > 1; radix--)
    if (length % radix == 0) return radix;
  for (int64_t radix = MAX_COMPOSITE_RADIX + 1; radix <= MAX_PRIME_RADIX; radix++)
    if (length % radix == 0) return radix;
  return 0;
}

static bool is_smooth(int64_t length) {
  while (length > 1 && choose_radix(length)) length /= choose_radix(length);
  return length == 1;
}

// Before a stage the data is [outer, done, rest]: transforms of length `done`, of elements that lie `rest` apart.
static ComplexTensor transform_smooth(Builder *builder, ComplexTensor data, int sign) {
  Context *context = builder->context;
  Shape shape = data.real->shape;
  Expr *outer = shape.extents[0], *inner = shape.extents[2];
  int64_t length = shape.extents[1]->value, done = 1;
  do {
    int64_t radix = length > 1 ? choose_radix(length / done) : 1;
    Expr *rest = expr_scale(context, inner, length / done / radix);
    data =
        reshape(builder, data, (Shape){4, {outer, expr_constant(context, done), expr_constant(context, radix), rest}});
    data = twiddle(builder, data, sign);
    data = butterfly(
        builder, reshape(builder, data, shape_of_three(context, outer, radix, expr_scale(context, rest, done))), sign);
    if (!data.real) return data;
    done *= radix;
  } while (done < length);
  return reshape(builder, data, shape);
}

static Complex chirp_at(Context *context, ComplexTensor chirp, Expr *index) {
  return complex_tensor_read(context, chirp, (Expr *[]){expr_constant(context, 0), index});
}

// The transform of the chirp's conjugate, which is wrapped around to a length of `padded` and divided by that.
static ComplexTensor build_chirp_filter(Builder *builder, ComplexTensor chirp, int64_t padded) {
  Context *context = builder->context;
  Expr *one = expr_constant(context, 1);
  Shape shape = shape_of_three(context, one, padded, one);
  Expr *position = shape_variables(context, &shape)[1];
  Expr *distance = expr_min(context, position, expr_subtract(context, shape.extents[1], position));
  // Results that are kept never meet a distance of the length or more, so any element will do there.
  distance = expr_min(context, distance, expr_offset(context, chirp.real->shape.extents[1], -1));
  Complex element = complex_scale(context, complex_conjugate(context, chirp_at(context, chirp, distance)),
                                  scalar_number(context, chirp.real->type, 1 / (double)padded));
  return transform_smooth(builder, complex_tensor_map(builder, &shape, element), -1);
}

// j k = (j^2 + k^2 - (k - j)^2) / 2, so the transform is a convolution between two multiplications by a chirp.
static ComplexTensor transform_by_convolution(Builder *builder, ComplexTensor data, int sign) {
  Context *context = builder->context;
  Shape shape = data.real->shape;
  int64_t length = shape.extents[1]->value, padded = 1;
  while (padded < 2 * length - 1) padded *= 2;
  Shape row = {2, {expr_constant(context, 1), shape.extents[1]}};
  Expr *position = shape_variables(context, &row)[1];
  ComplexTensor chirp =
      build_roots(builder, data.real->type, &row, expr_multiply(context, position, position), sign, 2 * length);
  ComplexTensor filter = build_chirp_filter(builder, chirp, padded);
  Shape wide = shape_of_three(context, shape.extents[0], padded, shape.extents[2]);
  Expr **at = shape_variables(context, &wide), *first = expr_constant(context, 0);
  Scalar *zero = scalar_bits(context, data.real->type, 0);
  Complex element = multiply(context, complex_tensor_read(context, data, at), chirp_at(context, chirp, at[1]));
  element = entry_guard(context, expr_condition_less(context, at[1], shape.extents[1]), element, (Complex){zero, zero});
  data = transform_smooth(builder, complex_tensor_map(builder, &wide, element), -1);
  if (!data.real) return data;
  element = multiply(context, complex_tensor_read(context, data, at),
                     complex_tensor_read(context, filter, (Expr *[]){first, at[1], first}));
  data = transform_smooth(builder, complex_tensor_map(builder, &wide, element), 1);
  if (!data.real) return data;
  at = shape_variables(context, &shape);
  return complex_tensor_map(builder, &shape,
                            multiply(context, complex_tensor_read(context, data, at), chirp_at(context, chirp, at[1])));
}

static ComplexTensor transform_axis(Builder *builder, ComplexTensor data, int axis, int sign) {
  Context *context = builder->context;
  Shape shape = data.real->shape;
  int64_t length = shape.extents[axis]->value;
  data = reshape(builder, data,
                 shape_of_three(context, expr_product(context, axis, shape.extents), length,
                                expr_product(context, shape.rank - axis - 1, shape.extents + axis + 1)));
  data = (is_smooth(length) ? transform_smooth : transform_by_convolution)(builder, data, sign);
  return data.real ? reshape(builder, data, shape) : data;
}

// Cuts the last dimension to that of `shape`, or extends it with X[n - k] = conj(X[k]).
static ComplexTensor resize_spectrum(Builder *builder, ComplexTensor data, const Shape *shape) {
  Context *context = builder->context;
  int last = shape->rank - 1;
  Expr **at = shape_variables(context, shape);
  Expr *is_given = expr_condition_less(context, at[last], data.real->shape.extents[last]);
  Complex given = complex_tensor_read(context, data, at);
  at[last] = expr_subtract(context, shape->extents[last], at[last]);
  Complex mirrored = complex_conjugate(context, complex_tensor_read(context, data, at));
  return complex_tensor_map(builder, shape, entry_guard(context, is_given, given, mirrored));
}

// Sets the last `count` extents of `shape` to those of the time domain, or to those of a real signal's spectrum.
static Shape with_lengths(Context *context, Shape shape, int count, const int64_t *lengths, bool is_half) {
  for (int i = 0; i < count; i++) {
    bool is_halved = is_half && i == count - 1 && lengths[i] > 0;
    shape.extents[shape.rank - count + i] = expr_constant(context, is_halved ? lengths[i] / 2 + 1 : lengths[i]);
  }
  return shape;
}

static ComplexTensor transform(Builder *builder, ComplexTensor data, FftKind kind, int count, const Shape *result) {
  int last = result->rank - 1, sign = kind == FFT_FORWARD || kind == FFT_REAL_FORWARD ? -1 : 1;
  // The last dimension is the first to leave the real numbers, and the last to return to them.
  for (int i = 0; data.real && i < count; i++) {
    int axis = sign < 0 ? last - i : last - count + 1 + i;
    if (axis == last && kind == FFT_REAL_INVERSE) data = resize_spectrum(builder, data, result);
    data = transform_axis(builder, data, axis, sign);
    if (data.real && axis == last && kind == FFT_REAL_FORWARD) data = resize_spectrum(builder, data, result);
  }
  if (!data.real || sign < 0) return data;
  Context *context = builder->context;
  double size = (double)expr_product(context, count, result->extents + last + 1 - count)->value;
  Complex element = complex_tensor_read(context, data, shape_variables(context, result));
  return complex_tensor_map(builder, result,
                            complex_scale(context, element, scalar_number(context, data.real->type, 1 / size)));
}

static bool check_lengths(Builder *builder, int count, const int64_t *lengths) {
  for (int i = 0; i < count; i++) {
    if (lengths[i] < 0 || lengths[i] > MAX_LENGTH)
      return REJECT(builder, "expected a transform's length from 0 to %d, found %" PRId64, MAX_LENGTH, lengths[i]);
  }
  return true;
}

ComplexTensor tensor_fft(Builder *builder, ComplexTensor input, FftKind kind, int count, const int64_t *lengths) {
  Context *context = builder->context;
  ElementType type = input.real->type;
  if (!check_lengths(builder, count, lengths)) return (ComplexTensor){0};
  Shape operand = with_lengths(context, input.real->shape, count, lengths, kind == FFT_REAL_INVERSE);
  Shape result = with_lengths(context, operand, count, lengths, kind == FFT_REAL_FORWARD);
  if (!check_extents(builder, "the transform's operand", &input.real->shape, &operand) ||
      !check_shape(builder, &result))
    return (ComplexTensor){0};
  Scalar *zero = scalar_bits(context, type, 0);
  if (expr_is(shape_element_count(context, &result), 0))
    return complex_tensor_map(builder, &result, (Complex){zero, kind == FFT_REAL_INVERSE ? NULL : zero});
  input =
      complex_tensor_map(builder, &operand, complex_tensor_read(context, input, shape_variables(context, &operand)));
  ComplexTensor output =
      transform(builder, complex_tensor_recast(builder, input, type_computed_in(type), &operand), kind, count, &result);
  if (kind == FFT_REAL_INVERSE) output.imaginary = NULL;
  return output.real ? complex_tensor_recast(builder, output, type, &result) : output;
}
