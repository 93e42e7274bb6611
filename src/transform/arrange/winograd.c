// Winograd's minimal filtering, for convolutions with constant weights.
//
// A convolution becomes three generics: a transform of each tile of the data, one matrix product for each point of a
// tile, and a transform back that keeps the epilogue. The weights' transform is constant, and so is folded. One axis or
// two are filtered, each with a tile size of its own; along the others the products are still convolutions.
//
// A dilated axis is as many interleaved undilated ones, whose tiles alternate.
#include "transform/arrange/rounding.h"
#include "transform/arrange/winograd_plan.h"
#include "transform/common/views.h"
#include "transform/passes.h"

typedef struct {
  Builder *builder;
  Convolution convolution;
  WinogradPlan plan;
  int filtered_count, filtered[MAX_AXES];  // The numbers of the axes.
} Winograd;

// Gives the element of a tile at a place along each axis.
typedef Scalar *TileReader(const Winograd *winograd, const int *place, void *state);

typedef struct {
  FilterTransform *transform;
  bool is_from_taps, is_to_outputs;  // Otherwise from and to the points.
  TileReader *read;
  void *state;
  Expr *const *position;  // In the transformed tile, along each filtered axis.
} TileTransform;

// Transforms the tile along the filtered axes from `number` on. `place` is fixed along those before.
static Scalar *transform_tile(const Winograd *winograd, const TileTransform *tile, int number, int *place) {
  if (number == winograd->filtered_count || number >= MAX_AXES) return tile->read(winograd, place, tile->state);
  Context *context = winograd->builder->context;
  int axis = winograd->filtered[number];
  MinimalFilter filter = winograd->plan.filters[axis];
  Scalar *in[MAX_FILTER_POINTS] = {0}, *out[MAX_FILTER_POINTS] = {0};
  for (place[axis] = 0; place[axis] < (tile->is_from_taps ? filter.taps : filter_points(filter)); place[axis]++)
    in[place[axis]] = transform_tile(winograd, tile, number + 1, place);
  tile->transform(context, filter, in, out);
  return scalar_choose(context, tile->position[number], tile->is_to_outputs ? filter.outputs : filter_points(filter),
                       out);
}

static Scalar *transformed(const Winograd *winograd, TileTransform tile) {
  return transform_tile(winograd, &tile, 0, (int[MAX_AXES]){0});
}

// Splits an index along the plan's depth into a phase for each axis, and the channel that it gives.
static Expr *split_depth(const Winograd *winograd, Expr *step, Expr **phases) {
  Context *context = winograd->builder->context;
  const Convolution *convolution = &winograd->convolution;
  Shape depth = {.rank = convolution->axis_count + 1};
  for (int i = 0; i < convolution->axis_count; i++)
    depth.extents[i] = expr_constant(context, plan_filters_axis(&winograd->plan, i) ? convolution->axes[i].stride : 1);
  depth.extents[convolution->axis_count] = convolution->op->domain.extents[convolution->channel];
  Expr **parts = shape_delinearize(context, &depth, step);
  for (int i = 0; i < convolution->axis_count; i++) phases[i] = parts[i];
  return parts[convolution->axis_count];
}

// The data at the convolution's parallel `indices`. The last is along the depth, and a filtered axis counts strides.
static Scalar *phased_data_at(const Winograd *winograd, Expr *const *indices) {
  Context *context = winograd->builder->context;
  const Convolution *convolution = &winograd->convolution;
  Expr *positions[MAX_AXES], *channel = split_depth(winograd, indices[convolution->product.vector_loop], positions);
  for (int i = 0; i < convolution->axis_count; i++) {
    const Axis *axis = &convolution->axes[i];
    int64_t stride = plan_filters_axis(&winograd->plan, i) ? axis->stride : 1;
    positions[i] = expr_add(context, positions[i], expr_scale(context, indices[axis->output], stride));
  }
  return convolution_data_at(context, convolution, positions, channel);
}

// The result's shape, with the filtered axes counted in tiles.
static Shape tiled_shape(const Winograd *winograd) {
  Context *context = winograd->builder->context;
  Shape shape = winograd->convolution.op->result->shape;
  for (int i = 0; i < winograd->filtered_count; i++) {
    const Axis *axis = &winograd->convolution.axes[winograd->filtered[i]];
    Expr *covered = expr_constant(context, winograd->plan.filters[winograd->filtered[i]].outputs * axis->dilation);
    shape.extents[axis->output] =
        expr_scale(context, expr_ceil_divide(context, shape.extents[axis->output], covered), axis->dilation);
  }
  return shape;
}

// Likewise for the data, which the other axes cover to the end of their last windows.
static Shape tiled_data_shape(const Winograd *winograd) {
  Context *context = winograd->builder->context;
  const Convolution *convolution = &winograd->convolution;
  Shape shape = tiled_shape(winograd);
  shape.extents[shape.rank - 1] = expr_constant(context, winograd->plan.depth);
  for (int i = 0; i < convolution->axis_count; i++) {
    if (!plan_filters_axis(&winograd->plan, i))
      shape.extents[convolution->axes[i].output] = axis_span(context, convolution, &convolution->axes[i]);
  }
  return shape;
}

// Inserts a dimension for the points of each filtered axis, before the last.
static Shape with_points(const Winograd *winograd, Shape shape) {
  Expr *last = shape.extents[--shape.rank];
  for (int i = 0; i < winograd->filtered_count; i++) {
    shape.extents[shape.rank++] =
        expr_constant(winograd->builder->context, filter_points(winograd->plan.filters[winograd->filtered[i]]));
  }
  shape.extents[shape.rank++] = last;
  return shape;
}

// All that the tiles read, padding included.
static Value *stage_data(const Winograd *winograd) {
  Context *context = winograd->builder->context;
  Shape shape = tiled_data_shape(winograd);
  for (int i = 0; i < winograd->filtered_count; i++) {
    const Axis *axis = &winograd->convolution.axes[winograd->filtered[i]];
    MinimalFilter filter = winograd->plan.filters[winograd->filtered[i]];
    Expr **extent = &shape.extents[axis->output];
    Expr *read = expr_offset(context, expr_scale(context, *extent, filter.outputs), (filter.taps - 1) * axis->dilation);
    *extent = expr_select(context, expr_offset(context, *extent, -1), read, expr_constant(context, 0));
  }
  return build_map(winograd->builder, &shape, phased_data_at(winograd, shape_variables(context, &shape)));
}

typedef struct {
  Expr **variables;  // Of the generic that is being built.
  Value *source;
} TileSource;

static Scalar *read_data(const Winograd *winograd, const int *place, void *state) {
  Context *context = winograd->builder->context;
  const TileSource *tile = state;
  int last = winograd->convolution.product.vector_loop;
  Expr *indices[MAX_RANK];
  for (int i = 0; i <= last; i++) indices[i] = tile->variables[i < last ? i : last + winograd->filtered_count];
  for (int i = 0; i < winograd->filtered_count; i++) {
    int number = winograd->filtered[i];
    const Axis *axis = &winograd->convolution.axes[number];
    Expr *own = indices[axis->output], *round = expr_divide(context, own, expr_constant(context, axis->dilation));
    Expr *skipped = expr_scale(context, round, (winograd->plan.filters[number].outputs - 1) * axis->dilation);
    indices[axis->output] = expr_offset(context, expr_add(context, own, skipped), place[number] * axis->dilation);
  }
  return tile->source ? scalar_read(context, tile->source, indices) : phased_data_at(winograd, indices);
}

// Gives its element at `indices`.
static Scalar *build_data_transform(const Winograd *winograd, Expr *const *indices) {
  Shape shape = with_points(winograd, tiled_data_shape(winograd));
  TileSource tile = {shape_variables(winograd->builder->context, &shape),
                     winograd->plan.is_staged ? stage_data(winograd) : NULL};
  TileTransform transform = {.transform = filter_transform_input,
                             .read = read_data,
                             .state = &tile,
                             .position = tile.variables + winograd->convolution.product.vector_loop};
  int last = winograd->plan.plane_loop < 0 ? shape.rank - 1 : winograd->plan.plane_loop;
  return build_with_last(winograd->builder, &shape, last, transformed(winograd, transform), indices);
}

// The variables of the products, for the loops of the convolution.
typedef struct {
  Expr *column, *channel;
  Expr *phases[MAX_AXES];  // For an axis that is not filtered, its tap.
} WeightSource;

static Scalar *read_weight(const Winograd *winograd, const int *place, void *state) {
  Context *context = winograd->builder->context;
  const Convolution *convolution = &winograd->convolution;
  const WeightSource *source = state;
  Rewriter rewriter = {.context = context};
  rewriter.variables[convolution->product.vector_loop] = source->column;
  rewriter.variables[convolution->channel] = source->channel;
  Expr *exists = NULL;  // The last phases may have a tap fewer.
  for (int i = 0; i < convolution->axis_count; i++) {
    const Axis *axis = &convolution->axes[i];
    Expr *tap = rewriter.variables[axis->tap] = expr_offset(context, source->phases[i], place[i] * axis->stride);
    exists =
        expr_condition_both(context, exists, expr_condition_less(context, tap, expr_constant(context, axis->taps)));
  }
  return scalar_guard(context, exists, rewrite_scalar(&rewriter, convolution->product.columns),
                      scalar_bits(context, TYPE_F32, 0));
}

static Value *build_products(const Winograd *winograd) {
  Context *context = winograd->builder->context;
  const Convolution *convolution = &winograd->convolution;
  Shape shape = with_points(winograd, tiled_shape(winograd)), steps = {0};
  Expr **indices = shape_variables(context, &shape), *depth = expr_constant(context, winograd->plan.depth);
  WeightSource source = {.column = indices[shape.rank - 1]};
  indices[shape.rank - 1] =
      expr_variable(context, shape.rank + convolution->axis_count - winograd->filtered_count, depth);
  source.channel = split_depth(winograd, indices[shape.rank - 1], source.phases);
  for (int i = 0; i < convolution->axis_count; i++) {
    const Axis *axis = &convolution->axes[i];
    if (plan_filters_axis(&winograd->plan, i)) continue;
    steps.extents[steps.rank] = expr_constant(context, axis->taps);
    source.phases[i] = expr_variable(context, shape.rank + steps.rank, steps.extents[steps.rank]);
    steps.rank++;
    indices[axis->output] = expr_add(context, expr_scale(context, indices[axis->output], axis->stride),
                                     expr_scale(context, source.phases[i], axis->dilation));
  }
  steps.extents[steps.rank++] = depth;
  Scalar *weights = transformed(winograd, (TileTransform){.transform = filter_transform_weights,
                                                          .is_from_taps = true,
                                                          .read = read_weight,
                                                          .state = &source,
                                                          .position = indices + convolution->product.vector_loop});
  Scalar *sum = scalar_accumulator(context, TYPE_F32, 0);
  Scalar *factors[] = {build_data_transform(winograd, indices), weights};
  for (int i = 0; i < 2 && winograd->plan.is_rounded; i++) factors[i] = round_factor(context, factors[i]);
  Accumulator accumulator = {scalar_bits(context, TYPE_F32, 0), scalar_fma(context, factors[0], factors[1], sum)};
  return build_reduction(winograd->builder, &shape, steps.rank, steps.extents, 1, &accumulator, sum);
}

static Scalar *read_product(const Winograd *winograd, const int *place, void *state) {
  Context *context = winograd->builder->context;
  const TileSource *tile = state;
  Expr **points = tile->variables + winograd->convolution.product.vector_loop;
  for (int i = 0; i < winograd->filtered_count; i++) points[i] = expr_constant(context, place[winograd->filtered[i]]);
  return scalar_read(context, tile->source, tile->variables);
}

static Scalar *transform_back(const Winograd *winograd, Value *products) {
  Context *context = winograd->builder->context;
  const Shape *shape = &winograd->convolution.op->result->shape;
  Expr *indices[MAX_RANK], *position[MAX_AXES] = {0}, **variables = shape_variables(context, shape);
  for (int i = 0; i < shape->rank; i++) indices[i < shape->rank - 1 ? i : i + winograd->filtered_count] = variables[i];
  for (int i = 0; i < winograd->filtered_count; i++) {
    const Axis *axis = &winograd->convolution.axes[winograd->filtered[i]];
    Expr *dilation = expr_constant(context, axis->dilation),
         *outputs = expr_constant(context, winograd->plan.filters[winograd->filtered[i]].outputs),
         *undilated = expr_divide(context, variables[axis->output], dilation);
    indices[axis->output] =
        expr_add(context, expr_multiply(context, expr_divide(context, undilated, outputs), dilation),
                 expr_modulo(context, variables[axis->output], dilation));
    position[i] = expr_modulo(context, undilated, outputs);
  }
  return transformed(winograd, (TileTransform){.transform = filter_transform_output,
                                               .is_to_outputs = true,
                                               .read = read_product,
                                               .state = &(TileSource){indices, products},
                                               .position = position});
}

static void rewrite_convolution(Builder *builder, Op *op, const void *state) {
  Context *context = builder->context;
  const Machine *machine = state;
  Winograd winograd = {.builder = builder};
  if (!match_convolution(context, op, &winograd.convolution) ||
      !plan_winograd(context, machine, &winograd.convolution, &winograd.plan))
    return;
  if (machine->precision == PRECISION_BF16) {
    OuterProduct *product = &winograd.convolution.product;
    product->rows = unround_factor(context, product->rows);
    product->columns = unround_factor(context, product->columns);
  }
  for (int i = 0; i < winograd.convolution.axis_count; i++) {
    if (plan_filters_axis(&winograd.plan, i)) winograd.filtered[winograd.filtered_count++] = i;
  }
  Scalar *sum = transform_back(&winograd, build_products(&winograd));
  generic_become_epilogue(context, op, sum);
}

static void winograd(Context *context, Function *function, const Machine *machine) {
  visit_generics(context, function, rewrite_convolution, machine);
}

const Pass winograd_pass = {"winograd", LEVEL_GRAPH, winograd};
