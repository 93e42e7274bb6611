// A bitonic network of constant geometry. Every stage compares the neighbours 2i and 2i + 1 and deals them out to the
// two halves of the row, which turns the bits of each position round by one. So all accesses are affine, and vectors.
//
// A row is padded to 2^m elements. Level l takes m stages, of which only the last l + 1 compare, and the sorted row
// ends with the bits of its positions reversed. The work is m^2 stages whatever the data, several to each parallel
// update.
#include "ops/sort.h"

#include "ops/arithmetic.h"
#include "ops/broadcast.h"

enum { MAX_LEVELS = 31, STAGES_PER_PASS = 2, RADIX = 1 << STAGES_PER_PASS };

typedef struct {
  int count, axis;
  // Without one, there is a single tensor of integers. With one, the last tensor holds the positions.
  const ScalarFunction *goes_before;
  Expr *length;
  Expr *level_count;
  Expr *part_length;  // Of a padded row, over RADIX.
} Sorter;

// One element of each tensor.
typedef Scalar **Record;

static Scalar *ask_comparator(Context *context, const Sorter *sorter, Record first, Record second) {
  Scalar **arguments = NEW_ARRAY(&context->scratch, Scalar *, 2 * sorter->count), *answer;
  for (int i = 0; i < 2 * sorter->count; i++) arguments[i] = (i % 2 ? second : first)[i / 2];
  sorter->goes_before->apply(context, sorter->goes_before->state, arguments, &answer);
  return answer;
}

// Positions decide where the comparator does not, and for the padding, which so ends up last.
static Scalar *are_out_of_order(Context *context, const Sorter *sorter, Record earlier, Record later) {
  Math m = {context, TYPE_I32};
  int last = sorter->count - 1;
  Scalar *by_last = is_less(m, later[last], earlier[last]);
  if (!sorter->goes_before) return by_last;
  Scalar *forwards = ask_comparator(context, sorter, earlier, later),
         *backwards = ask_comparator(context, sorter, later, earlier);
  Scalar *both_exist = binary(m, SCALAR_LESS_EQUAL, binary(m, SCALAR_MAX, earlier[last], later[last]),
                              size_of(m, expr_offset(context, sorter->length, -1)));
  return choose(m, both(m, both_exist, binary(m, SCALAR_XOR, forwards, backwards)), backwards, by_last);
}

// Stages count from the start of level 0. `position` is where the earlier one was `stages_ago`.
static void compare_and_exchange(Context *context, const Sorter *sorter, Expr *stage, Scalar *position, int stages_ago,
                                 Record earlier, Record later) {
  Math m = {context, TYPE_I32};
  Expr *levels = sorter->level_count, *level = expr_divide(context, stage, levels);
  Expr *levels_left = expr_subtract(context, expr_offset(context, levels, -1), level);
  Expr *compared = expr_subtract(context, expr_modulo(context, stage, levels), levels_left);
  // Blocks descend by turns, going by the bit that the level's last idle stage has dealt out.
  Expr *bit = expr_modulo(context, expr_subtract(context, expr_constant(context, stages_ago - 1), compared), levels);
  Scalar *mask = choose(m, scalar_truth(context, expr_offset(context, levels_left, -1)),
                        binary(m, SCALAR_SHIFT_LEFT, number(m, 1), size_of(m, bit)), number(m, 0));
  Scalar *ascends = equals(m, both(m, position, mask), 0);
  Scalar *swaps =
      both(m, scalar_truth(context, compared), is_equal(m, are_out_of_order(context, sorter, earlier, later), ascends));
  for (int i = 0; i < sorter->count; i++) {
    Scalar *first = choose(m, swaps, later[i], earlier[i]);
    later[i] = choose(m, swaps, earlier[i], later[i]);
    earlier[i] = first;
  }
}

// The stages from `first_stage` on. They read `sources` and overwrite `targets`, and give those.
static Value **build_pass(Builder *builder, const Sorter *sorter, Expr *first_stage, Value *const *sources,
                          Value *const *targets) {
  Context *context = builder->context;
  Shape groups = sources[0]->shape;
  groups.extents[sorter->axis] = sorter->part_length;
  Op *op = build_update(builder, &groups, &(Shape){0}, sorter->count, targets);
  Expr **indices = shape_variables(context, &groups), *group = indices[sorter->axis];
  Record records[RADIX];
  Scalar *positions[RADIX];
  for (int member = 0; member < RADIX; member++) {
    indices[sorter->axis] = expr_offset(context, expr_scale(context, group, RADIX), member);
    positions[member] = size_of((Math){context, TYPE_I32}, indices[sorter->axis]);
    records[member] = NEW_ARRAY(&context->scratch, Scalar *, sorter->count);
    for (int i = 0; i < sorter->count; i++) records[member][i] = scalar_read(context, sources[i], indices);
  }
  for (int step = 0; step < STAGES_PER_PASS; step++) {
    for (int member = 0; member < RADIX; member++) {
      if (member >> step & 1) continue;
      compare_and_exchange(context, sorter, expr_offset(context, first_stage, step), positions[member], step,
                           records[member], records[member + (1 << step)]);
    }
  }
  for (int member = 0; member < RADIX; member++) {
    indices[sorter->axis] = expr_add(context, expr_scale(context, sorter->part_length, member), group);
    for (int i = 0; i < sorter->count; i++) update_add_store(context, op, i, indices, records[member][i], NULL);
  }
  return op->results.items;
}

// Each trip is two passes, there and back. The order at the start is of no account, so level 0's idle stages are left
// out, as far as that leaves whole trips.
static Value **build_network(Builder *builder, const Sorter *sorter, Value *const *padded) {
  enum { STAGES_PER_TRIP = 2 * STAGES_PER_PASS };
  Context *context = builder->context;
  Expr *end = expr_multiply(context, sorter->level_count, sorter->level_count);
  Expr *trips = expr_ceil_divide(context, expr_offset(context, expr_subtract(context, end, sorter->level_count), 1),
                                 expr_constant(context, STAGES_PER_TRIP));
  Op *loop = build_loop(builder, trips, sorter->count, padded);
  Builder body = builder_within(builder, loop);
  Expr *stage =
      expr_add(context, end, expr_scale(context, expr_subtract(context, loop->counter, trips), STAGES_PER_TRIP));
  Value **spare = NEW_ARRAY(&context->scratch, Value *, sorter->count);
  for (int i = 0; i < sorter->count; i++) spare[i] = build_buffer(&body, padded[i]->type, &padded[i]->shape);
  Value **halfway = build_pass(&body, sorter, stage, loop->arguments.items, spare);
  Value **next =
      build_pass(&body, sorter, expr_offset(context, stage, STAGES_PER_PASS), halfway, loop->arguments.items);
  build_loop_finish(builder, loop, sorter->count, next);
  return loop->results.items;
}

// `of_levels` of the fewest levels, from `least` to `most`, that hold `length` elements. As a choice it stays one term
// of the polynomials that it is used in.
static Expr *by_levels(Context *context, Expr *length, int least, int most, int64_t (*of_levels)(int)) {
  if (least == most) return expr_constant(context, of_levels(least));
  int middle = (least + most) / 2;
  return expr_select(context, expr_offset(context, length, -((int64_t)1 << middle) - 1),
                     by_levels(context, length, middle + 1, most, of_levels),
                     by_levels(context, length, least, middle, of_levels));
}

static int64_t count_of(int levels) { return levels; }
static int64_t part_length_of(int levels) { return ((int64_t)1 << levels) / RADIX; }

static Sorter plan_sort(Context *context, int count, const Shape *shape, int axis, const ScalarFunction *goes_before) {
  Expr *length = shape->extents[axis];
  return (Sorter){count,
                  axis,
                  goes_before,
                  length,
                  by_levels(context, length, STAGES_PER_PASS, MAX_LEVELS, count_of),
                  by_levels(context, length, STAGES_PER_PASS, MAX_LEVELS, part_length_of)};
}

static Value *build_padded(Builder *builder, const Sorter *sorter, Value *value, Scalar *padding) {
  Context *context = builder->context;
  Shape shape = value->shape;
  shape.extents[sorter->axis] = expr_scale(context, sorter->part_length, RADIX);
  Expr **indices = shape_variables(context, &shape);
  return build_map(builder, &shape,
                   scalar_guard(context, expr_condition_less(context, indices[sorter->axis], sorter->length),
                                scalar_read(context, value, indices), padding));
}

static Scalar *reverse_bits(Context *context, Expr *position, Expr *bit_count) {
  Math m = {context, TYPE_U32};
  Scalar *bits = size_of(m, position);
  for (int width = 1; width < 32; width *= 2) {
    Scalar *low = scalar_bits(context, m.type, UINT32_MAX / ((1U << width) + 1)), *shift = number(m, width);
    bits = either(m, binary(m, SCALAR_SHIFT_LEFT, both(m, bits, low), shift),
                  both(m, binary(m, SCALAR_SHIFT_RIGHT, bits, shift), low));
  }
  bits = binary(m, SCALAR_SHIFT_RIGHT, bits, size_of(m, expr_subtract(context, expr_constant(context, 32), bit_count)));
  return scalar_convert(context, TYPE_I64, bits);
}

static Value *build_in_order(Builder *builder, const Sorter *sorter, Value *sorted) {
  Context *context = builder->context;
  Shape shape = sorted->shape;
  shape.extents[sorter->axis] = sorter->length;
  Expr **indices = shape_variables(context, &shape);
  indices[sorter->axis] = expr_data(context, reverse_bits(context, indices[sorter->axis], sorter->level_count),
                                    sorted->shape.extents[sorter->axis]);
  return build_map(builder, &shape, scalar_read(context, sorted, indices));
}

void tensor_sort(Builder *builder, int count, Value *const *operands, int axis, ScalarFunction goes_before,
                 Value **results) {
  Context *context = builder->context;
  Sorter sorter = plan_sort(context, count + 1, &operands[0]->shape, axis, &goes_before);
  for (int i = 0; i < count; i++)
    results[i] = build_padded(builder, &sorter, operands[i], scalar_bits(context, operands[i]->type, 0));
  results[count] = tensor_iota(builder, TYPE_I32, &results[0]->shape, axis);
  Value **sorted = build_network(builder, &sorter, results);
  for (int i = 0; i <= count; i++) results[i] = build_in_order(builder, &sorter, sorted[i]);
}

Value *tensor_sort_integers(Builder *builder, Value *integers, int axis) {
  Context *context = builder->context;
  Sorter sorter = plan_sort(context, 1, &integers->shape, axis, NULL);
  Value *padded = build_padded(builder, &sorter, integers, scalar_identity(context, SCALAR_MIN, integers->type));
  return build_in_order(builder, &sorter, build_network(builder, &sorter, &padded)[0]);
}
