// A bitonic network in which every comparator points the same way, so that those reaching past the end can simply be
// left out. Its n log^2 n comparisons do not depend on the data, and each stage is one parallel update.
#include "ops/sort.h"

#include "ops/arithmetic.h"
#include "ops/broadcast.h"

enum { MAX_LEVELS = 31 };

typedef struct {
  int count, axis;  // The count includes the positions.
  ScalarFunction goes_before;
  Expr *pair_count;
} Sorter;

// elements[2 * i] and elements[2 * i + 1] are the earlier and the later one of tensor i.
static Scalar *are_out_of_order(Context *context, const Sorter *sorter, Scalar *const *elements) {
  Scalar **swapped = NEW_ARRAY(&context->scratch, Scalar *, 2 * sorter->count), *forwards, *backwards;
  for (int i = 0; i < 2 * sorter->count; i++) swapped[i] = elements[i ^ 1];
  sorter->goes_before.apply(context, sorter->goes_before.state, elements, &forwards);
  sorter->goes_before.apply(context, sorter->goes_before.state, swapped, &backwards);
  Scalar *const *positions = swapped + 2 * (sorter->count - 1);
  return scalar_select(context, scalar_binary(context, SCALAR_XOR, forwards, backwards), backwards,
                       scalar_binary(context, SCALAR_LESS, positions[0], positions[1]));
}

// The first stage of a level compares each element with its mirror image in its block, the others with the element
// 2^bit further on.
static Op *build_stage(Builder *builder, const Sorter *sorter, Value *const *tensors, Expr *level, Expr *stage) {
  Context *context = builder->context;
  Shape pairs = tensors[0]->shape;
  Expr *length = pairs.extents[sorter->axis];
  pairs.extents[sorter->axis] = sorter->pair_count;
  Op *op = build_update(builder, &pairs, &(Shape){0}, sorter->count, tensors);
  Expr **indices[] = {shape_variables(context, &pairs), shape_variables(context, &pairs)};
  Math m = {context, TYPE_I64};
  Scalar *one = number(m, 1), *pair = size_of(m, indices[0][sorter->axis]);
  Scalar *distance = binary(m, SCALAR_SHIFT_LEFT, one, size_of(m, expr_subtract(context, level, stage)));
  Scalar *earlier = add(m, pair, both(m, pair, negate(m, distance)));
  Scalar *mirror = subtract(m, add(m, distance, distance), one);
  Scalar *later =
      binary(m, SCALAR_XOR, earlier, scalar_guard(context, expr_offset(context, stage, -1), distance, mirror));
  indices[0][sorter->axis] = expr_data(context, earlier, length);
  indices[1][sorter->axis] = expr_data(context, later, length);
  Scalar **elements = NEW_ARRAY(&context->scratch, Scalar *, 2 * sorter->count);
  Scalar *exists = is_less(m, later, size_of(m, length));
  for (int i = 0; i < 2 * sorter->count; i++) {
    // A pair that passes the end reads nothing: the last element is another pair's to change.
    Scalar *element = scalar_read(context, op->results.items[i / 2], indices[i % 2]);
    elements[i] =
        scalar_guard(context, expr_condition_true(context, exists), element, scalar_number(context, element->type, 0));
  }

  Expr *swaps = expr_condition_true(context, both(m, exists, are_out_of_order(context, sorter, elements)));
  for (int i = 0; i < 2 * sorter->count; i++)
    update_add_store(context, op, i / 2, indices[i % 2], elements[i ^ 1], swaps);
  return op;
}

void tensor_sort(Builder *builder, int count, Value *const *operands, int axis, ScalarFunction goes_before,
                 Value **results) {
  Context *context = builder->context;
  const Shape *shape = &operands[0]->shape;
  for (int i = 0; i < count; i++) results[i] = operands[i];
  results[count] = tensor_iota(builder, TYPE_I32, shape, axis);
  Expr *zero = expr_constant(context, 0), *level_count = zero;
  Sorter sorter = {count + 1, axis, goes_before, zero};
  for (int level = 0; level < MAX_LEVELS; level++) {
    Expr *is_needed = expr_clamp(context, expr_offset(context, shape->extents[axis], -((int64_t)1 << level)), zero,
                                 expr_constant(context, 1));
    level_count = expr_add(context, level_count, is_needed);
    sorter.pair_count =
        expr_add(context, sorter.pair_count, expr_scale(context, is_needed, level ? (int64_t)1 << (level - 1) : 1));
  }
  Op *levels = build_loop(builder, level_count, sorter.count, results);
  Builder level = builder_within(builder, levels);
  Op *stages = build_loop(&level, expr_offset(context, levels->counter, 1), sorter.count, levels->arguments.items);
  Builder stage = builder_within(builder, stages);
  Op *exchange = build_stage(&stage, &sorter, stages->arguments.items, levels->counter, stages->counter);
  build_loop_finish(&level, stages, sorter.count, exchange->results.items);
  build_loop_finish(builder, levels, sorter.count, stages->results.items);
  FOR_EACH (result, levels->results) results[result_index] = result;
}
