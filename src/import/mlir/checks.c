// The check ops of StableHLO and IREE, and the custom calls that stand for them. In a self-check each leaves an
// expectation for the host; only within a loop or a branch, whose values the host never sees, does the code compare.
#include "import/mlir/driver.h"
#include "ops/formula.h"

typedef enum { EXPECT_EQUAL, EXPECT_ALMOST_EQUAL, EXPECT_CLOSE, EXPECT_TRUE, EXPECT_FALSE } CheckKind;

// The two dialects share their names. IREE's come with its own ops, or with TOSA's.
static bool follows_iree(const Module *module) {
  FOR_EACH (operation, module->operations) {
    if (mlir_name_starts_with(operation.name, "util.") || mlir_name_starts_with(operation.name, "tosa.")) return true;
  }
  return false;
}

static Tolerance read_tolerance(Operation *op) {
  bool is_custom_call = op_is(op->syntax, "stablehlo.custom_call");
  Tolerance tolerance = {0};
  if (op->variant == EXPECT_ALMOST_EQUAL) {
    tolerance.absolute = operation_number(op, "tolerance", operation_number(op, "atol", is_custom_call ? 1e-3 : 1e-4));
    tolerance.relative = operation_number(op, "rtol", 0);
    tolerance.signs_must_agree = !follows_iree(op->driver->module);
  } else if (op->variant == EXPECT_CLOSE) {
    tolerance.counts_ulps = true;
    tolerance.least_ulps = (uint64_t)operation_integer(op, "min_ulp_difference", 0);
    tolerance.most_ulps = (uint64_t)operation_integer(op, "max_ulp_difference", is_custom_call ? 3 : 1);
  }
  return tolerance;
}

static Scalar *is_within(Context *context, Tolerance tolerance, Scalar *actual, Scalar *expected) {
  Scalar *equal = scalar_binary(context, SCALAR_EQUAL, actual, expected);
  if (!type_is_float(actual->type)) return equal;
  Scalar *x = scalar_convert(context, TYPE_F64, actual), *y = scalar_convert(context, TYPE_F64, expected);
  Scalar *bound =
      scalar_fma(context, scalar_number(context, TYPE_F64, tolerance.relative), scalar_unary(context, SCALAR_ABS, y),
                 scalar_number(context, TYPE_F64, tolerance.absolute));
  Scalar *distance = scalar_unary(context, SCALAR_ABS, scalar_binary(context, SCALAR_SUBTRACT, x, y));
  // Against an infinity the excess is NaN, and so not within any bound.
  Scalar *excess = scalar_binary(context, SCALAR_SUBTRACT, distance, bound);
  Scalar *near = scalar_binary(context, SCALAR_LESS_EQUAL, excess, scalar_number(context, TYPE_F64, 0));
  if (tolerance.signs_must_agree) {
    Scalar *signs =
        scalar_binary(context, SCALAR_XOR, scalar_bitcast(context, TYPE_I64, x), scalar_bitcast(context, TYPE_I64, y));
    near = scalar_binary(context, SCALAR_AND, near,
                         scalar_binary(context, SCALAR_LESS_EQUAL, scalar_integer(context, TYPE_I64, 0), signs));
  }
  Scalar *both_nan = scalar_binary(context, SCALAR_AND, formula_is_nan(context, x), formula_is_nan(context, y));
  return scalar_binary(context, SCALAR_OR, equal, scalar_binary(context, SCALAR_OR, near, both_nan));
}

static bool check_in_code(Operation *op, Tolerance tolerance, Imported actual, Imported expected) {
  Context *context = op->context;
  if (tolerance.counts_ulps)
    return REJECT(op->builder, "expected this check outside loops and branches, found it in one");
  Value *found = imported_join_parts(op->builder, actual), *wanted = imported_join_parts(op->builder, expected);
  if (!found || !wanted) return false;
  Expr **indices = shape_variables(context, &found->shape);
  Scalar *holds =
      is_within(context, tolerance, scalar_read(context, found, indices), scalar_read(context, wanted, indices));
  check_elements(op->builder, &found->shape, holds, "the check on line %d does not hold", op->builder->location->line);
  op->driver->self_check->inner_check_count++;
  return true;
}

// The elements that a value was fed from, if it is just a constant.
static const MlirAttribute *literal_of(const Driver *driver, Imported tensor) {
  const Literal *literal = map_get(&driver->literals, tensor.value);
  return literal && literal->imaginary == tensor.imaginary ? literal->elements : NULL;
}

static int add_output(Operation *op, Imported tensor) {
  DeclaredPortList *outputs = &op->driver->module->outputs;
  return ports_add_output(op->builder, outputs, tensor) ? outputs->count - 1 : -1;
}

// `literal`, if there is one, holds the elements of `expected`.
static bool expect(Operation *op, Imported actual, Imported expected, const MlirAttribute *literal) {
  Builder *builder = op->builder;
  Tolerance tolerance = read_tolerance(op);
  if (!check_type(builder, "the checked value", actual.value, expected.value->type) ||
      !check_extents(builder, "the checked value", &actual.value->shape, &expected.value->shape)) {
    return false;
  }
  if (!actual.imaginary != !expected.imaginary) return REJECT(builder, "expected two complex tensors, found one");
  if (tolerance.counts_ulps && !type_is_float(actual.value->type)) {
    return REJECT(builder, "expected floats, found %s", type_info[actual.value->type].spelling);
  }
  if (builder->block != &builder->function->body) return check_in_code(op, tolerance, actual, expected);
  Expectation expectation = {op->syntax->location, tolerance, add_output(op, actual), 0, literal};
  if (!literal) expectation.expected = add_output(op, expected);
  SelfCheck *self_check = op->driver->self_check;
  LIST_PUSH(self_check->arena, &self_check->expectations, expectation);
  return expectation.actual >= 0 && expectation.expected >= 0;
}

static bool import_comparison(Operation *op) {
  // The oldest form of the custom call has a result, which is true.
  if (op->result_count) {
    op->results[0].value = build_map(op->builder, &(Shape){0}, scalar_bits(op->context, TYPE_BOOL, 1));
  }
  return !op->driver->self_check ||
         expect(op, op->operands[0], op->operands[1], literal_of(op->driver, op->operands[1]));
}

static bool import_comparison_with_literal(Operation *op) {
  const SelfCheck *self_check = op->driver->self_check;
  if (!self_check) return true;
  const MlirAttribute *value = operation_required(op, "value");
  const MlirAttribute *literal = value ? literal_elements(op->builder, self_check->arena, value) : NULL;
  Imported expected;
  return literal && imported_constant(op->builder, literal, &expected) &&
         expect(op, op->operands[0], expected, literal);
}

static bool import_truth(Operation *op) {
  if (!op->driver->self_check) return true;
  Context *context = op->context;
  const Shape *shape = &op->inputs[0]->shape;
  Scalar *truth =
      scalar_convert(context, TYPE_BOOL, scalar_read(context, op->inputs[0], shape_variables(context, shape)));
  Imported actual = {.value = build_map(op->builder, shape, truth)};
  Imported expected = {.value =
                           build_map(op->builder, shape, scalar_bits(context, TYPE_BOOL, op->variant == EXPECT_TRUE))};
  return expect(op, actual, expected, NULL);
}

static const OpRow rows[] = {
    {"check.expect_eq", 2, 0, 0, COMPLEX_TENSORS, import_comparison, EXPECT_EQUAL},
    {"check.expect_almost_eq", 2, 0, 0, COMPLEX_TENSORS, import_comparison, EXPECT_ALMOST_EQUAL},
    {"check.expect_close", 2, 0, 0, COMPLEX_TENSORS, import_comparison, EXPECT_CLOSE},
    {"check.expect_eq_const", 1, 0, 0, COMPLEX_TENSORS, import_comparison_with_literal, EXPECT_EQUAL},
    {"check.expect_almost_eq_const", 1, 0, 0, COMPLEX_TENSORS, import_comparison_with_literal, EXPECT_ALMOST_EQUAL},
    {"check.expect_true", 1, 0, 0, REAL_TENSORS, import_truth, EXPECT_TRUE},
    {"check.expect_all_true", 1, 0, 0, REAL_TENSORS, import_truth, EXPECT_TRUE},
    {"check.expect_false", 1, 0, 0, REAL_TENSORS, import_truth, EXPECT_FALSE},
    {"@check.expect_eq", 2, 0, 0, COMPLEX_TENSORS, import_comparison, EXPECT_EQUAL},
    {"@check.expect_almost_eq", 2, 0, 0, COMPLEX_TENSORS, import_comparison, EXPECT_ALMOST_EQUAL},
    {"@check.expect_close", 2, 0, 0, COMPLEX_TENSORS, import_comparison, EXPECT_CLOSE},
    {"@check.eq", 2, BETWEEN(0, 1), 0, COMPLEX_TENSORS, import_comparison, EXPECT_ALMOST_EQUAL},
};

const OpTable check_table = {rows, COUNT_OF(rows)};

static bool holds_check(Arena *arena, const MlirOp *function) {
  FOR_EACH (op, function_body(function)->ops) {
    const char *name = op_row_name(arena, op);
    if (mlir_name_starts_with(name + (*name == '@'), "check.")) return true;
  }
  return false;
}

MlirOpList mlir_test_cases(Context *context, const MlirOp *tree, const char *name) {
  MlirOpList cases = {0};
  FOR_EACH (op, tree->regions.items[0]->ops) {
    if (!op_is(op, "func.func") || !function_has_body(op) || function_body(op)->arguments.count) continue;
    bool is_case = name ? function_has_name(op, name) : function_is_public(op) || holds_check(&context->scratch, op);
    if (is_case) LIST_PUSH(&context->arena, &cases, op);
  }
  return cases;
}
