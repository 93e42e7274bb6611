// The circular and hyperbolic functions that are formulas over the scalar ops.
#include "import/onnx/operators.h"
#include "ops/broadcast.h"
#include "ops/transcendental.h"

typedef enum { ACOS, ACOSH, ASIN, ASINH, ATAN, ATANH, COSH, SINH } Formula;

static Value *import_formula(Node *node) {
  static Scalar *(*const formulas[])(Context *, Scalar *) = {
      [ACOS] = formula_acos, [ACOSH] = formula_acosh, [ASIN] = formula_asin, [ASINH] = formula_asinh,
      [ATAN] = formula_atan, [ATANH] = formula_atanh, [COSH] = formula_cosh, [SINH] = formula_sinh};
  Context *context = node->context;
  Value *input = node->inputs[0];
  Scalar *result = formulas[(Formula)node->variant](context, broadcast_read_widened(context, input, &input->shape));
  return build_map(node->builder, &input->shape, scalar_convert(context, input->type, result));
}

static const Operator rows[] = {
    {"Acos", 7, 1, 1, 1, ON_FLOAT, 1, import_formula, ACOS}, {"Acosh", 9, 1, 1, 1, ON_FLOAT, 1, import_formula, ACOSH},
    {"Asin", 7, 1, 1, 1, ON_FLOAT, 1, import_formula, ASIN}, {"Asinh", 9, 1, 1, 1, ON_FLOAT, 1, import_formula, ASINH},
    {"Atan", 7, 1, 1, 1, ON_FLOAT, 1, import_formula, ATAN}, {"Atanh", 9, 1, 1, 1, ON_FLOAT, 1, import_formula, ATANH},
    {"Cosh", 9, 1, 1, 1, ON_FLOAT, 1, import_formula, COSH}, {"Sinh", 9, 1, 1, 1, ON_FLOAT, 1, import_formula, SINH},
};

const OperatorTable onnx_trigonometry_table = {"", "Elementwise", rows, COUNT_OF(rows)};
