#include "ops/sampling.h"

#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/check.h"
#include "ops/view.h"

enum { MAX_TAP_PRODUCT = 256 };

// The sum over the taps is written out.
static bool check_tap_count(Builder *builder, Filter filter, int rank) {
  int64_t count = 1;
  for (int i = 0; filter.kind != FILTER_NEAREST && i < rank; i++) count *= 2 * filter_radius(filter);
  return count <= MAX_TAP_PRODUCT ||
         REJECT(builder, "expected to interpolate among at most %d elements, found %d dimensions", MAX_TAP_PRODUCT,
                rank);
}

static Scalar *grid_position(Math m, Filter filter, bool aligns_corners, Scalar *coordinate, Expr *extent) {
  Scalar *size = size_of(m, extent), *last = plus(m, size, -1), *x = plus(m, coordinate, 1);
  x = times(m, aligns_corners ? multiply(m, x, last) : plus(m, multiply(m, x, size), -1), 0.5);
  if (filter.border != BORDER_EDGE) return x;
  // A position outside the image moves to its edge, which matters to a cubic filter.
  double margin = aligns_corners ? 0 : 0.5;
  return except(m, is_below(m, x, -margin), 0, choose(m, is_less(m, plus(m, last, margin), x), last, x));
}

Value *tensor_sample_grid(Builder *builder, Value *image, Value *grid, Filter filter, bool aligns_corners) {
  Context *context = builder->context;
  int rank = image->shape.rank - 2;
  Shape shape = image->shape, expected = grid->shape;
  for (int i = 0; i < rank; i++) shape.extents[2 + i] = grid->shape.extents[1 + i];
  expected.extents[0] = shape.extents[0];
  expected.extents[1 + rank] = expr_constant(context, rank);
  grid = tensor_conform(builder, "the grid", grid, &expected);
  if (!grid || !check_tap_count(builder, filter, rank) || !check_interpolable(builder, image, &shape)) return NULL;
  Expr **at = shape_variables(context, &shape), *point[MAX_RANK] = {at[0]};
  for (int i = 0; i < rank; i++) point[1 + i] = at[2 + i];
  Math m = {context, type_computed_in(grid->type)};
  Taps taps[MAX_RANK];
  for (int i = 0; i < rank; i++) {
    point[1 + rank] = expr_constant(context, rank - 1 - i);
    Scalar *position = grid_position(m, filter, aligns_corners, converted(m, scalar_read(context, grid, point)),
                                     image->shape.extents[2 + i]);
    taps[i] = interpolation_taps(builder, &shape, image, 2 + i, filter, position);
  }
  return build_map(builder, &shape, scalar_convert(context, image->type, interpolate(context, image, at, rank, taps)));
}

static Scalar *grid_coordinate(Math m, bool aligns_corners, Expr *index, Expr *extent) {
  Scalar *size = size_of(m, extent), *twice = times(m, size_of(m, index), 2);
  if (aligns_corners) return plus(m, divide(m, twice, at_least(m, plus(m, size, -1), 1)), -1);
  return plus(m, divide(m, plus(m, twice, 1), size), -1);
}

Value *tensor_affine_grid(Builder *builder, Value *transforms, const Shape *extents, bool aligns_corners) {
  Context *context = builder->context;
  int rank = extents->rank - 2;
  Expr *count = expr_constant(context, rank);
  Shape shape = {extents->rank, {transforms->shape.extents[0]}};
  for (int i = 0; i < rank; i++) shape.extents[1 + i] = extents->extents[2 + i];
  shape.extents[1 + rank] = count;
  Shape expected = {3, {extents->extents[0], count, expr_offset(context, count, 1)}};
  if (!check_extents(builder, "the transforms", &transforms->shape, &expected) || !check_shape(builder, &shape))
    return NULL;
  // In f64, since the terms cancel around the middle of the grid.
  Math m = {context, TYPE_F64};
  Expr **at = shape_variables(context, &shape), *entry[] = {at[0], at[1 + rank], count};
  Scalar *sum = converted(m, scalar_read(context, transforms, entry));
  for (int i = 0; i < rank; i++) {
    entry[2] = expr_constant(context, rank - 1 - i);
    Scalar *coordinate =
        broadcast_tabulate(builder, &shape, grid_coordinate(m, aligns_corners, at[1 + i], shape.extents[1 + i]));
    sum = multiply_add(m, converted(m, scalar_read(context, transforms, entry)), coordinate, sum);
  }
  return build_map(builder, &shape, scalar_convert(context, transforms->type, sum));
}

// Checks an operand of [batch, the product of `middle`, result...], and splits it as [batch, middle..., positions].
static Value *split_by_tap(Builder *builder, const char *subject, Value *value, const Shape *result, Shape middle) {
  Context *context = builder->context;
  Shape expected = *result, split = {1, {result->extents[0]}};
  if (!check_shape(builder, &middle)) return NULL;
  expected.extents[1] = shape_element_count(context, &middle);
  for (int i = 0; i < middle.rank; i++) split.extents[split.rank++] = middle.extents[i];
  split.extents[split.rank++] = expr_product(context, result->rank - 2, result->extents + 2);
  value = tensor_conform(builder, subject, value, &expected);
  return value ? tensor_reshape(builder, value, &split) : NULL;
}

// What each tap reads for each result, as [batch, groups, channels of a group, taps, positions].
static Value *sample_columns(Builder *builder, Value *image, const Window *window, const Reduction *slide,
                             const Deformation *deformation) {
  Context *context = builder->context;
  int rank = window->rank;
  Filter filter = {FILTER_LINEAR, BORDER_ZERO, 0};
  Shape positions = {.rank = rank};
  for (int i = 0; i < rank; i++) positions.extents[i] = slide->shape.extents[2 + i];
  Expr *groups = expr_constant(context, deformation->group_count),
       *tap_count = shape_element_count(context, &slide->reduced);
  Shape shape = {5,
                 {image->shape.extents[0], groups, expr_divide(context, image->shape.extents[1], groups), tap_count,
                  shape_element_count(context, &positions)}};
  Value *offsets = split_by_tap(builder, "the offsets", deformation->offsets, &slide->shape,
                                (Shape){3, {groups, tap_count, expr_constant(context, rank)}});
  if (!offsets || !check_tap_count(builder, filter, rank) || !check_interpolable(builder, image, &shape)) return NULL;
  Expr **v = shape_variables(context, &shape);
  Expr **tap = shape_delinearize(context, &slide->reduced, v[3]),
       **place = shape_delinearize(context, &positions, v[4]);
  Math m = {context, type_computed_in(image->type)};
  Taps taps[MAX_RANK];
  for (int i = 0; i < rank; i++) {
    Scalar *offset = scalar_read(context, offsets, (Expr *[]){v[0], v[1], v[3], expr_constant(context, i), v[4]});
    Scalar *origin = size_of(m, window_index(context, &window->dimensions[i], place[i], tap[i]));
    taps[i] = interpolation_taps(builder, &shape, image, 2 + i, filter,
                                 add(m, broadcast_tabulate(builder, &shape, origin), converted(m, offset)));
  }
  Expr *at[MAX_RANK] = {v[0], expr_add(context, expr_multiply(context, v[1], shape.extents[2]), v[2])};
  Scalar *element = interpolate(context, image, at, rank, taps);
  if (!deformation->mask) return build_map(builder, &shape, element);
  Value *mask = split_by_tap(builder, "the mask", deformation->mask, &slide->shape, (Shape){2, {groups, tap_count}});
  if (!mask) return NULL;
  return build_map(builder, &shape,
                   multiply(m, element, converted(m, scalar_read(context, mask, (Expr *[]){v[0], v[1], v[3], v[4]}))));
}

// Once the columns are sampled, what is left is a convolution with one window, over all the taps.
Value *tensor_convolve_deformed(Builder *builder, Value *image, Value *kernel, Value *bias,
                                const Convolution *convolution, const Deformation *deformation) {
  Context *context = builder->context;
  Reduction slide;
  if (!check_divides(builder, "input channels", image->shape.extents[1], deformation->group_count) ||
      !window_slide(builder, &image->shape, &convolution->window, &slide)) {
    return NULL;
  }
  Value *columns = sample_columns(builder, image, &convolution->window, &slide, deformation);
  if (!columns) return NULL;
  Expr *const *extents = columns->shape.extents, *zero = expr_constant(context, 0);
  Shape weights = {3, {kernel->shape.extents[0], kernel->shape.extents[1], extents[3]}};
  columns =
      tensor_reshape(builder, columns, &(Shape){4, {extents[0], image->shape.extents[1], extents[3], extents[4]}});
  kernel = columns ? tensor_reshape(builder, kernel, &weights) : NULL;
  if (!kernel) return NULL;
  Convolution over_taps = *convolution;
  over_taps.window =
      (Window){1, {{.axis = 2, .size = extents[3], .stride = 1, .dilation = 1, .low = zero, .high = zero}}};
  Value *result = tensor_convolve(builder, columns, kernel, bias, &over_taps, image->type);
  slide.shape.extents[1] = kernel->shape.extents[0];
  return result ? tensor_reshape(builder, result, &slide.shape) : NULL;
}
