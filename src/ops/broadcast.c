#include "ops/broadcast.h"

#include "ops/check.h"
#include "ops/view.h"
#include "support/integers.h"

static Expr *condition_is_one(Context *context, Expr *extent) {
  return expr_condition_equal(context, extent, expr_constant(context, 1));
}

// min(n, 512) is 1 exactly when n is, so neither can stretch to the other. Position tables are sliced like this.
static bool is_capped(const Expr *capped, const Expr *extent) {
  if (capped->kind != EXPR_MIN || capped->count != 2) return false;
  Expr *const *sides = capped->operands;
  return (sides[0] == extent && sides[1]->bounds.min > 1) || (sides[1] == extent && sides[0]->bounds.min > 1);
}

static bool may_stretch(Context *context, Expr *extent, Expr *other) {
  if (extent == other || expr_is(other, 1) || is_capped(extent, other) || is_capped(other, extent)) return false;
  return !expr_never_holds(context, condition_is_one(context, extent));
}

// The condition that `extent` broadcasts to `target`.
static Expr *condition_fits(Context *context, Expr *extent, Expr *target) {
  Expr *equal = expr_condition_equal(context, extent, target);
  return may_stretch(context, extent, target) ? expr_max(context, equal, condition_is_one(context, extent)) : equal;
}

static Expr *whichever_is_not_one(Context *context, Expr *left, Expr *right) {
  Expr *first = left->id < right->id ? left : right, *second = first == left ? right : left;
  return expr_select(context, condition_is_one(context, first), second, first);
}

// Whether `joined` came from broadcasting `extent` with others. Without this, every layer would nest another select.
static bool has_absorbed(Context *context, Expr *joined, Expr *extent) {
  if (joined == extent) return true;
  if (joined->kind != EXPR_SELECT) return false;
  Expr *left = joined->operands[1], *right = joined->operands[2];
  return joined == whichever_is_not_one(context, left, right) &&
         (has_absorbed(context, left, extent) || has_absorbed(context, right, extent));
}

static Expr *join_extents(Context *context, Expr *left, Expr *right) {
  if (expr_is(left, 1) || has_absorbed(context, right, left)) return right;
  if (expr_is(right, 1) || has_absorbed(context, left, right)) return left;
  bool left_may_stretch = may_stretch(context, left, right), right_may_stretch = may_stretch(context, right, left);
  if (left_may_stretch && right_may_stretch) return whichever_is_not_one(context, left, right);
  return left_may_stretch ? right : right_may_stretch ? left : extent_simpler(left, right);
}

// The extent that lines up with `axis` of a shape of `rank`.
static Expr *aligned_extent(Context *context, const Shape *shape, int rank, int axis) {
  axis -= rank - shape->rank;
  return axis < 0 ? expr_constant(context, 1) : shape->extents[axis];
}

bool broadcast_include(Builder *builder, Shape *shape, const Shape *other) {
  Context *context = builder->context;
  Shape joined = {.rank = (int)max_of(shape->rank, other->rank)};
  for (int i = 0; i < joined.rank; i++) {
    Expr *left = aligned_extent(context, shape, joined.rank, i),
         *right = aligned_extent(context, other, joined.rank, i);
    joined.extents[i] = join_extents(context, left, right);
    if (left == right || expr_is(left, 1) || expr_is(right, 1)) continue;
    Expr *fits = expr_max(context, condition_fits(context, left, right), condition_fits(context, right, left));
    if (!require_that(builder, fits, "expected shapes that broadcast, found %s and %s", describe_shape(context, shape),
                      describe_shape(context, other))) {
      return false;
    }
  }
  bool is_new = !shape_equal(&joined, shape) && !shape_equal(&joined, other);
  *shape = joined;
  return !is_new || check_shape(builder, shape);
}

bool check_broadcasts_to(Builder *builder, const char *subject, const Value *value, const Shape *shape) {
  Context *context = builder->context;
  Expr *fits = expr_constant(context, value->shape.rank <= shape->rank ? 0 : -1);
  for (int i = 0; i < shape->rank; i++) {
    Expr *extent = aligned_extent(context, &value->shape, shape->rank, i);
    if (!expr_is(extent, 1)) fits = expr_min(context, fits, condition_fits(context, extent, shape->extents[i]));
  }
  return require_that(builder, fits, "expected %s to broadcast to %s, found shape %s", subject,
                      describe_shape(context, shape), describe_shape(context, &value->shape));
}

Expr *broadcast_index(Context *context, Expr *index, Expr *extent, Expr *stretched) {
  if (expr_is(extent, 1)) return expr_constant(context, 0);
  return may_stretch(context, extent, stretched) ? expr_min(context, index, expr_offset(context, extent, -1)) : index;
}

Scalar *broadcast_read(Context *context, Value *value, const Shape *shape) {
  Expr *indices[MAX_RANK];
  for (int i = 0, axis = shape->rank - value->shape.rank; i < value->shape.rank; i++, axis++) {
    Expr *variable = expr_variable(context, axis, shape->extents[axis]);
    indices[i] = broadcast_index(context, variable, value->shape.extents[i], shape->extents[axis]);
  }
  return scalar_read(context, value, indices);
}

Scalar *broadcast_read_widened(Context *context, Value *value, const Shape *shape) {
  return scalar_convert(context, type_computed_in(value->type), broadcast_read(context, value, shape));
}

Scalar *broadcast_tabulate(Builder *builder, const Shape *shape, Scalar *element) {
  if (!element->variables) return element;
  Shape used = *shape;
  for (int i = 0; i < used.rank; i++) {
    if (!(element->variables & variable_bit(i))) used.extents[i] = expr_constant(builder->context, 1);
  }
  return broadcast_read(builder->context, build_map(builder, &used, element), shape);
}

bool broadcast_operands(Builder *builder, int count, Value *const *operands, Shape *shape, Scalar **elements) {
  *shape = operands[0]->shape;
  for (int i = 1; i < count; i++) {
    if (!broadcast_include(builder, shape, &operands[i]->shape)) return false;
  }
  for (int i = 0; i < count; i++) elements[i] = broadcast_read(builder->context, operands[i], shape);
  return true;
}

Value *tensor_broadcast(Builder *builder, Value *value, const Shape *shape) {
  Shape joined = value->shape;
  if (!check_shape(builder, shape) || !broadcast_include(builder, &joined, shape)) return NULL;
  if (shape_equal(&joined, &value->shape)) return value;
  return build_map(builder, &joined, broadcast_read(builder->context, value, &joined));
}

Value *tensor_broadcast_along(Builder *builder, Value *value, const Shape *shape, const int *axes) {
  Context *context = builder->context;
  if (!check_shape(builder, shape)) return NULL;
  Expr *indices[MAX_RANK];
  for (int i = 0; i < value->shape.rank; i++) {
    Expr *extent = value->shape.extents[i], *target = shape->extents[axes[i]];
    if (!require_that(builder, condition_fits(context, extent, target),
                      "expected dimension %d of %s to broadcast to dimension %d of %s", i,
                      describe_shape(context, &value->shape), axes[i], describe_shape(context, shape))) {
      return NULL;
    }
    indices[i] = broadcast_index(context, expr_variable(context, axes[i], target), extent, target);
  }
  return build_map(builder, shape, scalar_read(context, value, indices));
}

Value *tensor_convert(Builder *builder, Value *value, ElementType type) {
  if (value->type == type) return value;
  Scalar *element = broadcast_read(builder->context, value, &value->shape);
  return build_map(builder, &value->shape, scalar_convert(builder->context, type, element));
}

Value *tensor_iota(Builder *builder, ElementType type, const Shape *shape, int axis) {
  Context *context = builder->context;
  Scalar *index = scalar_index(context, expr_variable(context, axis, shape->extents[axis]));
  return build_map(builder, shape, scalar_convert(context, type, index));
}

Value *tensor_add_bias(Builder *builder, Value *value, Value *bias) {
  if (!bias) return value;
  Context *context = builder->context;
  const Shape *shape = &value->shape;
  if (!check_type(builder, "the bias", bias, value->type)) return NULL;
  bias = tensor_conform(builder, "the bias", bias,
                        &(Shape){1, {aligned_extent(context, shape, shape->rank, shape->rank - 1)}});
  if (!bias || !check_broadcasts_to(builder, "the bias", bias, shape)) return NULL;
  return build_map(
      builder, shape,
      scalar_binary(context, SCALAR_ADD, broadcast_read(context, value, shape), broadcast_read(context, bias, shape)));
}
