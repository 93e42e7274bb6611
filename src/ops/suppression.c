// The candidates of all classes are sorted once, into one run for each class. A loop then makes one trip for each box
// that is kept: it strikes out the later boxes of the run that overlap it, and moves on to the first that is left.
#include "ops/suppression.h"

#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/repetition.h"
#include "ops/scan.h"
#include "ops/selection.h"
#include "ops/sizes.h"

enum { COORDINATES = 4, KEY_BITS = 32 };

// What the loop carries.
enum { CURSOR, KEPT_IN_RUN, IS_LEFT, CARRIED_COUNT };

// Lists in the order of the loop.
typedef struct {
  Value *offsets;  // Into the scores.
  Value *run_ends;
  Value *low[2], *high[2];
} Candidates;

// The batch, the class and the box of an offset into the scores.
static Expr **locate(Context *context, const Shape *scores, Scalar *offset) {
  return shape_delinearize(context, scores, expr_data(context, offset, shape_element_count(context, scores)));
}

static Scalar *run_number(Context *context, const Shape *scores, Expr *const *place) {
  return scalar_index(context, expr_add(context, expr_multiply(context, place[0], scores->extents[1]), place[1]));
}

static Value *sort_by_run_and_score(Builder *builder, Value *scores, Value *offsets) {
  Context *context = builder->context;
  Math m = {context, TYPE_I64};
  Expr **place = locate(context, &scores->shape, broadcast_read(context, offsets, &offsets->shape));
  Scalar *merit = scalar_convert(context, TYPE_I64, comparison_key(context, scalar_read(context, scores, place)));
  Scalar *run = binary(m, SCALAR_SHIFT_LEFT, run_number(context, &scores->shape, place), number(m, KEY_BITS));
  return list_pick(builder, offsets, list_order(builder, build_map(builder, &offsets->shape, subtract(m, run, merit))));
}

// For each run, the number of candidates up to its end.
static Value *find_run_ends(Builder *builder, const Shape *scores, Scalar *is_candidate) {
  Context *context = builder->context;
  Reduction over_boxes = reduction_over(context, scores, axis_bit(2), false);
  Value *lengths = reduction_build(builder, &over_boxes, SCALAR_ADD, scalar_convert(context, TYPE_I64, is_candidate),
                                   scalar_accumulator(context, TYPE_I64, 0));
  Shape runs = {1, {shape_element_count(context, &lengths->shape)}};
  Expr **place = shape_delinearize(context, &lengths->shape, expr_variable(context, 0, runs.extents[0]));
  return tensor_accumulate(builder, build_map(builder, &runs, scalar_read(context, lengths, place)), SCALAR_ADD);
}

static Candidates find_candidates(Builder *builder, SymbolicEvaluator *evaluator, const Suppression *suppression) {
  Context *context = builder->context;
  Math m = {context, TYPE_F32};
  const Shape *scores = &suppression->scores->shape;
  Scalar *is_candidate = is_above((Math){context, TYPE_I64}, suppression->most_per_class, 0);
  if (suppression->score_to_beat)
    is_candidate = both(m, is_less(m, suppression->score_to_beat, broadcast_read(context, suppression->scores, scores)),
                        is_candidate);
  Value *offsets = tensor_positions_where(builder, evaluator, scores, is_candidate);
  Candidates candidates = {.offsets = sort_by_run_and_score(builder, suppression->scores, offsets)};
  const Shape *shape = &offsets->shape;
  Expr **place = locate(context, scores, broadcast_read(context, candidates.offsets, shape));
  Value *ends = find_run_ends(builder, scores, is_candidate);
  candidates.run_ends = build_map(builder, shape, list_element(context, ends, run_number(context, scores, place)));
  Scalar *box[COORDINATES];
  for (int i = 0; i < COORDINATES; i++)
    box[i] = scalar_read(context, suppression->boxes, (Expr *[]){place[0], place[2], expr_constant(context, i)});
  for (int axis = 0; axis < 2; axis++) {
    Scalar *first = box[axis], *second = box[axis + 2], *half = times(m, second, 0.5);
    bool is_centred = suppression->is_centred;
    candidates.low[axis] =
        build_map(builder, shape, is_centred ? subtract(m, first, half) : binary(m, SCALAR_MIN, first, second));
    candidates.high[axis] =
        build_map(builder, shape, is_centred ? add(m, first, half) : binary(m, SCALAR_MAX, first, second));
  }
  return candidates;
}

static Scalar *overlap_too_much(Context *context, const Candidates *candidates, Expr *kept, Expr *other, Scalar *most) {
  Math m = {context, TYPE_F32};
  Scalar *areas[2] = {number(m, 1), number(m, 1)}, *intersection = number(m, 1);
  for (int axis = 0; axis < 2; axis++) {
    Scalar *low[2], *high[2];
    for (int i = 0; i < 2; i++) {
      low[i] = scalar_read(context, candidates->low[axis], i ? &other : &kept);
      high[i] = scalar_read(context, candidates->high[axis], i ? &other : &kept);
      areas[i] = multiply(m, areas[i], subtract(m, high[i], low[i]));
    }
    Scalar *shared = subtract(m, binary(m, SCALAR_MIN, high[0], high[1]), binary(m, SCALAR_MAX, low[0], low[1]));
    intersection = multiply(m, intersection, at_least(m, shared, 0));
  }
  return is_less(m, most, divide(m, intersection, subtract(m, add(m, areas[0], areas[1]), intersection)));
}

// Gives the carried values of the next trip.
static void keep_box(Builder *body, SymbolicEvaluator *evaluator, const Suppression *suppression,
                     const Candidates *candidates, Value *const *carried, Value **next) {
  Context *context = body->context;
  Math m = {context, TYPE_I64};
  Scalar *cursor = scalar_read(context, carried[CURSOR], NULL),
         *end = list_element(context, candidates->run_ends, cursor);
  Scalar *kept_count = plus(m, scalar_read(context, carried[KEPT_IN_RUN], NULL), 1);
  Scalar *later_count = choose(m, is_less(m, kept_count, suppression->most_per_class),
                               plus(m, subtract(m, end, cursor), -1), number(m, 0));
  Expr *kept = size_from_scalar(body, evaluator, cursor, SIZE_NATURAL, "box");
  Shape later = {1, {size_from_scalar(body, evaluator, later_count, SIZE_NATURAL, "rivals")}};
  Expr *other = expr_add(context, expr_offset(context, kept, 1), expr_variable(context, 0, later.extents[0]));

  Op *strike = build_update(body, &later, &(Shape){0}, 1, &carried[IS_LEFT]);
  next[IS_LEFT] = strike->results.items[0];
  Scalar *is_left = scalar_read(context, next[IS_LEFT], &other);
  Scalar *is_struck = overlap_too_much(context, candidates, kept, other, suppression->most_overlap);
  update_add_store(context, strike, 0, &other, both(m, is_left, unary(m, SCALAR_NOT, is_struck)), NULL);

  Reduction over_later = reduction_over(context, &later, axis_bit(0), false);
  Scalar *position = choose(m, is_left, scalar_index(context, other), scalar_identity(context, SCALAR_MIN, TYPE_I64));
  next[CURSOR] = reduction_build(body, &over_later, SCALAR_MIN, position,
                                 binary(m, SCALAR_MIN, scalar_accumulator(context, TYPE_I64, 0), end));
  Scalar *stays_in_run = is_less(m, scalar_read(context, next[CURSOR], NULL), end);
  next[KEPT_IN_RUN] = build_map(body, &(Shape){0}, choose(m, stays_in_run, kept_count, number(m, 0)));
}

static Value *build_has_candidate(Builder *builder, Value *cursor, Expr *count) {
  Context *context = builder->context;
  return build_map(
      builder, &(Shape){0},
      scalar_binary(context, SCALAR_LESS, scalar_read(context, cursor, NULL), scalar_index(context, count)));
}

Value *tensor_suppress_boxes(Builder *builder, SymbolicEvaluator *evaluator, const Suppression *suppression) {
  Context *context = builder->context;
  Candidates candidates = find_candidates(builder, evaluator, suppression);
  Expr *count = candidates.offsets->shape.extents[0], *fields = expr_constant(context, 3);
  Value *zero = build_map(builder, &(Shape){0}, scalar_integer(context, TYPE_I64, 0));
  if (expr_is(count, 0)) return tensor_iota(builder, TYPE_I64, &(Shape){2, {count, fields}}, 0);
  Value *all = build_map(builder, &candidates.offsets->shape, scalar_bits(context, TYPE_BOOL, 1));
  Repetition loop = {.trip_count = count, .carried_count = CARRIED_COUNT, .initial = (Value *[]){zero, zero, all}};
  repetition_begin(builder, &loop);
  Value *yields[CARRIED_COUNT + 1] = {[CARRIED_COUNT] = loop.arguments[CURSOR]}, *results[CARRIED_COUNT + 1];
  keep_box(&loop.body, evaluator, suppression, &candidates, loop.arguments, yields);
  Value *goes_on = build_has_candidate(&loop.body, yields[CURSOR], count);
  if (!repetition_finish(builder, evaluator, &loop, goes_on, COUNT_OF(yields), yields, results)) return NULL;

  Value *offsets = list_pick(builder, candidates.offsets, results[CARRIED_COUNT]);
  Expr **place = locate(context, &suppression->scores->shape, broadcast_read(context, offsets, &offsets->shape));
  Scalar *choices[] = {scalar_index(context, place[0]), scalar_index(context, place[1]),
                       scalar_index(context, place[2])};
  return build_map(builder, &(Shape){2, {offsets->shape.extents[0], fields}},
                   scalar_choose(context, expr_variable(context, 1, fields), COUNT_OF(choices), choices));
}
