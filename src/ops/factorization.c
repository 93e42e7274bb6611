// Step k finishes row and column k, and subtracts a matrix of rank 1 from the block that lies beyond them.
#include "ops/factorization.h"

#include <float.h>

#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/check.h"
#include "ops/matrices.h"
#include "ops/reduction.h"

// The part of each matrix from a row and a column on: a shape, and where its variables point.
typedef struct {
  Shape shape;
  Expr *at[3];
} Corner;

static Corner corner_from(Context *context, ComplexTensor stack, Expr *row, Expr *column) {
  Corner corner = {.shape = stack.real->shape};
  Expr *starts[] = {expr_constant(context, 0), row, column};
  for (int i = 0; i < 3; i++) {
    corner.shape.extents[i] = expr_subtract(context, corner.shape.extents[i], starts[i]);
    corner.at[i] = expr_add(context, starts[i], expr_variable(context, i, corner.shape.extents[i]));
  }
  return corner;
}

// Column k from `row` down.
static Corner column_from(Context *context, ComplexTensor stack, Expr *row, Expr *k) {
  Corner column = corner_from(context, stack, row, k);
  column.shape.rank = 2;
  column.at[2] = k;
  return column;
}

static Shape diagonal_shape(Context *context, ComplexTensor stack) {
  Expr *const *extents = stack.real->shape.extents;
  return (Shape){2, {extents[0], expr_min(context, extents[1], extents[2])}};
}

// vectors[batch, k] = value
static void store_for_step(Builder *builder, ComplexTensor *vectors, Expr *k, Complex value) {
  Shape batch = {1, {vectors->real->shape.extents[0]}};
  Expr *at[] = {*shape_variables(builder->context, &batch), k};
  matrices_store(builder->context, matrices_update(builder, &batch, vectors), at, value, NULL);
}

// The row of the first largest entry of column k, from the diagonal down.
static Expr *choose_pivot(Builder *builder, ComplexTensor a, Expr *k) {
  Context *context = builder->context;
  Corner column = column_from(context, a, k, k);
  Reduction reduction = reduction_over(context, &column.shape, axis_bit(1), false);
  Value *rows = reduction_build_position(builder, &reduction, SCALAR_MAX,
                                         entry_size(context, complex_tensor_read(context, a, column.at)),
                                         scalar_index(context, column.at[1]), false);
  return expr_data(context, scalar_read(context, rows, column.at), a.real->shape.extents[1]);
}

static void swap_rows(Builder *builder, ComplexTensor *a, Expr *first, Expr *second) {
  Context *context = builder->context;
  Shape row = {2, {a->real->shape.extents[0], a->real->shape.extents[2]}};
  Op *update = matrices_update(builder, &row, a);
  Expr **at = shape_variables(context, &row), *places[2][3] = {{at[0], first, at[1]}, {at[0], second, at[1]}};
  for (int i = 0; i < 2; i++)
    matrices_store(context, update, places[i], complex_tensor_read(context, *a, places[!i]), NULL);
}

static void eliminate(Builder *builder, ComplexTensor *a, Expr *k) {
  Context *context = builder->context;
  Expr *next = expr_offset(context, k, 1);
  Corner column = column_from(context, *a, next, k), rest = corner_from(context, *a, next, next);
  Op *update = matrices_update(builder, &column.shape, a);
  Complex pivot = matrix_entry(context, *a, column.at[0], k, k), entry = complex_tensor_read(context, *a, column.at);
  Math m = {context, a->real->type};
  Scalar *is_singular = equals(m, entry_size(context, pivot), 0);
  matrices_store(context, update, column.at,
                 entry_select(context, is_singular, entry, entry_divide(context, entry, pivot)), NULL);
  update = matrices_update(builder, &rest.shape, a);
  entry = entry_subtract_product(context, complex_tensor_read(context, *a, rest.at),
                                 matrix_entry(context, *a, rest.at[0], rest.at[1], k),
                                 matrix_entry(context, *a, rest.at[0], k, rest.at[2]));
  matrices_store(context, update, rest.at, entry, NULL);
}

ComplexTensor tensor_lu(Builder *builder, ComplexTensor a, Value **pivots, Value **failures) {
  Context *context = builder->context;
  if (!check_matrices(builder, "the operand", a, false)) return (ComplexTensor){0};
  ComplexTensor stack = matrices_stack(builder, a, 2);
  Shape diagonals = diagonal_shape(context, stack);
  ComplexTensor initial[] = {stack, {build_map(builder, &diagonals, scalar_bits(context, TYPE_I32, 0)), NULL}};
  Sweep sweep = sweep_begin(builder, diagonals.extents[1], 2, initial);
  ComplexTensor *factors = &sweep.carried[0];
  Expr *k = sweep.loop->counter, *pivot = choose_pivot(&sweep.body, *factors, k);
  Scalar *number = scalar_convert(context, TYPE_I32, scalar_index(context, expr_offset(context, pivot, 1)));
  store_for_step(&sweep.body, &sweep.carried[1], k, (Complex){number, NULL});
  swap_rows(&sweep.body, factors, k, pivot);
  eliminate(&sweep.body, factors, k);
  sweep_finish(builder, &sweep);
  Expr **at = shape_variables(context, &diagonals);
  Math m = {context, stack.real->type};
  Scalar *is_zero = equals(m, entry_size(context, matrix_entry(context, *factors, at[0], at[1], at[1])), 0);
  *pivots = matrices_unstack(builder, sweep.carried[1], a.real).real;
  *failures =
      matrices_unstack(builder, (ComplexTensor){matrices_first_failure(builder, &diagonals, is_zero), NULL}, a.real)
          .real;
  return matrices_unstack(builder, *factors, a.real);
}

// The product of U's diagonal, negated for each swap. It is taken in f64, where partial products have room.
Value *tensor_determinant(Builder *builder, Value *a) {
  Context *context = builder->context;
  if (!check_matrices(builder, "the operand", (ComplexTensor){a, NULL}, true)) return NULL;
  Value *pivots, *failures, *wide = tensor_convert(builder, a, type_computed_in(a->type));
  Value *factors = tensor_lu(builder, (ComplexTensor){wide, NULL}, &pivots, &failures).real;
  if (!factors) return NULL;
  int last = pivots->shape.rank - 1;
  Reduction diagonal = reduction_over(context, &pivots->shape, axis_bit(last), false);
  Expr *k = diagonal.indices[last + 1] = diagonal.indices[last];
  Math m = {context, TYPE_F64};
  Scalar *entry = converted(m, scalar_read(context, factors, diagonal.indices));
  Scalar *stays = is_equal(m, converted(m, scalar_read(context, pivots, diagonal.indices)), plus(m, size_of(m, k), 1));
  return reduction_build(builder, &diagonal, SCALAR_MULTIPLY, choose(m, stays, entry, negate(m, entry)),
                         scalar_convert(context, a->type, scalar_accumulator(context, TYPE_F64, 0)));
}

// The length of each column, as a scalar over the batch. Scaling keeps the squares in range.
static Scalar *column_norm(Builder *builder, ComplexTensor a, const Corner *column) {
  Context *context = builder->context;
  Reduction reduction = reduction_over(context, &column->shape, axis_bit(1), false);
  Complex entry = complex_tensor_read(context, a, column->at);
  Scalar *total = scalar_accumulator(context, a.real->type, 0);
  Math m = {context, a.real->type};
  Scalar *least = number(m, a.real->type == TYPE_F64 ? DBL_MIN : FLT_MIN);
  Value *scales =
      reduction_build(builder, &reduction, SCALAR_MAX, entry_size(context, entry), binary(m, SCALAR_MAX, total, least));
  Scalar *scale = scalar_read(context, scales, column->at);
  entry = entry_divide(context, entry, (Complex){scale, NULL});
  Scalar *square = entry_multiply(context, entry, entry_conjugate(context, entry)).real;
  Value *norms = reduction_build(builder, &reduction, SCALAR_ADD, square, multiply(m, root(m, total), scale));
  return scalar_read(context, norms, column->at);
}

// Replaces column k, from the diagonal down, with the reflector that takes it to beta times a unit vector, and gives
// its tau. A column that is such a vector already stays, with a tau of 0.
static Complex make_reflector(Builder *builder, ComplexTensor *a, ComplexTensor *taus, Expr *k) {
  Context *context = builder->context;
  Corner below = column_from(context, *a, expr_offset(context, k, 1), k), column = column_from(context, *a, k, k);
  Shape batch = {1, {column.shape.extents[0]}};
  Complex alpha = matrix_entry(context, *a, column.at[0], k, k), beta = entry_number(context, *a, 0);
  Scalar *excess = column_norm(builder, *a, &below);
  if (alpha.imaginary) excess = complex_abs(context, (Complex){excess, alpha.imaginary});
  Math m = {context, a->real->type};
  Scalar *stays = equals(m, excess, 0), *norm = complex_abs(context, (Complex){alpha.real, excess});
  // The sign of 1 / x is that of a zero too.
  Scalar *is_negative = is_less(m, divide(m, number(m, 1), alpha.real), number(m, 0));
  beta.real = choose(m, stays, alpha.real, choose(m, is_negative, norm, negate(m, norm)));
  Complex difference = {subtract(m, alpha.real, beta.real), alpha.imaginary};
  Complex tau = entry_divide(context, difference, (Complex){negate(m, beta.real), NULL});
  store_for_step(builder, taus, k, entry_select(context, stays, entry_number(context, *a, 0), tau));
  Value *betas = build_map(builder, &batch, beta.real);
  ComplexTensor divisors =
      complex_tensor_map(builder, &batch, entry_select(context, stays, entry_number(context, *a, 1), difference));
  Op *update = matrices_update(builder, &column.shape, a);
  beta.real = scalar_read(context, betas, column.at);
  Complex scaled = entry_divide(context, complex_tensor_read(context, *a, column.at),
                                complex_tensor_read(context, divisors, column.at));
  matrices_store(context, update, column.at,
                 entry_guard(context, expr_condition_less(context, k, column.at[1]), scaled, beta), NULL);
  return complex_tensor_read(context, *taus, (Expr *[]){column.at[0], k});
}

static Complex reflector_entry(Context *context, ComplexTensor vectors, Expr *batch, Expr *row, Expr *k) {
  return entry_guard(context, expr_condition_less(context, k, row), matrix_entry(context, vectors, batch, row, k),
                     entry_number(context, vectors, 1));
}

// a -= tau v (v* a) from `first_column` on, with the v in column k of `vectors`, which may be `a`.
static void reflect(Builder *builder, ComplexTensor *a, const ComplexTensor *vectors, Complex tau, Expr *k,
                    Expr *first_column) {
  Context *context = builder->context;
  Corner rest = corner_from(context, *a, k, first_column);
  Shape row = {2, {rest.shape.extents[0], a->real->shape.extents[2]}};
  Expr **at = shape_variables(context, &row), *count = expr_offset(context, rest.shape.extents[1], -1);
  Expr *i = expr_add(context, expr_offset(context, k, 1), expr_variable(context, 2, count));
  Complex minus_one = entry_number(context, *a, -1);
  Complex minus_v = entry_multiply(context, minus_one, matrix_entry(context, *vectors, at[0], i, k));
  ComplexTensor sums =
      matrices_subtract_products(builder, &row, count, matrix_entry(context, *a, at[0], k, at[1]),
                                 entry_conjugate(context, minus_v), matrix_entry(context, *a, at[0], i, at[1]));
  sums = complex_tensor_map(builder, &row, entry_multiply(context, tau, complex_tensor_read(context, sums, at)));
  Op *update = matrices_update(builder, &rest.shape, a);
  Complex entry = entry_subtract_product(context, complex_tensor_read(context, *a, rest.at),
                                         reflector_entry(context, *vectors, rest.at[0], rest.at[1], k),
                                         complex_tensor_read(context, sums, (Expr *[]){rest.at[0], rest.at[2]}));
  matrices_store(context, update, rest.at, entry, NULL);
}

ComplexTensor tensor_qr(Builder *builder, ComplexTensor a, ComplexTensor *taus) {
  Context *context = builder->context;
  if (!check_matrices(builder, "the operand", a, false)) return (ComplexTensor){0};
  ComplexTensor stack = matrices_stack(builder, a, 2);
  Shape diagonals = diagonal_shape(context, stack);
  ComplexTensor initial[] = {stack, complex_tensor_map(builder, &diagonals, entry_number(context, stack, 0))};
  Sweep sweep = sweep_begin(builder, diagonals.extents[1], 2, initial);
  ComplexTensor *factors = &sweep.carried[0];
  Expr *k = sweep.loop->counter;
  Complex tau = make_reflector(&sweep.body, factors, &sweep.carried[1], k);
  reflect(&sweep.body, factors, factors, entry_conjugate(context, tau), k, expr_offset(context, k, 1));
  sweep_finish(builder, &sweep);
  *taus = matrices_unstack(builder, sweep.carried[1], a.real);
  return matrices_unstack(builder, *factors, a.real);
}

static bool check_reflectors(Builder *builder, ComplexTensor vectors, ComplexTensor taus) {
  Context *context = builder->context;
  if (!check_matrices(builder, "the reflectors", vectors, false) || !check_like(builder, "the scales", taus, vectors))
    return false;
  const Shape *shape = &vectors.real->shape;
  Shape expected = *shape;
  int last = --expected.rank - 1;
  if (taus.real->shape.rank == expected.rank) expected.extents[last] = taus.real->shape.extents[last];
  Expr *rows = shape->extents[last], *columns = shape->extents[last + 1];
  Expr *fits =
      expr_min(context, expr_subtract(context, rows, columns), expr_subtract(context, columns, expected.extents[last]));
  return check_extents(builder, "the scales", &taus.real->shape, &expected) &&
         require_that(builder, fits, "expected no more scales than columns, nor columns than rows, found %s and %s",
                      describe_shape(context, &expected), describe_shape(context, shape));
}

// Going from the last reflector to the first, each leaves the columns before its own as they are.
ComplexTensor tensor_reflector_product(Builder *builder, ComplexTensor vectors, ComplexTensor taus) {
  Context *context = builder->context;
  if (!check_reflectors(builder, vectors, taus)) return (ComplexTensor){0};
  ComplexTensor stack = matrices_stack(builder, vectors, 2);
  taus = matrices_stack(builder, taus, 1);
  Expr **at = shape_variables(context, &stack.real->shape), *count = taus.real->shape.extents[1];
  Complex unit = entry_guard(context, expr_condition_equal(context, at[1], at[2]), entry_number(context, stack, 1),
                             entry_number(context, stack, 0));
  ComplexTensor identity = complex_tensor_map(builder, &stack.real->shape, unit);
  Sweep sweep = sweep_begin(builder, count, 1, &identity);
  Expr *k = expr_subtract(context, expr_offset(context, count, -1), sweep.loop->counter);
  reflect(&sweep.body, &sweep.carried[0], &stack, complex_tensor_read(context, taus, (Expr *[]){at[0], k}), k, k);
  sweep_finish(builder, &sweep);
  return matrices_unstack(builder, sweep.carried[0], vectors.real);
}
