// Factorisations and solvers, as ops and as JAX's calls to LAPACK, and Fourier transforms.
#include <inttypes.h>

#include "import/stablehlo/tables.h"
#include "ops/factorization.h"
#include "ops/fft.h"
#include "ops/matrices.h"
#include "ops/triangular.h"
#include "support/integers.h"

static ComplexTensor operand(const Operation *op, int number) {
  return (ComplexTensor){op->operands[number].value, op->operands[number].imaginary};
}

static bool give(Operation *op, int number, ComplexTensor result) {
  op->results[number] = (Imported){.value = result.real, .imaginary = result.imaginary};
  return result.real;
}

static bool import_cholesky(Operation *op) {
  return give(op, 0, tensor_cholesky(op->builder, operand(op, 0), operation_integer(op, "lower", false)));
}

static bool import_triangular_solve(Operation *op) {
  enum { NO_TRANSPOSE, TRANSPOSE, ADJOINT };
  int transpose = operation_choice(op, "transpose_a", (const char *[]){"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT", NULL});
  TriangularSystem system = {.is_on_left = operation_integer(op, "left_side", false),
                             .is_lower = operation_integer(op, "lower", false),
                             .has_unit_diagonal = operation_integer(op, "unit_diagonal", false),
                             .is_transposed = transpose != NO_TRANSPOSE,
                             .is_conjugated = transpose == ADJOINT};
  return give(op, 0, tensor_triangular_solve(op->builder, operand(op, 0), operand(op, 1), system));
}

// LAPACK takes column-major matrices, one after another. With another layout it would see other matrices.
static bool check_layout(Operation *op, const char *name) {
  const MlirAttribute *layouts = operation_attribute(op, name);
  MlirIntegers order;
  bool is_valid =
      layouts && layouts->items.count && mlir_as_integers(&op->context->scratch, layouts->items.items[0], &order);
  for (int i = 0; is_valid && i < order.count; i++) is_valid = order.items[i] == order.count - 1 - (i < 2 ? !i : i);
  return is_valid || REJECT(op->builder, "expected column-major matrices in %s, found %s", name,
                            layouts ? "another layout" : "no layout");
}

static bool check_layouts(Operation *op) {
  return check_layout(op, "operand_layouts") && check_layout(op, "result_layouts");
}

// One of LAPACK's options, which are letters.
static bool read_letter(Operation *op, const char *name, const char *choices, char *letter) {
  const MlirAttribute *options = operation_attribute(op, "mhlo.backend_config");
  int64_t code = 0;
  if (!mlir_as_integer(mlir_field(options ? options : operation_attribute(op, "backend_config"), name), &code))
    return REJECT(op->builder, "expected the option `%s` in the backend_config, found none", name);
  for (; (*letter = *choices); choices++)
    if (*letter == code) return true;
  return REJECT(op->builder, "expected the code of one of LAPACK's letters as `%s`, found %" PRId64, name, code);
}

static bool import_potrf(Operation *op) {
  char triangle;
  return check_layouts(op) && read_letter(op, "uplo", "LU", &triangle) &&
         give(op, 0, tensor_cholesky_in_place(op->builder, operand(op, 0), triangle == 'L', &op->results[1].value));
}

// Some versions of JAX pass a third operand, alpha, by which the right-hand side is scaled. Shapes have rank 1.
static bool scale_by_alpha(Operation *op, ComplexTensor *b) {
  if (op->operand_count < 3 || op->inputs[2]->shape.rank > 0) return true;
  if (!check_like(op->builder, "alpha", operand(op, 2), *b)) return false;
  const Shape *shape = &b->real->shape;
  Complex entry = complex_tensor_read(op->context, *b, shape_variables(op->context, shape));
  *b = complex_tensor_map(op->builder, shape,
                          entry_multiply(op->context, entry, complex_tensor_read(op->context, operand(op, 2), NULL)));
  return true;
}

static bool import_trsm(Operation *op) {
  char side, triangle, diagonal, transpose;
  ComplexTensor b = operand(op, 1);
  if (!check_layouts(op) || !read_letter(op, "side", "LR", &side) || !read_letter(op, "uplo", "LU", &triangle) ||
      !read_letter(op, "diag", "NU", &diagonal) || !read_letter(op, "trans_x", "NTC", &transpose) ||
      !check_matrices(op->builder, "the right-hand side", b, false) || !scale_by_alpha(op, &b)) {
    return false;
  }
  TriangularSystem system = {side == 'L', triangle == 'L', diagonal == 'U', transpose != 'N', transpose == 'C'};
  return give(op, 0, tensor_triangular_solve(op->builder, operand(op, 0), b, system));
}

static bool import_getrf(Operation *op) {
  return check_layouts(op) &&
         give(op, 0, tensor_lu(op->builder, operand(op, 0), &op->results[1].value, &op->results[2].value));
}

static bool import_geqrf(Operation *op) {
  ComplexTensor taus;
  return check_layouts(op) && give(op, 0, tensor_qr(op->builder, operand(op, 0), &taus)) && give(op, 1, taus);
}

static bool import_orgqr(Operation *op) {
  return check_layouts(op) && give(op, 0, tensor_reflector_product(op->builder, operand(op, 0), operand(op, 1)));
}

static bool import_fft(Operation *op) {
  static const char *const kinds[] = {
      [FFT_FORWARD] = "FFT", [FFT_INVERSE] = "IFFT", [FFT_REAL_FORWARD] = "RFFT", [FFT_REAL_INVERSE] = "IRFFT", NULL};
  MlirIntegers lengths;
  if (!operation_required(op, "fft_type") || !operation_integers(op, "fft_length", &lengths)) return false;
  FftKind kind = (FftKind)operation_choice(op, "fft_type", kinds);
  ComplexTensor input = operand(op, 0);
  bool takes_reals = kind == FFT_REAL_FORWARD;
  if (!type_is_float(input.real->type) || !input.imaginary != takes_reals) {
    return REJECT(op->builder, "expected %s for %s, found %s", takes_reals ? "floats" : "complex numbers", kinds[kind],
                  operation_operand_type(op, 0)->element_text);
  }
  const Shape *shape = &input.real->shape;
  int most = (int)min_of(shape->rank, 3);
  if (lengths.count < 1 || lengths.count > most)
    return REJECT(op->builder, "expected from 1 to %d lengths in fft_length, found %d", most, lengths.count);
  return give(op, 0, tensor_fft(op->builder, input, kind, lengths.count, lengths.items));
}

// Further operands are the shapes of the results, where those are symbolic.
#define LAPACK_ROW(routine, operands, results, import) \
  {"@lapack_" routine "_ffi", AT_LEAST(operands), results, 0, COMPLEX_TENSORS, import, 0}
#define LAPACK_ROWS(real, complex, ...)                                                                       \
  LAPACK_ROW("s" real, __VA_ARGS__), LAPACK_ROW("d" real, __VA_ARGS__), LAPACK_ROW("c" complex, __VA_ARGS__), \
      LAPACK_ROW("z" complex, __VA_ARGS__)

static const OpRow rows[] = {
    {"stablehlo.cholesky", 1, 1, 0, COMPLEX_TENSORS, import_cholesky, 0},
    {"stablehlo.triangular_solve", 2, 1, 0, COMPLEX_TENSORS, import_triangular_solve, 0},
    {"stablehlo.fft", 1, 1, 0, COMPLEX_TENSORS, import_fft, 0},
    LAPACK_ROWS("potrf", "potrf", 1, 2, import_potrf),
    LAPACK_ROWS("trsm", "trsm", 2, 1, import_trsm),
    LAPACK_ROWS("getrf", "getrf", 1, 3, import_getrf),
    LAPACK_ROWS("geqrf", "geqrf", 1, 2, import_geqrf),
    LAPACK_ROWS("orgqr", "ungqr", 2, 1, import_orgqr),
};

const OpTable stablehlo_linear_algebra_table = {rows, COUNT_OF(rows)};
