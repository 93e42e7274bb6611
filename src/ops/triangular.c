// Views turn every case into one: substitution with a lower triangle on the left, and the upper Cholesky factor. Both
// make one row in each step, from a product of a vector with the rows above it.
#include "ops/triangular.h"

#include <math.h>

#include "ops/arithmetic.h"
#include "ops/check.h"
#include "ops/matrices.h"

// The entries of each matrix's row, as a shape.
static Shape row_shape(ComplexTensor stack) {
  return (Shape){2, {stack.real->shape.extents[0], stack.real->shape.extents[2]}};
}

// x[k] = (b[k] - the sum over j < k of a[k, j] x[j]) / a[k, k]
static ComplexTensor substitute(Builder *builder, ComplexTensor a, ComplexTensor b, bool has_unit_diagonal) {
  Context *context = builder->context;
  Shape row = row_shape(b);
  Sweep sweep = sweep_begin(builder, b.real->shape.extents[1], 1, &b);
  ComplexTensor *x = &sweep.carried[0];
  Expr **at = shape_variables(context, &row), *k = sweep.loop->counter, *j = expr_variable(context, 2, k);
  ComplexTensor rest =
      matrices_subtract_products(&sweep.body, &row, k, matrix_entry(context, *x, at[0], k, at[1]),
                                 matrix_entry(context, a, at[0], k, j), matrix_entry(context, *x, at[0], j, at[1]));
  Complex solved = complex_tensor_read(context, rest, at);
  if (!has_unit_diagonal) solved = entry_divide(context, solved, matrix_entry(context, a, at[0], k, k));
  matrices_store(context, matrices_update(&sweep.body, &row, x), (Expr *[]){at[0], k, at[1]}, solved, NULL);
  sweep_finish(builder, &sweep);
  return *x;
}

// Reverses dimensions 1 to `last`.
static ComplexTensor reverse(Builder *builder, ComplexTensor stack, int last) {
  Context *context = builder->context;
  const Shape *shape = &stack.real->shape;
  Expr **at = shape_variables(context, shape);
  for (int i = 1; i <= last; i++) at[i] = expr_subtract(context, expr_offset(context, shape->extents[i], -1), at[i]);
  return complex_tensor_map(builder, shape, complex_tensor_read(context, stack, at));
}

static ComplexTensor conjugate(Builder *builder, ComplexTensor stack) {
  Context *context = builder->context;
  Complex entry = complex_tensor_read(context, stack, shape_variables(context, &stack.real->shape));
  return complex_tensor_map(builder, &stack.real->shape, entry_conjugate(context, entry));
}

static bool check_system(Builder *builder, ComplexTensor a, ComplexTensor b, bool is_on_left) {
  if (!check_matrices(builder, "the coefficients", a, true) || !check_like(builder, "the right-hand side", b, a))
    return false;
  Shape expected = a.real->shape;
  int free_axis = expected.rank - (is_on_left ? 1 : 2);
  if (b.real->shape.rank == expected.rank) expected.extents[free_axis] = b.real->shape.extents[free_axis];
  return check_extents(builder, "the right-hand side", &b.real->shape, &expected);
}

ComplexTensor tensor_triangular_solve(Builder *builder, ComplexTensor a, ComplexTensor b, TriangularSystem system) {
  if (!check_system(builder, a, b, system.is_on_left)) return (ComplexTensor){0};
  // Transposing x op(a) = b puts the coefficients on the left.
  bool is_transposed = system.is_transposed == system.is_on_left, is_upper = system.is_lower == is_transposed;
  ComplexTensor x = matrices_stack(builder, b, 2);
  a = matrices_stack(builder, a, 2);
  if (system.is_conjugated) a = conjugate(builder, a);
  if (is_transposed) a = matrices_transpose(builder, a);
  if (!system.is_on_left) x = matrices_transpose(builder, x);
  if (is_upper) {
    a = reverse(builder, a, 2);
    x = reverse(builder, x, 1);
  }
  x = substitute(builder, a, x, system.has_unit_diagonal);
  if (is_upper) x = reverse(builder, x, 1);
  return matrices_unstack(builder, system.is_on_left ? x : matrices_transpose(builder, x), b.real);
}

// u[k] = r / sqrt(r[k]), where r = a[k] - the sum over j < k of conj(u[j, k]) u[j]
static ComplexTensor factor_upper(Builder *builder, ComplexTensor a) {
  Context *context = builder->context;
  Shape row = row_shape(a);
  Sweep sweep = sweep_begin(builder, row.extents[1], 1, &a);
  ComplexTensor *u = &sweep.carried[0];
  Expr **at = shape_variables(context, &row), *k = sweep.loop->counter, *j = expr_variable(context, 2, k);
  ComplexTensor rest = matrices_subtract_products(&sweep.body, &row, k, matrix_entry(context, *u, at[0], k, at[1]),
                                                  entry_conjugate(context, matrix_entry(context, *u, at[0], j, k)),
                                                  matrix_entry(context, *u, at[0], j, at[1]));
  Complex diagonal = entry_number(context, a, 0);
  diagonal.real = scalar_unary(context, SCALAR_SQRT, scalar_read(context, rest.real, (Expr *[]){at[0], k}));
  Complex beyond = entry_divide(context, complex_tensor_read(context, rest, at), (Complex){diagonal.real, NULL});
  matrices_store(context, matrices_update(&sweep.body, &row, u), (Expr *[]){at[0], k, at[1]},
                 entry_guard(context, expr_condition_less(context, k, at[1]), beyond, diagonal),
                 expr_subtract(context, at[1], k));
  sweep_finish(builder, &sweep);
  return *u;
}

ComplexTensor tensor_cholesky_in_place(Builder *builder, ComplexTensor a, bool is_lower, Value **failures) {
  Context *context = builder->context;
  if (!check_matrices(builder, "the operand", a, true)) return (ComplexTensor){0};
  ComplexTensor stack = matrices_stack(builder, a, 2);
  stack = factor_upper(builder, is_lower ? matrices_transpose(builder, stack) : stack);
  Shape diagonals = row_shape(stack);
  Expr **at = shape_variables(context, &diagonals);
  Scalar *root = matrix_entry(context, stack, at[0], at[1], at[1]).real;
  Math m = {context, root->type};
  Scalar *fails = scalar_unary(context, SCALAR_NOT, is_above(m, root, 0));
  *failures =
      matrices_unstack(builder, (ComplexTensor){matrices_first_failure(builder, &diagonals, fails), NULL}, a.real).real;
  return matrices_unstack(builder, is_lower ? matrices_transpose(builder, stack) : stack, a.real);
}

ComplexTensor tensor_cholesky(Builder *builder, ComplexTensor a, bool is_lower) {
  Context *context = builder->context;
  Value *failures;
  ComplexTensor both = tensor_cholesky_in_place(builder, a, is_lower, &failures);
  if (!both.real) return both;
  const Shape *shape = &both.real->shape;
  Expr **at = shape_variables(context, shape),
       *below = expr_subtract(context, at[shape->rank - 2], at[shape->rank - 1]);
  Complex entry = entry_guard(context, is_lower ? below : expr_scale(context, below, -1),
                              complex_tensor_read(context, both, at), entry_number(context, both, 0));
  Math m = {context, a.real->type};
  Scalar *succeeded = equals((Math){context, TYPE_I32}, scalar_read(context, failures, at), 0), *nan = number(m, NAN);
  return complex_tensor_map(builder, shape, entry_select(context, succeeded, entry, (Complex){nan, nan}));
}
