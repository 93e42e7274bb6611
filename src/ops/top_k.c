// Elements of up to 32 bits are joined with their positions into distinct keys. A long row is then cut into groups: its
// k greatest keys lie in the k groups with the greatest maxima, so after one pass only those have to be ranked.
#include "ops/top_k.h"

#include "ops/bits.h"
#include "ops/broadcast.h"
#include "ops/check.h"
#include "ops/reduction.h"
#include "ops/sort.h"
#include "ops/view.h"

// Up to this many passes over the elements take less time than sorting them.
enum { MAX_PICKED = 320 };
// For up to this many, groups save nothing.
enum { MAX_UNGROUPED = 4, MAX_GROUP_SIZE = 256 };

static void is_more_extreme(Context *context, const void *extreme, Scalar *const *arguments, Scalar **results) {
  bool descends = *(const ScalarOpcode *)extreme == SCALAR_MAX;
  results[0] = scalar_binary(context, SCALAR_LESS, total_order_key(context, arguments[descends]),
                             total_order_key(context, arguments[!descends]));
}

static ElementType key_type(Context *context, const Value *value) {
  return total_order_key(context, scalar_bits(context, value->type, 0))->type;
}

static Scalar *with_constant(Context *context, ScalarOpcode opcode, Scalar *left, int64_t right) {
  return scalar_binary(context, opcode, left, scalar_integer(context, TYPE_I64, right));
}

typedef struct {
  Value *value;
  int axis;
  Expr *k;
  ScalarOpcode extreme;
} Ranking;

// The key at `position` of the row through the variables of `shape`: the greater for the more extreme element and then
// for the earlier, with INT32_MAX less the position in the low half. Past the end it is less than all of those.
static Scalar *key_at(Context *context, const Ranking *ranking, const Shape *shape, Expr *position) {
  Expr **indices = shape_variables(context, shape);
  indices[ranking->axis] = position;
  Scalar *key = total_order_key(context, scalar_read(context, ranking->value, indices));
  Scalar *rank =
      with_constant(context, SCALAR_ADD, scalar_convert(context, TYPE_I64, key), key->type == TYPE_U32 ? INT32_MIN : 0);
  if (ranking->extreme == SCALAR_MIN) rank = scalar_unary(context, SCALAR_NOT, rank);
  Scalar *earliness = scalar_index(context, expr_subtract(context, expr_constant(context, INT32_MAX), position));
  key = scalar_binary(context, SCALAR_OR, with_constant(context, SCALAR_SHIFT_LEFT, rank, 32), earliness);
  Expr *exists = expr_condition_less(context, position, ranking->value->shape.extents[ranking->axis]);
  return scalar_guard(context, exists, key, scalar_integer(context, TYPE_I64, INT64_MIN));
}

static Scalar *position_of(Context *context, Scalar *key) {
  return with_constant(context, SCALAR_AND, scalar_unary(context, SCALAR_NOT, key), INT32_MAX);
}

// By k passes that each find the greatest key below the last one found.
static Value *pick_in_turn(Builder *builder, Value *keys, int axis, Expr *k) {
  Context *context = builder->context;
  Reduction along = reduction_over(context, &keys->shape, axis_bit(axis), false);
  Value *unbounded = build_map(builder, &along.shape, scalar_integer(context, TYPE_I64, INT64_MAX));
  Op *loop = build_loop(builder, k, 1, &unbounded);
  Builder body = builder_within(builder, loop);
  Scalar *key = scalar_read(context, keys, along.indices),
         *last = scalar_read(context, loop->arguments.items[0], shape_variables(context, &along.shape));
  Scalar *candidate = scalar_select(context, scalar_binary(context, SCALAR_LESS, key, last), key,
                                    scalar_integer(context, TYPE_I64, INT64_MIN));
  Value *found = reduction_build(&body, &along, SCALAR_MAX, candidate, scalar_accumulator(context, TYPE_I64, 0));
  build_loop_finish(builder, loop, 2, (Value *[]){found, found});
  int permutation[MAX_RANK];
  for (int i = 0; i < keys->shape.rank; i++) permutation[i] = i == axis ? 0 : i + (i < axis);
  return tensor_transpose(builder, loop->results.items[1], permutation);
}

static Value *take_first(Builder *builder, Value *value, int axis, Expr *k) {
  return tensor_slice_axis(builder, value, axis, (Span){expr_constant(builder->context, 0), k, 1});
}

static Value *complement(Builder *builder, Value *keys) {
  Context *context = builder->context;
  return build_map(builder, &keys->shape,
                   scalar_unary(context, SCALAR_NOT, broadcast_read(context, keys, &keys->shape)));
}

static Value *greatest_keys(Builder *builder, Value *keys, int axis, Expr *k) {
  if (k->bounds.max <= MAX_PICKED) return pick_in_turn(builder, keys, axis, k);
  Value *least = take_first(builder, tensor_sort_integers(builder, complement(builder, keys), axis), axis, k);
  return least ? complement(builder, least) : NULL;
}

// About the square root of length / k, which balances the groups against the candidates. There are at least k groups.
static Expr *choose_group_size(Context *context, Expr *length, Expr *k) {
  Expr *size = expr_constant(context, 1);
  for (int64_t larger = 4; k->bounds.max > MAX_UNGROUPED && larger <= MAX_GROUP_SIZE; larger *= 4) {
    Expr *suits = expr_subtract(context, length, expr_scale(context, k, larger * larger / 2));
    size = expr_select(context, suits, expr_constant(context, larger), size);
  }
  return size;
}

// The keys of the k best groups. Group j has the positions that equal j modulo the number of groups.
static Value *find_candidates(Builder *builder, const Ranking *ranking, Expr *group_size) {
  Context *context = builder->context;
  int axis = ranking->axis;
  Expr *length = ranking->value->shape.extents[axis], *group_count = expr_ceil_divide(context, length, group_size);
  Reduction members = {.shape = ranking->value->shape, .reduced = {1, {group_size}}};
  members.shape.extents[axis] = group_count;
  Expr *position =
      expr_add(context, expr_multiply(context, expr_variable(context, members.shape.rank, group_size), group_count),
               expr_variable(context, axis, group_count));
  Value *maxima = reduction_build(builder, &members, SCALAR_MAX, key_at(context, ranking, &members.shape, position),
                                  scalar_accumulator(context, TYPE_I64, 0));
  Value *best = greatest_keys(builder, maxima, axis, ranking->k);
  if (!best) return NULL;

  Shape shape = ranking->value->shape, candidates = {2, {group_size, ranking->k}};
  shape.extents[axis] = shape_element_count(context, &candidates);
  Expr **indices = shape_variables(context, &shape), **place = shape_delinearize(context, &candidates, indices[axis]);
  indices[axis] = place[1];
  Expr *group = expr_modulo(
      context, expr_data(context, position_of(context, scalar_read(context, best, indices)), length), group_count);
  position = expr_add(context, expr_multiply(context, place[0], group_count), group);
  return build_map(builder, &shape, key_at(context, ranking, &shape, position));
}

static bool rank_by_keys(Builder *builder, const Ranking *ranking, Value **elements, Value **positions) {
  Context *context = builder->context;
  const Shape *shape = &ranking->value->shape;
  int axis = ranking->axis;
  Expr *length = shape->extents[axis], *group_size = choose_group_size(context, length, ranking->k);
  Value *keys = expr_is(group_size, 1)
                    ? build_map(builder, shape, key_at(context, ranking, shape, expr_variable(context, axis, length)))
                    : find_candidates(builder, ranking, group_size);
  Value *best = keys ? greatest_keys(builder, keys, axis, ranking->k) : NULL;
  if (!best) return false;
  Expr **indices = shape_variables(context, &best->shape);
  Scalar *position = position_of(context, scalar_read(context, best, indices));
  *positions = build_map(builder, &best->shape, scalar_convert(context, TYPE_I32, position));
  indices[axis] = expr_data(context, position, length);
  *elements = build_map(builder, &best->shape, scalar_read(context, ranking->value, indices));
  return true;
}

bool tensor_top_k(Builder *builder, Value *value, int axis, Expr *k, ScalarOpcode extreme, Value **elements,
                  Value **positions) {
  Context *context = builder->context;
  Expr *length = value->shape.extents[axis];
  if (!require_that(builder, expr_min(context, k, expr_subtract(context, length, k)),
                    "expected k to be from 0 to %s, found %s", describe_extent(context, length),
                    describe_extent(context, k))) {
    return false;
  }
  if (type_is_integer(key_type(context, value)) && type_bits(value->type) <= 32 && value->shape.rank < MAX_RANK)
    return rank_by_keys(builder, &(Ranking){value, axis, k, extreme}, elements, positions);
  Value *sorted[2];
  tensor_sort(builder, 1, &value, axis, (ScalarFunction){is_more_extreme, &extreme}, sorted);
  *elements = take_first(builder, sorted[0], axis, k);
  *positions = take_first(builder, sorted[1], axis, k);
  return *elements && *positions;
}
