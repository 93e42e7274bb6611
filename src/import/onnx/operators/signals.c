// Fourier transforms, and the windows and filter banks around them. A signal's last dimension holds its real part, and
// then its imaginary part if it has one. A model is specialised on the length of each transform.
//
// Everything is computed in f64: a transform's rounding errors are relative to its loudest bin, and would swamp the
// quiet ones.
#include <inttypes.h>

#include "import/onnx/operators.h"
#include "ops/arithmetic.h"
#include "ops/fft.h"
#include "ops/view.h"
#include "ops/window.h"

// Reads input 0 at `at`, whose last index is left to this. A real signal has no imaginary part.
static bool read_signal(Node *node, Expr **at, Complex *sample) {
  Context *context = node->context;
  Value *signal = node->inputs[0];
  int last = signal->shape.rank - 1;
  Expr *count = node_constant_size(node, signal->shape.extents[last], "the number of parts");
  if (!count) return false;
  if (count->value != 1 && count->value != 2)
    return REJECT(node->builder, "expected a last dimension of size 1 or 2, found %" PRId64, count->value);
  Scalar *parts[2] = {0};
  for (int i = 0; i < count->value; i++) {
    at[last] = expr_constant(context, i);
    parts[i] = scalar_convert(context, TYPE_F64, scalar_read(context, signal, at));
  }
  *sample = (Complex){parts[0], parts[1]};
  return true;
}

// The input if it is there, and else `fallback`, as a positive constant.
static Expr *transform_length(Node *node, int input, Expr *fallback) {
  const char *subject = "the length of the transform";
  Expr *length = fallback;
  if (node->inputs[input]) {
    Scalar *given =
        check_signed(node->builder, subject, node->inputs[input]) ? node_constant_scalar(node, input, subject) : NULL;
    length = given ? expr_constant(node->context, bits_to_integer(given->type, given->bits)) : NULL;
  }
  if (length) length = node_constant_size(node, length, subject);
  return length && window_check_step(node->builder, "length", length->value) ? length : NULL;
}

// Transforms the last dimension of `samples`, which becomes dimension `axis` of a signal.
static Value *transform(Node *node, const Shape *shape, Complex samples, FftKind kind, Expr *length, int axis) {
  Context *context = node->context;
  if (!check_shape(node->builder, shape)) return NULL;
  ComplexTensor spectrum =
      tensor_fft(node->builder, complex_tensor_map(node->builder, shape, samples), kind, 1, &length->value);
  if (!spectrum.real) return NULL;
  int last = shape->rank - 1, part_count = spectrum.imaginary ? 2 : 1;
  Shape result = spectrum.real->shape;
  result.extents[axis] = spectrum.real->shape.extents[last];
  result.extents[last] = spectrum.real->shape.extents[axis];
  result.extents[result.rank++] = expr_constant(context, part_count);
  Expr **at = shape_variables(context, &result), *frequency = at[axis];
  at[axis] = at[last];
  at[last] = frequency;
  Complex element = complex_tensor_read(context, spectrum, at);
  Scalar *part = scalar_choose(context, at[last + 1], part_count, (Scalar *[]){element.real, element.imaginary});
  return build_map(node->builder, &result, scalar_convert(context, node->inputs[0]->type, part));
}

static bool read_transform_axis(Node *node, int *axis) {
  int rank = node->inputs[0]->shape.rank;
  Axes axes = {.count = 1, .items = {rank - 2}};
  if (!node_check_rank(node, 0, 2, MAX_RANK) || (node->opset < 20 && !node_axis(node, 1, axes.items)) ||
      (node->inputs[2] && !node_axes(node, (ListSource){.name = "axis", .input = 2, .since = 20}, rank, &axes))) {
    return false;
  }
  *axis = axes.items[0];
  return (axes.count == 1 && *axis < rank - 1) ||
         REJECT(node->builder, "expected one axis before the last, found %d with %d first", axes.count, *axis);
}

// The axis changes places with the last one of the signal, and is cut or padded with zeros.
static Value *import_fourier_transform(Node *node) {
  Context *context = node->context;
  int axis;
  if (!read_transform_axis(node, &axis)) return NULL;
  bool is_inverse = node_integer(node, "inverse", 0);
  FftKind kind = node_integer(node, "onesided", 0) ? (is_inverse ? FFT_REAL_INVERSE : FFT_REAL_FORWARD)
                                                   : (is_inverse ? FFT_INVERSE : FFT_FORWARD);
  Shape shape = node->inputs[0]->shape;
  Expr *given = shape.extents[axis];
  Expr *length = transform_length(
      node, 1, kind == FFT_REAL_INVERSE ? expr_offset(context, expr_scale(context, given, 2), -2) : given);
  if (!length) return NULL;
  int last = --shape.rank - 1;
  shape.extents[axis] = shape.extents[last];
  shape.extents[last] = kind == FFT_REAL_INVERSE ? expr_constant(context, length->value / 2 + 1) : length;
  Expr **variables = shape_variables(context, &shape), *at[MAX_RANK];
  for (int i = 0; i <= last; i++) at[i] = variables[i == axis ? last : i == last ? axis : i];
  Complex sample;
  if (!read_signal(node, at, &sample)) return NULL;
  Scalar *zero = scalar_number(context, sample.real->type, 0);
  Expr *is_given = expr_condition_less(context, at[axis], given);
  sample.real = scalar_guard(context, is_given, sample.real, zero);
  sample.imaginary = sample.imaginary ? scalar_guard(context, is_given, sample.imaginary, zero)
                     : is_inverse     ? zero
                                      : NULL;
  return transform(node, &shape, sample, kind, length, axis);
}

// PyTorch leaves out the last dimension of a real signal, which ONNX Runtime allows.
static Value *with_parts(Node *node, Value *signal) {
  Shape shape = signal->shape;
  if (shape.rank != 2) return node_check_rank(node, 0, 3, 3) ? signal : NULL;
  shape.extents[shape.rank++] = expr_constant(node->context, 1);
  return tensor_reshape(node->builder, signal, &shape);
}

static Value *import_short_time_transform(Node *node) {
  enum { INPUT_STEP = 1, INPUT_WINDOW, INPUT_LENGTH };
  Context *context = node->context;
  Builder *builder = node->builder;
  Value *signal = node->inputs[0] = with_parts(node, node->inputs[0]), *window = node->inputs[INPUT_WINDOW];
  if (!signal || (window && !node_check_rank(node, INPUT_WINDOW, 1, 1))) return NULL;
  Expr *total = signal->shape.extents[1];
  Expr *length = transform_length(node, INPUT_LENGTH, window ? window->shape.extents[0] : total);
  Expr *step = length ? node_size(node, INPUT_STEP, SIZE_NATURAL, "the step") : NULL;
  if (!step ||
      (window && !(check_type(builder, "the window", window, signal->type) &&
                   check_extents(builder, "the window", &window->shape, &(Shape){1, {length}}))) ||
      !require_that(builder, expr_offset(context, step, -1), "expected a positive step, found %s",
                    describe_extent(context, step)) ||
      !require_that(builder, expr_subtract(context, total, length),
                    "expected a signal of at least %" PRId64 " samples, found %s", length->value,
                    describe_extent(context, total))) {
    return NULL;
  }
  Expr *frames = expr_offset(context, expr_divide(context, expr_subtract(context, total, length), step), 1);
  Shape shape = {3, {signal->shape.extents[0], frames, length}};
  Expr **at = shape_variables(context, &shape);
  Complex sample;
  if (!read_signal(node, (Expr *[3]){at[0], expr_add(context, expr_multiply(context, at[1], step), at[2])}, &sample))
    return NULL;
  if (window) {
    Math m = {context, TYPE_F64};
    Scalar *weight = converted(m, scalar_read(context, window, &at[2]));
    sample =
        (Complex){multiply(m, sample.real, weight), sample.imaginary ? multiply(m, sample.imaginary, weight) : NULL};
  }
  return transform(node, &shape, sample, node_integer(node, "onesided", 1) ? FFT_REAL_FORWARD : FFT_FORWARD, length, 2);
}

static Value *map_to_output_type(Node *node, const Shape *shape, Scalar *element) {
  ElementType type = TYPE_F32;
  if (!node_element_type(node, "output_datatype", &type) || !check_shape(node->builder, shape)) return NULL;
  return build_map(node->builder, shape, scalar_convert(node->context, type, element));
}

typedef enum { WINDOW_BLACKMAN, WINDOW_HAMMING, WINDOW_HANN } WindowKind;

// a0 - a1 cos(x) + a2 cos(2 x), over one period of x.
static Value *import_window(Node *node) {
  static const double coefficients[][3] = {
      [WINDOW_BLACKMAN] = {0.42, 0.5, 0.08}, [WINDOW_HAMMING] = {25.0 / 46, 21.0 / 46}, [WINDOW_HANN] = {0.5, 0.5}};
  const double *a = coefficients[node->variant];
  double chosen[3] = {0};
  if (node->variant == WINDOW_HAMMING && node->opset >= 29) {
    chosen[0] = node_float(node, "alpha", 0.54F);
    chosen[1] = node_float(node, "beta", 0.46F);
    a = chosen;
  }
  Expr *size = node_size(node, 0, SIZE_NATURAL, "the size");
  if (!size) return NULL;
  Math m = {node->context, TYPE_F64};
  Scalar *period = plus(m, size_of(m, size), node_integer(node, "periodic", 1) ? 0 : -1);
  Scalar *x = divide(m, times(m, size_of(m, expr_variable(m.context, 0, size)), 2 * M_PI), period);
  Scalar *sum = plus(m, times(m, unary(m, SCALAR_COS, x), -a[1]), a[0]);
  if (a[2] != 0) sum = add(m, sum, times(m, unary(m, SCALAR_COS, times(m, x, 2)), a[2]));
  return map_to_output_type(node, &(Shape){1, {size}}, sum);
}

// Triangles whose corners are evenly spaced in mels, log(1 + hertz / 700) but for a factor, and rounded down to bins.
static Value *import_mel_weights(Node *node) {
  enum { INPUT_BANDS, INPUT_LENGTH, INPUT_RATE, INPUT_LOWER, INPUT_UPPER, INPUT_COUNT };
  static const char *const subjects[] = {"the number of bands", "the length", "the rate", "the lower edge",
                                         "the upper edge"};
  Context *context = node->context;
  Math m = {context, TYPE_F64};
  Scalar *given[INPUT_COUNT];
  for (int i = 0; i < INPUT_COUNT; i++) {
    given[i] = node_scalar(node, i, subjects[i]);
    if (!given[i]) return NULL;
    given[i] = converted(m, given[i]);
    if (i >= INPUT_LOWER) given[i] = unary(m, SCALAR_LOG1P, divide(m, given[i], number(m, 700)));
  }
  Expr *bands = node_size(node, INPUT_BANDS, SIZE_NATURAL, subjects[INPUT_BANDS]);
  Expr *length = bands ? node_size(node, INPUT_LENGTH, SIZE_NATURAL, subjects[INPUT_LENGTH]) : NULL;
  if (!length) return NULL;
  check_elements(node->builder, &(Shape){0}, is_above(m, given[INPUT_RATE], 0),
                 "expected a positive sample rate, found another");
  Shape shape = {2, {expr_offset(context, expr_divide(context, length, expr_constant(context, 2)), 1), bands}};
  Expr **at = shape_variables(context, &shape);
  Scalar *step = divide(m, subtract(m, given[INPUT_UPPER], given[INPUT_LOWER]), plus(m, given[INPUT_BANDS], 2));
  Scalar *corners[3], *bin = size_of(m, at[0]);
  for (int i = 0; i < COUNT_OF(corners); i++) {
    Scalar *mel = multiply_add(m, plus(m, size_of(m, at[1]), i), step, given[INPUT_LOWER]);
    Scalar *hertz = times(m, unary(m, SCALAR_EXPM1, mel), 700);
    corners[i] =
        unary(m, SCALAR_FLOOR, divide(m, multiply(m, plus(m, given[INPUT_LENGTH], 1), hertz), given[INPUT_RATE]));
  }
  Scalar *foot = choose(m, is_less(m, bin, corners[1]), corners[0], corners[2]);
  Scalar *height = divide(m, subtract(m, bin, foot), subtract(m, corners[1], foot));
  Scalar *is_within = both(m, is_less(m, corners[0], bin), is_less(m, bin, corners[2]));
  return map_to_output_type(node, &shape,
                            except(m, is_equal(m, bin, corners[1]), 1, choose(m, is_within, height, number(m, 0))));
}

static const Operator rows[] = {
    {"BlackmanWindow", 17, 1, 1, 1, ON_INTEGER, 1, import_window, WINDOW_BLACKMAN},
    {"DFT", 17, 1, 3, 1, ON_FLOAT, 1, import_fourier_transform, 0},
    {"HammingWindow", 17, 1, 1, 1, ON_INTEGER, 1, import_window, WINDOW_HAMMING},
    {"HannWindow", 17, 1, 1, 1, ON_INTEGER, 1, import_window, WINDOW_HANN},
    {"MelWeightMatrix", 17, 5, 5, 1, ON_INTEGER, 3, import_mel_weights, 0},
    {"STFT", 17, 2, 4, 1, ON_FLOAT, 1, import_short_time_transform, 0},
};

const OperatorTable onnx_signals_table = {"", "Signals", rows, COUNT_OF(rows)};
