// Matrix products, determinants and identity matrices.
#include "import/onnx/operators.h"
#include "ops/broadcast.h"
#include "ops/contraction.h"
#include "ops/factorization.h"

static Value *import_matmul(Node *node) {
  return tensor_matmul(node->builder, node->inputs[0], node->inputs[1], node->inputs[0]->type);
}

static Scalar *read_scaled(Context *context, Value *value, const Shape *shape, ElementType type, double factor) {
  Scalar *element = scalar_convert(context, type, broadcast_read(context, value, shape));
  return scalar_binary(context, SCALAR_MULTIPLY, element, scalar_number(context, type, factor));
}

// alpha * product + beta * C. beta * C is a tensor of its own, so that it folds when C is constant.
static Value *scale_and_shift(Node *node, Value *product, double alpha, double beta, Value *shift) {
  Context *context = node->context;
  const Shape *shape = &product->shape;
  ElementType result_type = node->inputs[0]->type;
  if (alpha == 1 && !shift && product->type == result_type) return product;
  bool is_exact = type_is_float(product->type) || (alpha == 1 && (!shift || beta == 1));
  ElementType type = is_exact ? product->type : TYPE_F64;
  Scalar *result = read_scaled(context, product, shape, type, alpha);
  if (shift) {
    if (!check_broadcasts_to(node->builder, "C", shift, shape)) return NULL;
    if (beta != 1 || shift->type != type) {
      shift = build_map(node->builder, &shift->shape, read_scaled(context, shift, &shift->shape, type, beta));
    }
    result = scalar_binary(context, SCALAR_ADD, result, broadcast_read(context, shift, shape));
  }
  return build_map(node->builder, shape, scalar_convert(context, result_type, result));
}

static Value *import_gemm(Node *node) {
  Value *left = node->inputs[0], *right = node->inputs[1];
  bool takes_any_rank = node->opset >= 29;
  if (!node_check_rank(node, 0, takes_any_rank ? 1 : 2, takes_any_rank ? MAX_RANK : 2) ||
      !node_check_rank(node, 1, 2, 2))
    return NULL;
  int left_axis = left->shape.rank - (node_integer(node, "transA", 0) && left->shape.rank > 1 ? 2 : 1);
  int right_axis = node_integer(node, "transB", 0) ? 1 : 0;
  double alpha = node_float(node, "alpha", 1), beta = node_float(node, "beta", 1);
  Value *product = tensor_dot_along(node->builder, left, left_axis, right, right_axis, type_computed_in(left->type));
  return product ? scale_and_shift(node, product, alpha, beta, beta == 0 ? NULL : node->inputs[2]) : NULL;
}

static Value *import_determinant(Node *node) { return tensor_determinant(node->builder, node->inputs[0]); }

static Value *import_eye_like(Node *node) {
  Context *context = node->context;
  const Shape *shape = &node->inputs[0]->shape;
  ElementType type = node->inputs[0]->type;
  if (!node_check_rank(node, 0, 2, 2) || !node_element_type(node, "dtype", &type)) return NULL;
  Expr **at = shape_variables(context, shape);
  Scalar *is_one = scalar_binary(context, SCALAR_EQUAL, scalar_index(context, expr_subtract(context, at[1], at[0])),
                                 scalar_integer(context, TYPE_I64, node_integer(node, "k", 0)));
  return build_map(node->builder, shape, scalar_convert(context, type, is_one));
}

static const Operator rows[] = {
    {"Det", 11, 1, 1, 1, ON_FLOAT, 1, import_determinant, 0},
    {"EyeLike", 9, 1, 1, 1, ON_ANY, 1, import_eye_like, 0},
    {"Gemm", 1, 2, 3, 1, ON_NUMBER, 3, import_gemm, 0},
    {"MatMul", 1, 2, 2, 1, ON_NUMBER, 2, import_matmul, 0},
};

const OperatorTable onnx_linear_table = {"", "Linear algebra", rows, COUNT_OF(rows)};
