#include "ops/check.h"

#include <inttypes.h>

#include "ir/print.h"
#include "support/integers.h"

enum { MAX_EXTENT_NODES = 1024, MAX_PRODUCT_TERMS = 4096 };

bool require_that(Builder *builder, Expr *condition, const char *format, ...) {
  if (expr_always_holds(builder->context, condition)) return true;
  va_list arguments;
  va_start(arguments, format);
  const char *message = arena_format_list(&builder->context->arena, format, arguments);
  va_end(arguments);
  return build_require(builder, condition, message);
}

const char *describe_extent(Context *context, const Expr *extent) {
  if (!extent_is_tractable(extent)) return "...";
  Text text = {.arena = &context->scratch};
  print_expr(&text, extent);
  return text_string(&text);
}

const char *describe_shape(Context *context, const Shape *shape) {
  Text text = {.arena = &context->scratch};
  text_print(&text, "[");
  for (int i = 0; i < shape->rank; i++)
    text_print(&text, "%s%s", i ? ", " : "", describe_extent(context, shape->extents[i]));
  text_print(&text, "]");
  return text_string(&text);
}

// What is left of `budget` after paying 1 for each node of the expression, written out as a tree.
static int spend_on_nodes(const Expr *expr, int budget) {
  budget--;
  for (int i = 0; i < expr->count && budget >= 0; i++) budget = spend_on_nodes(expr->operands[i], budget);
  return budget;
}

int extent_node_count(const Expr *extent) { return MAX_EXTENT_NODES - spend_on_nodes(extent, MAX_EXTENT_NODES); }

bool extent_is_tractable(const Expr *extent) { return extent_node_count(extent) <= MAX_EXTENT_NODES; }

Expr *extent_simpler(Expr *left, Expr *right) {
  if (expr_is_constant(left) || expr_is_constant(right)) return expr_is_constant(left) ? left : right;
  return right->depth < left->depth ? right : left;
}

bool check_rank(Builder *builder, int64_t rank) {
  return rank <= MAX_RANK || REJECT(builder, "expected at most %d dimensions, found %" PRId64, MAX_RANK, rank);
}

// An extent that is a multiple of a symbol is either 0 or at least that multiple.
static int64_t least_nonzero_value(const Expr *extent) {
  bool is_multiple = extent->kind == EXPR_SUM && extent->count == 1 && !extent->value;
  return max_of(is_multiple ? extent->coefficients[0] : extent->bounds.min, 1);
}

bool check_shape(Builder *builder, const Shape *shape) {
  Context *context = builder->context;
  int64_t element_count = 1, term_count = 1;
  for (int i = 0; i < shape->rank; i++) {
    Expr *extent = shape->extents[i];
    if (!extent_is_tractable(extent)) {
      return REJECT(builder, "the size of dimension %d takes more than %d terms to express; fix the input sizes", i,
                    MAX_EXTENT_NODES);
    }
    if (extent->bounds.min < 0 &&
        !require_that(builder, extent, "expected no negative size, found shape %s", describe_shape(context, shape))) {
      return false;
    }
    element_count = saturating_multiply(element_count, least_nonzero_value(extent));
    if (extent->kind == EXPR_SUM) term_count = saturating_multiply(term_count, extent->count + (extent->value != 0));
  }
  if (term_count > MAX_PRODUCT_TERMS) {
    return REJECT(builder, "the number of elements takes more than %d terms to express; fix the input sizes",
                  MAX_PRODUCT_TERMS);
  }
  return element_count <= MAX_EXTENT || REJECT(builder, "expected at most %" PRId64 " elements, found shape %s",
                                               MAX_EXTENT, describe_shape(context, shape));
}

bool check_type(Builder *builder, const char *subject, const Value *value, ElementType expected) {
  return value->type == expected || REJECT(builder, "expected %s to have type %s, found %s", subject,
                                           type_info[expected].spelling, type_info[value->type].spelling);
}

bool check_alike(Builder *builder, const char *subject, const Value *value, const Value *model) {
  if (!check_type(builder, subject, value, model->type)) return false;
  return value->shape.rank == model->shape.rank ||
         REJECT(builder, "expected %s to have %d dimensions, found shape %s", subject, model->shape.rank,
                describe_shape(builder->context, &value->shape));
}

bool check_signed(Builder *builder, const char *subject, const Value *value) {
  return type_is_signed(value->type) ||
         REJECT(builder, "expected signed integers as %s, found %s", subject, type_info[value->type].spelling);
}

bool check_extent(Builder *builder, const char *subject, Expr *found, Expr *expected) {
  Context *context = builder->context;
  return found == expected ||
         require_that(builder, expr_condition_equal(context, found, expected), "expected %s to be %s, found %s",
                      subject, describe_extent(context, expected), describe_extent(context, found));
}

bool check_extents(Builder *builder, const char *subject, const Shape *found, const Shape *expected) {
  if (shape_equal(found, expected)) return true;
  Context *context = builder->context;
  Expr *equal = expr_constant(context, found->rank == expected->rank ? 0 : -1);
  for (int i = 0; i < min_of(found->rank, expected->rank); i++) {
    equal = expr_min(context, equal, expr_condition_equal(context, found->extents[i], expected->extents[i]));
  }
  return require_that(builder, equal, "expected %s to have shape %s, found %s", subject,
                      describe_shape(context, expected), describe_shape(context, found));
}

bool check_fits_within(Builder *builder, const char *subject, const Shape *found, const Shape *bound) {
  Context *context = builder->context;
  Expr *fits = expr_constant(context, found->rank == bound->rank ? 0 : -1);
  for (int i = 0; i < min_of(found->rank, bound->rank); i++)
    fits = expr_min(context, fits, expr_subtract(context, bound->extents[i], found->extents[i]));
  return require_that(builder, fits, "expected %s to fit within %s, found shape %s", subject,
                      describe_shape(context, bound), describe_shape(context, found));
}

bool check_padding(Builder *builder, const Expr *amount) {
  return (amount->bounds.min <= MAX_EXTENT && amount->bounds.max >= -MAX_EXTENT) ||
         REJECT(builder, "expected padding of at most %" PRId64 " elements, found %s", MAX_EXTENT,
                describe_extent(builder->context, amount));
}

bool check_divides(Builder *builder, const char *subject, Expr *extent, int64_t group_count) {
  Context *context = builder->context;
  if (group_count < 1 || group_count > MAX_EXTENT) {
    return REJECT(builder, "expected from 1 to %" PRId64 " groups, found %" PRId64, MAX_EXTENT, group_count);
  }
  Expr *remainder = expr_modulo(context, extent, expr_constant(context, group_count));
  return require_that(builder, expr_scale(context, remainder, -1),
                      "expected %s that divide into %" PRId64 " groups, found %s", subject, group_count,
                      describe_extent(context, extent));
}

bool check_truth(Builder *builder, Scalar *holds, const char *message) {
  Expr *condition = scalar_as_condition(builder->context, holds);
  if (condition) return require_that(builder, condition, "%s", message);
  check_elements(builder, &(Shape){0}, holds, "%s", message);
  return true;
}

void check_elements(Builder *builder, const Shape *shape, Scalar *holds, const char *format, ...) {
  Context *context = builder->context;
  Scalar *all = scalar_accumulator(context, TYPE_BOOL, 0);
  Accumulator accumulator = {scalar_bits(context, TYPE_BOOL, 1), scalar_binary(context, SCALAR_AND, all, holds)};
  Value *verdict = shape->rank
                       ? build_reduction(builder, &(Shape){0}, shape->rank, shape->extents, 1, &accumulator, all)
                       : build_map(builder, shape, holds);
  va_list arguments;
  va_start(arguments, format);
  const char *message = arena_format_list(&context->arena, format, arguments);
  va_end(arguments);
  build_check(builder, verdict, message);
}

void check_between(Builder *builder, const char *subject, Value *value, Expr *least, Expr *most) {
  Context *context = builder->context;
  Scalar *element =
      scalar_convert(context, TYPE_I64, scalar_read(context, value, shape_variables(context, &value->shape)));
  Scalar *is_within = scalar_binary(context, SCALAR_AND,
                                    scalar_binary(context, SCALAR_LESS_EQUAL, scalar_index(context, least), element),
                                    scalar_binary(context, SCALAR_LESS_EQUAL, element, scalar_index(context, most)));
  check_elements(builder, &value->shape, is_within, "expected %s from %s to %s, found one out of range", subject,
                 describe_extent(context, least), describe_extent(context, most));
}
