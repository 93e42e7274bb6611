// A put is one update. Its loops are parallel where two of their points cannot meet in one element.
#include "ops/put.h"

#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/check.h"
#include "ops/formula.h"
#include "ops/gather.h"
#include "ops/view.h"

// The loops over the updates, and the element of the data that each goes to.
typedef struct {
  Shape parallel, sequential;
  Expr *sources[MAX_RANK], *targets[MAX_RANK];
} Route;

static Route route_over(Context *context, const Shape *updates, AxisSet sequential) {
  Reduction loops = reduction_over(context, updates, sequential, false);
  Route route = {.parallel = loops.shape, .sequential = loops.reduced};
  for (int i = 0; i < updates->rank; i++) route.sources[i] = loops.indices[i];
  return route;
}

static bool route_along_axis(Builder *builder, const Shape *data, const Shape *updates, Places places, Route *route) {
  if (!check_extents(builder, "the updates", updates, &places.indices->shape) ||
      !gather_check_along_axis(builder, data, places.indices, places.axis)) {
    return false;
  }
  *route = route_over(builder->context, &places.indices->shape, axis_bit(places.axis));
  for (int i = 0; i < data->rank; i++) route->targets[i] = route->sources[i];
  route->targets[places.axis] =
      gather_data_index(builder->context, places.indices, route->sources, data->extents[places.axis]);
  return true;
}

static bool route_by_tuples(Builder *builder, const Shape *data, const Shape *updates, Value *indices, Route *route) {
  Shape expected;
  if (!gather_tuples_shape(builder, data, indices, 0, &expected) ||
      !check_extents(builder, "the updates", updates, &expected)) {
    return false;
  }
  *route = route_over(builder->context, &expected, axes_between(0, indices->shape.rank - 1));
  gather_tuples_indices(builder->context, data, indices, 0, route->sources, route->targets);
  return true;
}

static ScalarOpcode combiner_of(PutKind kind, ElementType type) {
  if (type == TYPE_BOOL) return kind == PUT_SUM || kind == PUT_MAX ? SCALAR_OR : SCALAR_AND;
  return kind == PUT_SUM       ? SCALAR_ADD
         : kind == PUT_PRODUCT ? SCALAR_MULTIPLY
         : kind == PUT_MAX     ? SCALAR_MAX
                               : SCALAR_MIN;
}

// `update` is over the route's variables.
static Value *put(Builder *builder, Value *data, const Route *route, Scalar *update, PutKind kind) {
  Context *context = builder->context;
  Op *op = build_update(builder, &route->parallel, &route->sequential, 1, &data);
  Value *result = op->results.items[0];
  if (kind != PUT_OVERWRITE)
    update =
        scalar_binary(context, combiner_of(kind, data->type), scalar_read(context, result, route->targets), update);
  update_add_store(context, op, 0, route->targets, update, NULL);
  return result;
}

typedef enum { PART_COUNT, PART_FLOAT, PART_LOW_WORD, PART_HIGH_WORD } Part;

static Scalar *part_of(Context *context, Scalar *x, Part part) {
  Math m = {context, x->type == TYPE_U64 ? TYPE_U64 : TYPE_I64};
  if (part == PART_COUNT) return scalar_integer(context, TYPE_I64, 1);
  if (part == PART_FLOAT) return scalar_convert(context, TYPE_F64, x);
  return scalar_convert(context, TYPE_I64,
                        part == PART_LOW_WORD ? both(m, converted(m, x), number(m, UINT32_MAX))
                                              : binary(m, SCALAR_SHIFT_RIGHT, converted(m, x), number(m, 32)));
}

static Scalar *sum_of_parts(Builder *builder, Value *data, const Route *route, Scalar *update, Part part) {
  Context *context = builder->context;
  const Shape *shape = &data->shape;
  Value *parts = build_map(builder, shape, part_of(context, broadcast_read(context, data, shape), part));
  return broadcast_read(context, put(builder, parts, route, part_of(context, update, part), PUT_SUM), shape);
}

// Integers are summed as two words and divided by long division, so that nothing overflows.
static Value *put_mean(Builder *builder, Value *data, const Route *route, Scalar *update) {
  Context *context = builder->context;
  Math m = {context, type_is_float(data->type) ? TYPE_F64 : TYPE_I64};
  Scalar *count = converted(m, sum_of_parts(builder, data, route, update, PART_COUNT)), *mean;
  if (type_is_float(data->type)) {
    mean = divide(m, sum_of_parts(builder, data, route, update, PART_FLOAT), count);
  } else {
    Scalar *high = sum_of_parts(builder, data, route, update, PART_HIGH_WORD);
    Scalar *low = sum_of_parts(builder, data, route, update, PART_LOW_WORD);
    Scalar *carried = formula_floor_modulo(context, high, count), *word = number(m, 0x1p32);
    mean = multiply_add(m, divide(m, subtract(m, high, carried), count), word,
                        divide(m, multiply_add(m, carried, word, low), count));
  }
  return build_map(builder, &data->shape, scalar_convert(context, data->type, mean));
}

Value *tensor_put(Builder *builder, Value *data, Value *updates, Places places, PutKind kind) {
  Route route;
  if (kind == PUT_MEAN && data->type == TYPE_BOOL) return REJECT(builder, "expected numbers to average, found bool");
  if (places.axis == BY_TUPLES ? !route_by_tuples(builder, &data->shape, &updates->shape, places.indices, &route)
                               : !route_along_axis(builder, &data->shape, &updates->shape, places, &route)) {
    return NULL;
  }
  Scalar *update = scalar_read(builder->context, updates, route.sources);
  return kind == PUT_MEAN ? put_mean(builder, data, &route, update) : put(builder, data, &route, update, kind);
}

// The sums go into a padded image, so that none needs a condition.
// `columns` is [batch, channels, elements of a window..., windows...].
static Value *scatter_columns(Builder *builder, Value *columns, const Window *window, const Shape *padded) {
  Context *context = builder->context;
  Route route = route_over(context, &columns->shape, axes_between(2, columns->shape.rank));
  Span unpadded[MAX_RANK] = {0};
  for (int i = 0; i < 2; i++) route.targets[i] = route.sources[i];
  for (int i = 0; i < window->rank; i++) {
    const WindowDimension *dimension = &window->dimensions[i];
    Expr *index = window_index(context, dimension, route.sources[2 + window->rank + i], route.sources[2 + i]);
    Expr *padding = expr_add(context, dimension->low, dimension->high);
    route.targets[2 + i] = expr_add(context, index, dimension->low);
    unpadded[2 + i] = (Span){dimension->low, expr_subtract(context, padded->extents[2 + i], padding), 1};
  }
  Math m = {context, type_computed_in(columns->type)};
  Value *sums = put(builder, build_map(builder, padded, number(m, 0)), &route,
                    converted(m, scalar_read(context, columns, route.sources)), PUT_SUM);
  return tensor_slice(builder, sums, unpadded);
}

// Without strides, each result can sum the windows that cover it, and neighbouring results read neighbours.
static Value *gather_columns(Builder *builder, Value *columns, const Window *window, const Shape *shape) {
  Context *context = builder->context;
  Reduction covering = {.shape = *shape, .reduced.rank = window->rank};
  Expr **results = shape_variables(context, shape), **windows = covering.indices + 2 + window->rank;
  for (int i = 0; i < 2; i++) covering.indices[i] = results[i];
  for (int i = 0; i < window->rank; i++) {
    const WindowDimension *dimension = &window->dimensions[i];
    covering.reduced.extents[i] = dimension->size;
    Expr *offset = covering.indices[2 + i] = expr_variable(context, shape->rank + i, dimension->size);
    windows[i] =
        expr_subtract(context, results[2 + i], window_index(context, dimension, expr_constant(context, 0), offset));
  }
  Scalar *element = reduction_read(context, &covering, columns), *zero = scalar_bits(context, element->type, 0);
  for (int i = window->rank; i-- > 0;)
    element = scalar_guard_range(context, windows[i], columns->shape.extents[2 + window->rank + i], element, zero);
  return reduction_build(builder, &covering, combiner_of(PUT_SUM, element->type), element,
                         scalar_accumulator(context, element->type, 0));
}

Value *tensor_add_columns(Builder *builder, Value *columns, const Window *window, const Shape *shape) {
  Context *context = builder->context;
  int rank = window->rank;
  Shape padded = *shape, split = {2 + 2 * rank, {shape->extents[0], shape->extents[1]}};
  bool has_strides = false;
  for (int i = 0; i < rank; i++) {
    const WindowDimension *dimension = &window->dimensions[i];
    Expr *extent = shape->extents[2 + i];
    split.extents[2 + i] = dimension->size;
    split.extents[2 + rank + i] = window_count(builder, dimension, extent);
    if (!split.extents[2 + rank + i]) return NULL;
    padded.extents[2 + i] = expr_add(context, extent, expr_add(context, dimension->low, dimension->high));
    has_strides |= dimension->stride != 1;
  }
  if (!check_shape(builder, &padded) || !check_shape(builder, &split)) return NULL;
  Shape merged = {3,
                  {split.extents[0], expr_product(context, 1 + rank, split.extents + 1),
                   expr_product(context, rank, split.extents + 2 + rank)}};
  columns = tensor_conform(builder, "the columns", columns, &merged);
  columns = columns ? tensor_reshape(builder, columns, &split) : NULL;
  if (!columns) return NULL;
  Value *sums = has_strides || !rank ? scatter_columns(builder, columns, window, &padded)
                                     : gather_columns(builder, columns, window, shape);
  return sums ? tensor_convert(builder, sums, columns->type) : NULL;
}
