// Selecting counts first, so that the result has its exact size, and then fills it in one pass. Equal rows are found by
// sorting, one column at a time from the last.
#include "ops/selection.h"

#include "ops/arithmetic.h"
#include "ops/bits.h"
#include "ops/broadcast.h"
#include "ops/reduction.h"
#include "ops/scan.h"
#include "ops/sizes.h"
#include "ops/sort.h"

enum { RUN_LENGTH = 32, FEWEST_IN_RUNS = 1 << 17 };

static Scalar *present_element(Context *context, Value *list) {
  return scalar_read(context, list, shape_variables(context, &list->shape));
}

// `offset` at each point of `shape`, in order, where `holds`.
static Value *collect(Builder *builder, SymbolicEvaluator *evaluator, const Shape *shape, Scalar *holds, Expr *offset) {
  Context *context = builder->context;
  Math m = {context, TYPE_I64};
  Reduction all = reduction_over(context, shape, axes_between(0, shape->rank), false);
  Scalar *increment = scalar_convert(context, TYPE_I64, holds);
  Value *sum = reduction_build(builder, &all, SCALAR_ADD, increment, scalar_accumulator(context, TYPE_I64, 0));
  Expr *count = size_from_scalar(builder, evaluator, scalar_read(context, sum, NULL), SIZE_NATURAL, "count");
  Value *initial[] = {build_buffer(builder, TYPE_I64, &(Shape){1, {count}}),
                      build_map(builder, &(Shape){0}, number(m, 0))};
  if (expr_is(count, 0)) return tensor_iota(builder, TYPE_I64, &initial[0]->shape, 0);
  Op *fill = build_update(builder, &(Shape){0}, shape, 2, initial);
  Scalar *filled = scalar_read(context, fill->results.items[1], NULL);
  update_add_store(context, fill, 0, (Expr *[]){expr_data(context, filled, count)}, scalar_index(context, offset),
                   expr_condition_true(context, holds));
  update_add_store(context, fill, 1, NULL, add(m, filled, increment), NULL);
  return fill->results.items[0];
}

// Filling goes one element at a time, so it passes over the runs in which vectors have found nothing.
static Value *collect_by_runs(Builder *builder, SymbolicEvaluator *evaluator, Value *mask) {
  Context *context = builder->context;
  Expr *total = shape_element_count(context, &mask->shape), *length = expr_constant(context, RUN_LENGTH);
  Shape runs = {2, {expr_ceil_divide(context, total, length), length}};
  Expr *offset = shape_linearize(context, &runs, shape_variables(context, &runs));
  Value *flags = build_map(builder, &runs,
                           scalar_guard(context, expr_condition_less(context, offset, total),
                                        scalar_read(context, mask, shape_delinearize(context, &mask->shape, offset)),
                                        scalar_bits(context, TYPE_BOOL, 0)));
  Reduction along = reduction_over(context, &runs, axis_bit(1), false);
  Value *has_any = reduction_build(builder, &along, SCALAR_OR, scalar_read(context, flags, along.indices),
                                   scalar_accumulator(context, TYPE_BOOL, 0));
  Value *busy = tensor_positions_where(builder, evaluator, &has_any->shape, present_element(context, has_any));
  Shape visited = {2, {busy->shape.extents[0], length}};
  Expr **place = shape_variables(context, &visited);
  place[0] = expr_data(context, scalar_read(context, busy, place), runs.extents[0]);
  return collect(builder, evaluator, &visited, scalar_read(context, flags, place),
                 shape_linearize(context, &runs, place));
}

Value *tensor_positions_where(Builder *builder, SymbolicEvaluator *evaluator, const Shape *shape, Scalar *holds) {
  Context *context = builder->context;
  Expr *total = shape_element_count(context, shape);
  if (expr_is(total, 0) || holds == scalar_bits(context, TYPE_BOOL, 1))
    return tensor_iota(builder, TYPE_I64, &(Shape){1, {total}}, 0);
  if (holds->is_dynamic && expr_estimate(total) >= FEWEST_IN_RUNS)
    return collect_by_runs(builder, evaluator, build_map(builder, shape, holds));
  return collect(builder, evaluator, shape, holds, shape_linearize(context, shape, shape_variables(context, shape)));
}

static Expr *data_position(Context *context, Scalar *position, Expr *extent) {
  return expr_data(context, scalar_convert(context, TYPE_I64, position), extent);
}

Scalar *list_element(Context *context, Value *list, Scalar *position) {
  return scalar_read(context, list, (Expr *[]){data_position(context, position, list->shape.extents[0])});
}

Value *list_pick(Builder *builder, Value *list, Value *positions) {
  Context *context = builder->context;
  return build_map(builder, &positions->shape, list_element(context, list, present_element(context, positions)));
}

Value *list_order(Builder *builder, Value *keys) {
  Value *sorted[2];
  tensor_sort(builder, 1, &keys, 0, scalar_function_of(&(ScalarOpcode){SCALAR_LESS}), sorted);
  return tensor_convert(builder, sorted[1], TYPE_I64);
}

Scalar *comparison_key(Context *context, Scalar *x) {
  if (!type_is_float(x->type)) return total_order_key(context, x);
  Math m = {context, type_computed_in(x->type)};
  x = scalar_convert(context, m.type, x);
  Scalar *key = total_order_key(context, except(m, equals(m, x, 0), 0, x));
  return choose(m, is_nan(m, x), scalar_bits(context, key->type, bits_highest(key->type)), key);
}

static Value *invert_permutation(Builder *builder, Value *permutation) {
  Context *context = builder->context;
  const Shape *shape = &permutation->shape;
  Value *initial = build_buffer(builder, TYPE_I64, shape);
  Op *scatter = build_update(builder, shape, &(Shape){0}, 1, &initial);
  Expr *target = data_position(context, present_element(context, permutation), shape->extents[0]);
  update_add_store(context, scatter, 0, &target, scalar_index(context, expr_variable(context, 0, shape->extents[0])),
                   NULL);
  return scatter->results.items[0];
}

// The key in `column` of the row at `position` of `order`.
static Scalar *read_key(Context *context, Value *matrix, Value *order, Expr *position, Expr *column) {
  Expr *row = data_position(context, scalar_read(context, order, &position), matrix->shape.extents[0]);
  return comparison_key(context, scalar_read(context, matrix, (Expr *[]){row, column}));
}

static Value *order_rows(Builder *builder, Value *matrix) {
  Context *context = builder->context;
  Shape rows = {1, {matrix->shape.extents[0]}};
  Value *unsorted = tensor_iota(builder, TYPE_I64, &rows, 0);
  Op *loop = build_loop(builder, matrix->shape.extents[1], 1, &unsorted);
  Builder body = builder_within(builder, loop);
  Value *order = loop->arguments.items[0];
  Expr *column = expr_subtract(context, expr_offset(context, loop->expr, -1), loop->counter);
  Value *keys =
      build_map(&body, &rows, read_key(context, matrix, order, expr_variable(context, 0, rows.extents[0]), column));
  order = list_pick(&body, order, list_order(&body, keys));
  build_loop_finish(builder, loop, 1, &order);
  return loop->results.items[0];
}

// For each position of `order`, whether its row differs from the one before.
static Value *find_changes(Builder *builder, Value *matrix, Value *order) {
  Context *context = builder->context;
  Math m = {context, TYPE_BOOL};
  Reduction along_rows = reduction_over(context, &matrix->shape, axis_bit(1), false);
  Expr *position = along_rows.indices[0], *column = along_rows.indices[1];
  Expr *before = expr_max(context, expr_offset(context, position, -1), expr_constant(context, 0));
  Scalar *agree =
      is_equal(m, read_key(context, matrix, order, position, column), read_key(context, matrix, order, before, column));
  Scalar *is_new = either(m, scalar_truth(context, expr_scale(context, position, -1)),
                          unary(m, SCALAR_NOT, scalar_accumulator(context, TYPE_BOOL, 0)));
  return reduction_build(builder, &along_rows, SCALAR_AND, agree, is_new);
}

// From each of the ascending `starts` to the next, and from the last to `end`.
static Value *measure_runs(Builder *builder, Value *starts, Expr *end) {
  Context *context = builder->context;
  Expr *count = starts->shape.extents[0], *next = expr_offset(context, expr_variable(context, 0, count), 1);
  Scalar *stop = scalar_guard(context, expr_condition_less(context, next, count), scalar_read(context, starts, &next),
                              scalar_index(context, end));
  return build_map(builder, &starts->shape,
                   scalar_binary(context, SCALAR_SUBTRACT, stop, present_element(context, starts)));
}

DistinctRows tensor_distinct_rows(Builder *builder, SymbolicEvaluator *evaluator, Value *matrix, bool is_sorted) {
  Context *context = builder->context;
  Value *order = order_rows(builder, matrix), *changes = find_changes(builder, matrix, order);
  Value *starts = tensor_positions_where(builder, evaluator, &changes->shape, present_element(context, changes));
  Value *begun = tensor_accumulate(builder, tensor_convert(builder, changes, TYPE_I64), SCALAR_ADD);
  Scalar *group = list_element(context, begun, present_element(context, invert_permutation(builder, order)));
  DistinctRows rows;
  rows.firsts = list_pick(builder, order, starts);
  rows.counts = measure_runs(builder, starts, order->shape.extents[0]);
  rows.groups = build_map(builder, &order->shape, plus((Math){context, TYPE_I64}, group, -1));
  if (is_sorted) return rows;
  Value *by_occurrence = list_order(builder, rows.firsts);
  rows.firsts = list_pick(builder, rows.firsts, by_occurrence);
  rows.counts = list_pick(builder, rows.counts, by_occurrence);
  rows.groups = list_pick(builder, invert_permutation(builder, by_occurrence), rows.groups);
  return rows;
}
