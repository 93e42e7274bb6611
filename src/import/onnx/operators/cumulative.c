// Running totals along an axis. Floats narrower than f32 accumulate in f32.
#include "import/onnx/operators.h"
#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "ops/scan.h"

// log(exp(a) + exp(b))
static void add_exponentials(Context *context, const void *state, Scalar *const *arguments, Scalar **results) {
  (void)state;
  Math m = {context, arguments[0]->type};
  Scalar *high = binary(m, SCALAR_MAX, arguments[0], arguments[1]);
  Scalar *ratio = unary(m, SCALAR_EXP, subtract(m, binary(m, SCALAR_MIN, arguments[0], arguments[1]), high));
  *results = choose(m, is_finite(m, high), add(m, high, unary(m, SCALAR_LOG1P, ratio)), high);
}

static Value *widened_terms(Node *node) {
  return tensor_convert(node->builder, node->inputs[0], type_computed_in(node->inputs[0]->type));
}

// Moves the elements `distance` places along `axis`, and lets `fill` in.
static Value *shift(Builder *builder, Value *value, int axis, int distance, Scalar *fill) {
  Context *context = builder->context;
  Expr **at = shape_variables(context, &value->shape);
  at[axis] = expr_offset(context, at[axis], -distance);
  return build_map(
      builder, &value->shape,
      scalar_guard_range(context, at[axis], value->shape.extents[axis], scalar_read(context, value, at), fill));
}

static Value *import_cumulative(Node *node) {
  Value *terms = widened_terms(node);
  ScalarOpcode combiner = node->variant;
  Axes axes;
  if (!node_axes(node, (ListSource){.name = "axis", .input = 1}, terms->shape.rank, &axes)) return NULL;
  if (axes.count != 1) return REJECT(node->builder, "expected one axis, found %d", axes.count);
  bool is_reversed = node_integer(node, "reverse", 0);
  if (node_integer(node, "exclusive", 0)) {
    terms = shift(node->builder, terms, axes.items[0], is_reversed ? -1 : 1,
                  scalar_identity(node->context, combiner, terms->type));
  }
  Value *totals = tensor_accumulate_along(node->builder, terms, combiner, axes.items[0], is_reversed);
  return tensor_convert(node->builder, totals, node->inputs[0]->type);
}

static Value *import_log_cumulative_sum_exp(Node *node) {
  int axis;
  if (!node_axis(node, 0, &axis)) return NULL;
  Value *terms = widened_terms(node), *totals;
  tensor_scan(node->builder, 1, &terms, axis, false, (ScalarFunction){add_exponentials, NULL}, &totals);
  return tensor_convert(node->builder, totals, node->inputs[0]->type);
}

static const Operator rows[] = {
    {"CumProd", 26, 2, 2, 1, ON_NUMBER, 1, import_cumulative, SCALAR_MULTIPLY},
    {"CumSum", 11, 2, 2, 1, ON_NUMBER, 1, import_cumulative, SCALAR_ADD},
    {"LogCumSumExp", 29, 1, 1, 1, ON_FLOAT, 1, import_log_cumulative_sum_exp, 0},
};

const OperatorTable onnx_cumulative_table = {"", "Reductions", rows, COUNT_OF(rows)};
