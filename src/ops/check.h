// The checks that tensor operations share. An operation reports bad operands at its builder's location and returns NULL
// or false. What only the sizes of the inputs can decide becomes a `require`.
#pragma once

#include "ir/builder.h"

// Reports an error, and gives NULL, which is also false. A macro, so that static analysis sees that.
#define REJECT(builder, ...) (error_at((builder)->context, (builder)->location, __VA_ARGS__), NULL)

// As build_require, with a formatted message.
MUST_USE bool require_that(Builder *builder, Expr *condition, const char *format, ...) PRINTF_LIKE(3, 4);

// For messages, in the scratch arena: `2 * batch` and `[2 * batch, 3]`.
const char *describe_extent(Context *context, const Expr *extent);
const char *describe_shape(Context *context, const Shape *shape);

// Of the expression written out as a tree. Counting stops once it is no longer tractable.
int extent_node_count(const Expr *extent);
// Whether a size is small enough, as an expression, to compute with: a chain of products can double it at every step.
bool extent_is_tractable(const Expr *extent);
// Of two extents that are required to be equal, the one to go on with.
Expr *extent_simpler(Expr *left, Expr *right);

MUST_USE bool check_rank(Builder *builder, int64_t rank);
// Extents are at least 0, and their product is within MAX_EXTENT as far as that is known before a run.
MUST_USE bool check_shape(Builder *builder, const Shape *shape);
// `subject` names what is checked: "the bias".
MUST_USE bool check_type(Builder *builder, const char *subject, const Value *value, ElementType expected);
// That `value` has the type and the rank of `model`.
MUST_USE bool check_alike(Builder *builder, const char *subject, const Value *value, const Value *model);
MUST_USE bool check_signed(Builder *builder, const char *subject, const Value *value);
MUST_USE bool check_extent(Builder *builder, const char *subject, Expr *found, Expr *expected);
MUST_USE bool check_extents(Builder *builder, const char *subject, const Shape *found, const Shape *expected);
// That `found` has the rank of `bound`, and no greater extent.
MUST_USE bool check_fits_within(Builder *builder, const char *subject, const Shape *found, const Shape *bound);
MUST_USE bool check_padding(Builder *builder, const Expr *amount);
// That `extent` splits into a valid number of equal groups.
MUST_USE bool check_divides(Builder *builder, const char *subject, Expr *extent, int64_t group_count);
// That a bool without variables is true: an error now if it is constant, and otherwise of the run.
MUST_USE bool check_truth(Builder *builder, Scalar *holds, const char *message);
// Fails the run unless every element of `holds`, a bool over the variables of `shape`, is true.
void check_elements(Builder *builder, const Shape *shape, Scalar *holds, const char *format, ...) PRINTF_LIKE(4, 5);
// Fails the run unless all the integers in `value` are from `least` to `most`. `subject` is plural.
void check_between(Builder *builder, const char *subject, Value *value, Expr *least, Expr *most);
