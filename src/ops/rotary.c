#include "ops/rotary.h"

#include "ops/arithmetic.h"
#include "ops/attention.h"
#include "ops/broadcast.h"
#include "ops/check.h"
#include "ops/gather.h"
#include "ops/view.h"

enum { TABLE_BATCH, TABLE_TOKEN, TABLE_PAIR, TABLE_RANK };

bool rotation_look_up(Builder *builder, Rotation *rotation, Value *positions) {
  Context *context = builder->context;
  const Shape *table = &rotation->cosines->shape;
  if (table->rank != 2 || positions->shape.rank != 2 || !type_is_signed(positions->type)) {
    return REJECT(builder, "expected cosines and integer positions of 2 dimensions, found %s and %s%s",
                  describe_shape(context, table), type_info[positions->type].spelling,
                  describe_shape(context, &positions->shape));
  }
  Value *sines = tensor_conform(builder, "the sines", rotation->sines, table);
  if (!sines) return false;
  check_between(builder, "positions", positions, expr_constant(context, 0),
                expr_offset(context, table->extents[0], -1));
  rotation->cosines = tensor_take(builder, rotation->cosines, positions, 0);
  rotation->sines = rotation->cosines ? tensor_take(builder, sines, positions, 0) : NULL;
  return rotation->sines;
}

Rotation rotation_by_frequencies(Builder *builder, ElementType type, Expr *first, Expr *tokens, Expr *pairs,
                                 double base) {
  Context *context = builder->context;
  Math m = {context, type_computed_in(type)};
  Shape shape = {TABLE_RANK, {expr_constant(context, 1), tokens, pairs}};
  Expr **at = shape_variables(context, &shape);
  Scalar *position = scalar_convert(context, m.type, scalar_index(context, expr_add(context, first, at[TABLE_TOKEN])));
  Scalar *exponent = divide(m, scalar_convert(context, m.type, scalar_index(context, at[TABLE_PAIR])),
                            scalar_convert(context, m.type, scalar_index(context, pairs)));
  Scalar *angle = divide(m, position, binary(m, SCALAR_POWER, number(m, base), exponent));
  Rotation rotation = {.cosines = build_map(builder, &shape, unary(m, SCALAR_COS, angle))};
  rotation.sines = build_map(builder, &shape, unary(m, SCALAR_SIN, angle));
  return rotation;
}

static bool check_tables(Builder *builder, const Value *value, const Rotation *rotation) {
  Context *context = builder->context;
  const Shape *table = &rotation->cosines->shape;
  Expr *const *extents = value->shape.extents;
  if (table->rank != TABLE_RANK || !type_is_float(rotation->cosines->type)) {
    return REJECT(builder, "expected floats of 3 dimensions as cosines, found %s%s",
                  type_info[rotation->cosines->type].spelling, describe_shape(context, table));
  }
  Expr *pairs = table->extents[TABLE_PAIR];
  return check_type(builder, "the sines", rotation->sines, rotation->cosines->type) &&
         check_extents(builder, "the sines", &rotation->sines->shape, table) &&
         check_broadcasts_to(builder, "the cosines", rotation->cosines,
                             &(Shape){TABLE_RANK, {extents[ATTENTION_BATCH], extents[ATTENTION_TOKEN], pairs}}) &&
         require_that(builder, expr_subtract(context, extents[ATTENTION_FEATURE], expr_scale(context, pairs, 2)),
                      "expected cosines for at most half of a head's %s features, found %s",
                      describe_extent(context, extents[ATTENTION_FEATURE]), describe_extent(context, pairs));
}

static Scalar *read_table(Math m, Value *table, const Shape *shape, Expr *pair) {
  static const int axes[] = {[TABLE_BATCH] = ATTENTION_BATCH, [TABLE_TOKEN] = ATTENTION_TOKEN};
  Expr **variables = shape_variables(m.context, shape), *at[TABLE_RANK] = {[TABLE_PAIR] = pair};
  for (int i = 0; i < COUNT_OF(axes); i++)
    at[i] = broadcast_index(m.context, variables[axes[i]], table->shape.extents[i], shape->extents[axes[i]]);
  return scalar_convert(m.context, m.type, scalar_read(m.context, table, at));
}

static Scalar *read_feature(Math m, Value *value, const Shape *shape, Expr *feature) {
  Expr **at = shape_variables(m.context, shape);
  at[ATTENTION_FEATURE] = feature;
  return scalar_convert(m.context, m.type, scalar_read(m.context, value, at));
}

// (x, y) becomes (x cos - y sin, y cos + x sin): each feature times the cosine, plus its partner times a signed sine.
static Value *rotate_pairs(Builder *builder, Value *value, const Rotation *rotation) {
  Context *context = builder->context;
  Math m = {context, type_computed_in(value->type)};
  Expr *pairs = rotation->cosines->shape.extents[TABLE_PAIR], *two = expr_constant(context, 2);
  Shape shape = value->shape;
  shape.extents[ATTENTION_FEATURE] = expr_scale(context, pairs, 2);
  Expr *feature = shape_variables(context, &shape)[ATTENTION_FEATURE];
  Expr *distance = rotation->is_interleaved ? expr_constant(context, 1) : pairs;
  Expr *side = rotation->is_interleaved ? expr_modulo(context, feature, two) : expr_divide(context, feature, pairs);
  Expr *first = expr_subtract(context, feature, expr_multiply(context, side, distance));
  Expr *pair = rotation->is_interleaved ? expr_divide(context, feature, two) : first;
  Expr *partner = expr_add(context, expr_subtract(context, first, expr_multiply(context, side, distance)), distance);

  Scalar *cosine = read_table(m, rotation->cosines, &shape, pair);
  Scalar *sine = read_table(m, rotation->sines, &shape, pair);
  // Every head and every layer shares this table.
  sine =
      broadcast_tabulate(builder, &shape, scalar_guard(context, expr_offset(context, side, -1), sine, negate(m, sine)));
  Scalar *turned = add(m, multiply(m, read_feature(m, value, &shape, feature), cosine),
                       multiply(m, read_feature(m, value, &shape, partner), sine));
  return build_map(builder, &shape, scalar_convert(context, value->type, turned));
}

Value *tensor_rotate(Builder *builder, Value *value, const Rotation *rotation) {
  if (!check_tables(builder, value, rotation)) return NULL;
  Value *turned = rotate_pairs(builder, value, rotation);
  Expr *start = turned->shape.extents[ATTENTION_FEATURE];
  Span rest = {start, expr_subtract(builder->context, value->shape.extents[ATTENTION_FEATURE], start), 1};
  Value *parts[] = {turned, tensor_slice_axis(builder, value, ATTENTION_FEATURE, rest)};
  return parts[1] ? tensor_concatenate(builder, COUNT_OF(parts), parts, ATTENTION_FEATURE) : NULL;
}
