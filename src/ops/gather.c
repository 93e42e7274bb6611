#include "ops/gather.h"

#include "ops/check.h"

Expr *gather_known_position(Builder *builder, Expr *index, Expr *extent) {
  Context *context = builder->context;
  Expr *clamped = expr_is_constant(index) ? expr_clamp(context, index, expr_constant(context, -MAX_EXTENT - 1),
                                                       expr_constant(context, MAX_EXTENT))
                                          : index;
  Expr *position = expr_select(context, clamped, clamped, expr_add(context, clamped, extent));
  Expr *exists = expr_min(context, position, expr_condition_less(context, position, extent));
  bool is_valid = require_that(builder, exists, "expected an index into a dimension of size %s, found %s",
                               describe_extent(context, extent), describe_extent(context, index));
  return is_valid ? position : NULL;
}

static Scalar *read_position(Context *context, Value *indices, Expr *const *at, Expr *extent) {
  Scalar *index = scalar_convert(context, TYPE_I64, scalar_read(context, indices, at));
  Scalar *is_negative = scalar_binary(context, SCALAR_LESS, index, scalar_integer(context, TYPE_I64, 0));
  return scalar_select(context, is_negative, scalar_binary(context, SCALAR_ADD, index, scalar_index(context, extent)),
                       index);
}

// Checks the indices over `domain`, which covers the leading dimensions of `indices`; `last` is the index of any other.
static bool check_positions(Builder *builder, Value *indices, const Shape *domain, Expr *last, Expr *extent) {
  Context *context = builder->context;
  // An index is clamped into its dimension even when the check fails, which needs an element to be there.
  Expr *has_no_index = expr_scale(context, shape_element_count(context, domain), -1);
  if (!require_that(builder, expr_max(context, expr_offset(context, extent, -1), has_no_index),
                    "expected a dimension with elements to index, found size 0")) {
    return false;
  }
  Expr *at[MAX_RANK];
  for (int i = 0; i < indices->shape.rank; i++)
    at[i] = i < domain->rank ? expr_variable(context, i, domain->extents[i]) : last;
  Scalar *position = read_position(context, indices, at, extent);
  Scalar *exists = scalar_binary(
      context, SCALAR_AND, scalar_binary(context, SCALAR_LESS_EQUAL, scalar_integer(context, TYPE_I64, 0), position),
      scalar_binary(context, SCALAR_LESS, position, scalar_index(context, extent)));
  check_elements(builder, domain, exists, "expected indices into a dimension of size %s, found one out of range",
                 describe_extent(context, extent));
  return true;
}

Expr *gather_data_index(Context *context, Value *indices, Expr *const *at, Expr *extent) {
  return expr_data(context, read_position(context, indices, at, extent), extent);
}

static void append_extents(Shape *shape, const Shape *source, int first, int end) {
  for (int i = first; i < end; i++) shape->extents[shape->rank++] = source->extents[i];
}

Value *tensor_take(Builder *builder, Value *data, Value *indices, int axis) {
  Context *context = builder->context;
  int index_rank = indices->shape.rank;
  if (!check_rank(builder, data->shape.rank - 1 + index_rank)) return NULL;
  Shape shape = {0};
  append_extents(&shape, &data->shape, 0, axis);
  append_extents(&shape, &indices->shape, 0, index_rank);
  append_extents(&shape, &data->shape, axis + 1, data->shape.rank);
  Expr *extent = data->shape.extents[axis];
  if (!check_shape(builder, &shape) || !check_positions(builder, indices, &indices->shape, NULL, extent)) return NULL;
  Expr **variables = shape_variables(context, &shape), *at[MAX_RANK];
  for (int i = 0; i < data->shape.rank; i++) {
    at[i] = i == axis ? gather_data_index(context, indices, variables + axis, extent)
                      : variables[i < axis ? i : i + index_rank - 1];
  }
  return build_map(builder, &shape, scalar_read(context, data, at));
}

bool gather_check_along_axis(Builder *builder, const Shape *data, Value *indices, int axis) {
  Context *context = builder->context;
  const Shape *shape = &indices->shape;
  Expr *fits = expr_constant(context, shape->rank == data->rank ? 0 : -1);
  for (int i = 0; i < shape->rank && i < data->rank; i++) {
    if (i != axis) fits = expr_min(context, fits, expr_subtract(context, data->extents[i], shape->extents[i]));
  }
  return require_that(builder, fits, "expected indices whose shape fits within %s off axis %d, found %s",
                      describe_shape(context, data), axis, describe_shape(context, shape)) &&
         check_positions(builder, indices, shape, NULL, data->extents[axis]);
}

Value *tensor_take_along_axis(Builder *builder, Value *data, Value *indices, int axis) {
  Context *context = builder->context;
  if (!gather_check_along_axis(builder, &data->shape, indices, axis)) return NULL;
  Expr **at = shape_variables(context, &indices->shape);
  at[axis] = gather_data_index(context, indices, at, data->shape.extents[axis]);
  return build_map(builder, &indices->shape, scalar_read(context, data, at));
}

bool gather_tuples_shape(Builder *builder, const Shape *data, Value *indices, int batch_count, Shape *shape) {
  Context *context = builder->context;
  Shape tuples = {0};
  append_extents(&tuples, &indices->shape, 0, indices->shape.rank - 1);
  Expr *length = indices->shape.extents[tuples.rank];
  if (!expr_is_constant(length) || length->value < 1 || length->value > data->rank - batch_count) {
    return REJECT(builder, "expected index tuples of a fixed length from 1 to %d, found %s", data->rank - batch_count,
                  describe_extent(context, length));
  }
  int inner = batch_count + (int)length->value;
  if (!check_rank(builder, tuples.rank + data->rank - inner)) return false;
  *shape = tuples;
  append_extents(shape, data, inner, data->rank);
  bool is_valid = check_shape(builder, shape);
  for (int i = 0; is_valid && i < inner; i++) {
    is_valid =
        i < batch_count
            ? check_extent(builder, "a batch size of the indices", tuples.extents[i], data->extents[i])
            : check_positions(builder, indices, &tuples, expr_constant(context, i - batch_count), data->extents[i]);
  }
  return is_valid;
}

void gather_tuples_indices(Context *context, const Shape *data, Value *indices, int batch_count, Expr *const *variables,
                           Expr **at) {
  int last = indices->shape.rank - 1, inner = batch_count + (int)indices->shape.extents[last]->value;
  Expr *component[MAX_RANK];
  for (int i = 0; i < last; i++) component[i] = variables[i];
  for (int i = 0; i < data->rank; i++) {
    component[last] = expr_constant(context, i - batch_count);
    at[i] = i < batch_count ? variables[i]
            : i < inner     ? gather_data_index(context, indices, component, data->extents[i])
                            : variables[last + i - inner];
  }
}

Value *tensor_take_tuples(Builder *builder, Value *data, Value *indices, int batch_count) {
  Context *context = builder->context;
  Shape shape;
  if (!gather_tuples_shape(builder, &data->shape, indices, batch_count, &shape)) return NULL;
  Expr *at[MAX_RANK];
  gather_tuples_indices(context, &data->shape, indices, batch_count, shape_variables(context, &shape), at);
  return build_map(builder, &shape, scalar_read(context, data, at));
}
