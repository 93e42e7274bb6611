#include "ops/contraction.h"

#include "ops/broadcast.h"
#include "ops/check.h"
#include "ops/view.h"
#include "support/integers.h"

static ElementType accumulator_type(ElementType result_type) {
  return result_type == TYPE_BOOL || result_type == TYPE_I48 ? TYPE_I64 : type_computed_in(result_type);
}

static Scalar *less_zero_point(Context *context, Scalar *element, Scalar *zero_point, ElementType result_type) {
  if (!zero_point) return element;
  ElementType type = accumulator_type(result_type);
  return scalar_binary(context, SCALAR_SUBTRACT, scalar_convert(context, type, element),
                       scalar_convert(context, type, zero_point));
}

// `bias` is optional.
static Value *build_contraction(Builder *builder, const Shape *shape, const Shape *reduced, Scalar *left, Scalar *right,
                                Scalar *bias, ElementType result_type) {
  Context *context = builder->context;
  ElementType type = accumulator_type(result_type);
  Scalar *sum = scalar_accumulator(context, type, 0);
  Accumulator accumulator = {scalar_bits(context, type, 0), scalar_fma(context, scalar_convert(context, type, left),
                                                                       scalar_convert(context, type, right), sum)};
  if (bias) sum = scalar_binary(context, SCALAR_ADD, sum, scalar_convert(context, type, bias));
  return build_reduction(builder, shape, reduced->rank, reduced->extents, 1, &accumulator,
                         scalar_convert(context, result_type, sum));
}

// One side of a dot, and the loop that each of its dimensions follows.
typedef struct {
  Value *value;
  int batch[MAX_RANK], contracting[MAX_RANK];
  Expr *indices[MAX_RANK];
} Factor;

static Shape batch_shape_of(Context *context, const Factor *factor, int count) {
  Shape shape = {.rank = count};
  for (int i = 0; i < count; i++) {
    int axis = factor->batch[i];
    shape.extents[i] = axis == ABSENT_AXIS ? expr_constant(context, 1) : factor->value->shape.extents[axis];
  }
  return shape;
}

static int free_count(const Factor *factor, const DotDimensions *dimensions) {
  int count = factor->value->shape.rank - dimensions->contracting_count;
  for (int i = 0; i < dimensions->batch_count; i++) count -= factor->batch[i] != ABSENT_AXIS;
  return count;
}

// Appends the factor's free dimensions to `shape`, which will reach `rank`, and reads it.
static Scalar *read_factor(Context *context, Factor *factor, int batch_count, const Shape *reduced, int rank,
                           Shape *shape) {
  Expr *const *extents = factor->value->shape.extents;
  for (int i = 0; i < batch_count; i++) {
    int axis = factor->batch[i];
    if (axis == ABSENT_AXIS) continue;
    Expr *variable = expr_variable(context, i, shape->extents[i]);
    factor->indices[axis] = broadcast_index(context, variable, extents[axis], shape->extents[i]);
  }
  for (int i = 0; i < reduced->rank; i++) {
    factor->indices[factor->contracting[i]] = expr_variable(context, rank + i, reduced->extents[i]);
  }
  for (int axis = 0; axis < factor->value->shape.rank; axis++) {
    if (factor->indices[axis]) continue;
    factor->indices[axis] = expr_variable(context, shape->rank, extents[axis]);
    shape->extents[shape->rank++] = extents[axis];
  }
  return scalar_read(context, factor->value, factor->indices);
}

Value *tensor_dot(Builder *builder, Value *left, Value *right, const DotDimensions *dimensions,
                  ElementType result_type) {
  Context *context = builder->context;
  int batch_count = dimensions->batch_count;
  Factor first = {.value = left}, second = {.value = right};
  for (int i = 0; i < batch_count; i++) {
    first.batch[i] = dimensions->batch[i].left;
    second.batch[i] = dimensions->batch[i].right;
  }
  Shape reduced = {.rank = dimensions->contracting_count};
  for (int i = 0; i < reduced.rank; i++) {
    first.contracting[i] = dimensions->contracting[i].left;
    second.contracting[i] = dimensions->contracting[i].right;
    Expr *columns = left->shape.extents[first.contracting[i]], *rows = right->shape.extents[second.contracting[i]];
    if (!require_that(builder, expr_condition_equal(context, columns, rows),
                      "expected dimension %d of %s and dimension %d of %s to have one size", first.contracting[i],
                      describe_shape(context, &left->shape), second.contracting[i],
                      describe_shape(context, &right->shape))) {
      return NULL;
    }
    reduced.extents[i] = extent_simpler(columns, rows);
  }
  int rank = batch_count + free_count(&first, dimensions) + free_count(&second, dimensions);
  Shape shape = batch_shape_of(context, &first, batch_count), other = batch_shape_of(context, &second, batch_count);
  if (!check_rank(builder, rank) || !broadcast_include(builder, &shape, &other)) return NULL;
  Scalar *left_element = read_factor(context, &first, batch_count, &reduced, rank, &shape);
  Scalar *right_element = read_factor(context, &second, batch_count, &reduced, rank, &shape);
  if (!check_shape(builder, &shape)) return NULL;
  left_element = less_zero_point(context, left_element, dimensions->zero_points.left, result_type);
  right_element = less_zero_point(context, right_element, dimensions->zero_points.right, result_type);
  return build_contraction(builder, &shape, &reduced, left_element, right_element, NULL, result_type);
}

Value *tensor_dot_along(Builder *builder, Value *left, int left_axis, Value *right, int right_axis,
                        ElementType result_type) {
  DotDimensions dimensions = {.contracting_count = 1, .contracting = {{left_axis, right_axis}}};
  return tensor_dot(builder, left, right, &dimensions, result_type);
}

Value *tensor_matmul(Builder *builder, Value *left, Value *right, ElementType result_type) {
  int left_rank = left->shape.rank, right_rank = right->shape.rank;
  if (!left_rank || !right_rank) return REJECT(builder, "expected vectors or matrices to multiply, found a scalar");
  DotDimensions dimensions = {.batch_count = (int)max_of(max_of(left_rank, right_rank) - 2, 0),
                              .contracting_count = 1,
                              .contracting = {{left_rank - 1, (int)max_of(right_rank - 2, 0)}}};
  for (int i = 0; i < dimensions.batch_count; i++) {
    int from_end = dimensions.batch_count + 2 - i;
    dimensions.batch[i] =
        (AxisPair){(int)max_of(left_rank - from_end, ABSENT_AXIS), (int)max_of(right_rank - from_end, ABSENT_AXIS)};
  }
  return tensor_dot(builder, left, right, &dimensions, result_type);
}

// The product that a short contraction adds at each point, or NULL.
static Scalar *short_term(Context *context, const Value *sum) {
  const Domain *domain = &sum->op->domain;
  Expr *length =
      expr_product(context, domain->count - domain->parallel_count, domain->extents + domain->parallel_count);
  if (sum->op->accumulators.count != 1 || length->bounds.max > MAX_SHORT_SUM) return NULL;
  Scalar *const *factors = sum->op->accumulators.items[0].update->operands;
  return scalar_binary(context, SCALAR_MULTIPLY, factors[0], factors[1]);
}

Value *tensor_merge_contractions(Builder *builder, ScalarOpcode opcode, Value *first, Value *second) {
  Context *context = builder->context;
  const Shape *shape = &first->shape;
  Scalar *left = short_term(context, first), *right = short_term(context, second);
  if (!left || !right) {
    return build_map(
        builder, shape,
        scalar_binary(context, opcode, broadcast_read(context, first, shape), broadcast_read(context, second, shape)));
  }
  const Domain *domain = &first->op->domain;
  Scalar *sum = scalar_accumulator(context, left->type, 0);
  Accumulator accumulator = {scalar_bits(context, left->type, 0),
                             scalar_binary(context, SCALAR_ADD, sum, scalar_binary(context, opcode, left, right))};
  return build_reduction(builder, shape, domain->count - shape->rank, domain->extents + shape->rank, 1, &accumulator,
                         scalar_convert(context, first->type, sum));
}

static bool check_channels(Builder *builder, const Value *input, const Value *kernel, const Value *bias,
                           const Convolution *convolution) {
  Context *context = builder->context;
  int64_t group_count = convolution->group_count;

  Expr *groups = expr_constant(context, group_count), *outputs = kernel->shape.extents[convolution->kernel_output_axis];
  Shape inputs = {2, {groups, kernel->shape.extents[convolution->kernel_input_axis]}};
  return check_divides(builder, "output channels", outputs, group_count) && check_shape(builder, &inputs) &&
         check_extent(builder, "the number of input channels", input->shape.extents[convolution->channel_axis],
                      shape_element_count(context, &inputs)) &&

         (!bias || check_extents(builder, "the bias", &bias->shape, &(Shape){1, {outputs}}));
}

static bool convolved_shape(Builder *builder, const Value *input, const Value *kernel, const Convolution *convolution,
                            Shape *shape) {
  *shape = input->shape;
  shape->extents[convolution->channel_axis] = kernel->shape.extents[convolution->kernel_output_axis];
  for (int i = 0; i < convolution->window.rank; i++) {
    const WindowDimension *dimension = &convolution->window.dimensions[i];
    shape->extents[dimension->axis] = window_count(builder, dimension, input->shape.extents[dimension->axis]);
    if (!shape->extents[dimension->axis]) return false;
  }
  return check_shape(builder, shape);
}

Value *tensor_convolve(Builder *builder, Value *input, Value *kernel, Value *bias, const Convolution *convolution,
                       ElementType result_type) {
  Context *context = builder->context;
  const Window *window = &convolution->window;
  int channel_axis = convolution->channel_axis;
  Shape shape;
  if (!check_channels(builder, input, kernel, bias, convolution) ||
      !convolved_shape(builder, input, kernel, convolution, &shape)) {
    return NULL;
  }
  // Groups of several output channels get a loop of their own, which keeps every index affine.
  Expr *groups = expr_constant(context, convolution->group_count);
  Expr *group_size = expr_divide(context, shape.extents[channel_axis], groups);
  bool is_split = !expr_is(groups, 1) && !expr_is(group_size, 1);
  if (!check_rank(builder, shape.rank + is_split)) return NULL;
  Shape loops = {0};
  Expr *at[MAX_RANK], *group = expr_constant(context, 0);
  for (int axis = 0; axis < shape.rank; axis++) {
    bool is_channel = axis == channel_axis;
    if (is_channel && !expr_is(groups, 1)) group = expr_variable(context, loops.rank, groups);
    if (is_channel && is_split) loops.extents[loops.rank++] = groups;
    Expr *extent = is_channel && is_split ? group_size : shape.extents[axis];
    at[axis] = expr_variable(context, loops.rank, extent);
    loops.extents[loops.rank++] = extent;
  }

  Expr *output = at[channel_axis], *kernel_at[MAX_RANK];
  if (is_split) output = expr_add(context, expr_multiply(context, group, group_size), output);
  Shape reduced = {1 + window->rank, {kernel->shape.extents[convolution->kernel_input_axis]}};
  Expr *channel = expr_variable(context, loops.rank, reduced.extents[0]);
  kernel_at[convolution->kernel_output_axis] = output;
  kernel_at[convolution->kernel_input_axis] = channel;
  at[channel_axis] = expr_add(context, expr_multiply(context, group, reduced.extents[0]), channel);
  for (int i = 0; i < window->rank; i++) {
    const WindowDimension *dimension = &window->dimensions[i];
    Expr *offset = expr_variable(context, loops.rank + 1 + i, dimension->size);
    reduced.extents[1 + i] = dimension->size;
    kernel_at[convolution->kernel_window_axes[i]] = offset;
    at[dimension->axis] = window_index(context, dimension, at[dimension->axis], offset);
  }
  ZeroPoints points = convolution->zero_points;
  Scalar *element = less_zero_point(context, scalar_read(context, input, at), points.left, result_type);
  Scalar *weight = less_zero_point(context, scalar_read(context, kernel, kernel_at), points.right, result_type);
  element = window_guard(context, window, &input->shape, at, element, scalar_bits(context, element->type, 0));
  Value *result = build_contraction(builder, &loops, &reduced, element, weight,
                                    bias ? scalar_read(context, bias, &output) : NULL, result_type);
  return tensor_reshape(builder, result, &shape);
}

Value *tensor_grouped_matmul(Builder *builder, Value *left, Value *right, int right_axis, Value *groups, Value *bias) {
  Context *context = builder->context;
  Expr *group_count = right->shape.extents[0], *columns = right->shape.extents[3 - right_axis];
  Shape shape = {3, {left->shape.extents[0], groups->shape.extents[1], columns}};
  Shape reduced = {1, {right->shape.extents[right_axis]}};
  Expr *has_no_choice = expr_scale(context, shape_element_count(context, &groups->shape), -1);
  if (!check_extent(builder, "the number of the input's columns", left->shape.extents[1], reduced.extents[0]) ||
      !check_extent(builder, "the number of rows of group indices", groups->shape.extents[0], shape.extents[0]) ||
      (bias && !check_extents(builder, "the bias", &bias->shape, &(Shape){2, {group_count, columns}})) ||
      !require_that(builder, expr_max(context, expr_offset(context, group_count, -1), has_no_choice),
                    "expected groups to choose from, found none") ||
      !check_shape(builder, &shape)) {
    return NULL;
  }
  check_between(builder, "group indices", groups, expr_constant(context, 0), expr_offset(context, group_count, -1));
  Expr **at = shape_variables(context, &shape), *step = expr_variable(context, shape.rank, reduced.extents[0]);
  Expr *group = expr_data(context, scalar_convert(context, TYPE_I64, scalar_read(context, groups, at)), group_count);
  Expr *weight_at[] = {group, right_axis == 1 ? step : at[2], right_axis == 1 ? at[2] : step};
  return build_contraction(builder, &shape, &reduced, scalar_read(context, left, (Expr *[]){at[0], step}),
                           scalar_read(context, right, weight_at),
                           bias ? scalar_read(context, bias, (Expr *[]){group, at[2]}) : NULL, left->type);
}
