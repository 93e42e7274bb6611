// Where the size of a box decides how many elements a bin reads, a loop takes one region at a time and binds those
// counts, so that a small box never pays for a large one.
#include "ops/regions.h"

#include <inttypes.h>

#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/check.h"
#include "ops/formula.h"
#include "ops/interpolation.h"
#include "ops/view.h"
#include "ops/window.h"

enum { MAX_SAMPLES = 1 << 12 };  // Along one side of a bin.

// Some regions, seen from one element of their result. Side 0 is the height, and side 1 the width.
typedef struct {
  Math m;
  Builder *builder;
  SymbolicEvaluator *evaluator;
  Value *image;
  const Regions *regions;
  const RegionSampling *sampling;  // NULL where whole elements are pooled.
  Reduction bin;                   // Its loops run over the rows and columns of samples.
  Expr *region;
} Pooling;

static Scalar *box_edge(const Pooling *pooling, int side, bool is_end) {
  Math m = pooling->m;
  Expr *at[] = {pooling->region, expr_constant(m.context, 2 * is_end + 1 - side)};
  return times(m, converted(m, scalar_read(m.context, pooling->regions->boxes, at)), pooling->regions->scale);
}

static Scalar *bin_number(const Pooling *pooling, int side) {
  return size_of(pooling->m, expr_variable(pooling->m.context, 2 + side, pooling->bin.shape.extents[2 + side]));
}

// Makes `count`, a whole float, the extent of a side's loop, and gives the loop's variable.
static Scalar *bind_loop(Pooling *pooling, int side, Scalar *count) {
  Math m = pooling->m;
  Expr *extent = size_from_scalar(pooling->builder, pooling->evaluator,
                                  scalar_convert(m.context, TYPE_I64, at_least(m, count, 0)), SIZE_NATURAL, "samples");
  pooling->bin.reduced.extents[side] = extent;
  return extent ? size_of(m, expr_variable(m.context, pooling->bin.shape.rank + side, extent)) : NULL;
}

// The position of each sample along a side. Those more than an element outside the image count as 0.
static Scalar *sample_position(Pooling *pooling, int side) {
  Math m = pooling->m;
  const RegionSampling *sampling = pooling->sampling;
  double shift = sampling->is_half_pixel ? -0.5 : 0;
  Scalar *start = plus(m, box_edge(pooling, side, false), shift);
  Scalar *length = subtract(m, plus(m, box_edge(pooling, side, true), shift), start);
  if (!sampling->is_half_pixel) length = at_least(m, length, 1);
  Scalar *size = divide(m, length, number(m, (double)pooling->regions->bins[side]));
  Scalar *count = sampling->sample_count ? number(m, (double)sampling->sample_count) : unary(m, SCALAR_CEIL, size);
  check_elements(pooling->builder, &(Shape){0}, is_below(m, count, MAX_SAMPLES + 1),
                 "expected at most %d samples along a side of a bin, found more", MAX_SAMPLES);
  Scalar *sample = bind_loop(pooling, side, count);
  if (!sample) return NULL;
  return add(m, add(m, start, multiply(m, bin_number(pooling, side), size)),
             divide(m, multiply(m, plus(m, sample, 0.5), size), count));
}

static Taps sample_taps(const Pooling *pooling, int side, Scalar *position) {
  Math m = pooling->m;
  const Reduction *bin = &pooling->bin;
  Shape loops = bin->shape;
  for (int i = 0; i < 2; i++) loops.extents[loops.rank++] = bin->reduced.extents[i];
  Scalar *size = size_of(m, pooling->image->shape.extents[2 + side]);
  Scalar *is_outside = either(m, is_below(m, position, -1), is_less(m, size, position));
  position = except(m, is_outside, -2, formula_clamp(m.context, position, number(m, 0), plus(m, size, -1)));
  return interpolation_taps(pooling->builder, &loops, pooling->image, 2 + side, (Filter){FILTER_LINEAR, BORDER_ZERO, 0},
                            position);
}

static Scalar *greatest_corner(Pooling *pooling, const Taps *taps) {
  Math m = pooling->m;
  Scalar *greatest = NULL;
  for (int corner = 0; corner < 4; corner++) {
    pooling->bin.indices[2] = taps[0].indices[corner / 2];
    pooling->bin.indices[3] = taps[1].indices[corner % 2];
    Scalar *term = interpolation_term(m.context, multiply(m, taps[0].weights[corner / 2], taps[1].weights[corner % 2]),
                                      scalar_read(m.context, pooling->image, pooling->bin.indices));
    greatest = greatest ? binary(m, SCALAR_MAX, greatest, term) : term;
  }
  return greatest;
}

static Value *align(Pooling *pooling) {
  Math m = pooling->m;
  Reduction *bin = &pooling->bin;
  Scalar *rows = sample_position(pooling, 0), *columns = rows ? sample_position(pooling, 1) : NULL;
  if (!columns) return NULL;
  Taps taps[2];
  for (int side = 0; side < 2; side++) taps[side] = sample_taps(pooling, side, side ? columns : rows);
  bool takes_maximum = pooling->sampling->takes_maximum;
  Scalar *element =
      takes_maximum ? greatest_corner(pooling, taps) : interpolate(m.context, pooling->image, bin->indices, 2, taps);
  Scalar *result = takes_maximum ? scalar_accumulator(m.context, m.type, 0) : reduction_mean(m.context, bin, m.type);
  result = except(m, equals(m, size_of(m, shape_element_count(m.context, &bin->reduced)), 0), 0, result);
  return reduction_build(pooling->builder, bin, takes_maximum ? SCALAR_MAX : SCALAR_ADD, element, result);
}

static Value *pool(Pooling *pooling) {
  Context *context = pooling->m.context;
  Math m = pooling->m;
  Scalar *is_inside = scalar_bits(context, TYPE_BOOL, 1), *has_elements = is_inside;
  for (int side = 0; side < 2; side++) {
    Expr *extent = pooling->image->shape.extents[2 + side];
    Scalar *start = formula_round_away(context, box_edge(pooling, side, false)), *zero = number(m, 0),
           *limit = size_of(m, extent);
    Scalar *length = plus(m, subtract(m, formula_round_away(context, box_edge(pooling, side, true)), start), 1);
    Scalar *size = divide(m, at_least(m, length, 1), number(m, (double)pooling->regions->bins[side]));
    Scalar *bin = bin_number(pooling, side);
    Scalar *first = formula_clamp(context, add(m, start, unary(m, SCALAR_FLOOR, multiply(m, bin, size))), zero, limit);
    Scalar *end =
        formula_clamp(context, add(m, start, unary(m, SCALAR_CEIL, multiply(m, plus(m, bin, 1), size))), zero, limit);
    // Rounding outward adds up to an element at each end.
    Scalar *offset = bind_loop(pooling, side, binary(m, SCALAR_MIN, plus(m, unary(m, SCALAR_CEIL, size), 2), limit));
    if (!offset) return NULL;
    Scalar *index = add(m, first, offset);
    pooling->bin.indices[2 + side] = expr_data(context, scalar_convert(context, TYPE_I64, index), extent);
    is_inside = both(m, is_inside, is_less(m, index, end));
    has_elements = both(m, has_elements, is_less(m, first, end));
  }
  Scalar *element = choose(m, is_inside, reduction_read(context, &pooling->bin, pooling->image), number(m, -INFINITY));
  return reduction_build(pooling->builder, &pooling->bin, SCALAR_MAX, element,
                         choose(m, has_elements, scalar_accumulator(context, m.type, 0), number(m, 0)));
}

static Value *pool_some(Pooling pooling, Expr *first, Expr *count) {
  Context *context = pooling.m.context;
  pooling.bin.shape.extents[0] = count;
  pooling.bin.reduced.rank = 2;
  Expr **at = shape_variables(context, &pooling.bin.shape);
  pooling.region = expr_add(context, first, at[0]);
  Scalar *image = scalar_convert(context, TYPE_I64, scalar_read(context, pooling.regions->images, &pooling.region));
  pooling.bin.indices[0] = expr_data(context, image, pooling.image->shape.extents[0]);
  pooling.bin.indices[1] = at[1];
  return pooling.sampling ? align(&pooling) : pool(&pooling);
}

static Value *pool_each(Pooling pooling) {
  Builder *builder = pooling.builder;
  Op *loop = build_loop(builder, pooling.bin.shape.extents[0], 0, NULL);
  Builder body = builder_within(builder, loop);
  pooling.builder = &body;
  Value *bins = pool_some(pooling, loop->counter, expr_constant(builder->context, 1));
  if (!bins) return NULL;
  bins = tensor_select(&body, bins, 0, expr_constant(builder->context, 0));
  build_loop_finish(builder, loop, 1, &bins);
  return loop->results.items[0];
}

static Value *pool_all(Builder *builder, SymbolicEvaluator *evaluator, Value *image, const Regions *regions,
                       const RegionSampling *sampling) {
  Context *context = builder->context;
  Expr *count = regions->images->shape.extents[0], *zero = expr_constant(context, 0);
  Shape shape = {4,
                 {count, image->shape.extents[1], expr_constant(context, regions->bins[0]),
                  expr_constant(context, regions->bins[1])}};
  if (!window_check_step(builder, "number of bins", regions->bins[0]) ||
      !window_check_step(builder, "number of bins", regions->bins[1]) ||
      !check_extents(builder, "the boxes", &regions->boxes->shape, &(Shape){2, {count, expr_constant(context, 4)}}) ||
      !check_interpolable(builder, image, &shape)) {
    return NULL;
  }
  check_between(builder, "batch indices", regions->images, zero, expr_offset(context, image->shape.extents[0], -1));
  Pooling pooling = {
      {context, type_computed_in(image->type)}, builder, evaluator, image, regions, sampling, {.shape = shape}, NULL};
  Value *bins = sampling && sampling->sample_count ? pool_some(pooling, zero, count) : pool_each(pooling);
  return bins ? tensor_convert(builder, bins, image->type) : NULL;
}

Value *tensor_align_regions(Builder *builder, SymbolicEvaluator *evaluator, Value *image, const Regions *regions,
                            RegionSampling sampling) {
  if (sampling.sample_count < 0 || sampling.sample_count > MAX_SAMPLES) {
    return REJECT(builder, "expected from 0 to %d samples along a side of a bin, found %" PRId64, MAX_SAMPLES,
                  sampling.sample_count);
  }
  return pool_all(builder, evaluator, image, regions, &sampling);
}

Value *tensor_pool_regions(Builder *builder, SymbolicEvaluator *evaluator, Value *image, const Regions *regions) {
  return pool_all(builder, evaluator, image, regions, NULL);
}
