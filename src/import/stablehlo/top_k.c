// The greatest or least elements along a dimension: CHLO's op, and the custom calls for it.
#include "import/stablehlo/top_k.h"

#include <inttypes.h>

#include "import/stablehlo/operands.h"
#include "import/stablehlo/regions.h"
#include "import/stablehlo/tables.h"
#include "ops/gather.h"
#include "ops/top_k.h"

static bool give_greatest(Operation *op, Expr *k) {
  Value *operand = op->inputs[0];
  if (!operand->shape.rank) return REJECT(op->builder, "expected an operand of rank 1 or more, found rank 0");
  return tensor_top_k(op->builder, operand, operand->shape.rank - 1, k, SCALAR_MAX, &op->results[0].value,
                      &op->results[1].value);
}

bool give_top_k(Operation *op, const char *k_name) {
  if (!operation_required(op, k_name)) return false;
  int64_t count = operation_integer(op, k_name, 0);
  if (count < 0 || count > MAX_EXTENT)
    return REJECT(op->builder, "expected k to be from 0 to the last extent, found %" PRId64, count);
  return give_greatest(op, expr_constant(op->context, count));
}

static bool import_top_k(Operation *op) { return give_top_k(op, "k"); }

static bool import_dynamic_top_k(Operation *op) {
  ExprList k;
  return operation_known_exprs(op, 1, "k", 1, &k) && give_greatest(op, k.items[0]);
}

// Whether an element with the key `first` goes before one with the key `second`, as a constant if nothing else decides.
static Scalar *goes_before(Context *context, const ScalarRegion *comparator, int first, int second) {
  Scalar **arguments = NEW_ARRAY(&context->scratch, Scalar *, comparator->argument_count), *result;
  for (int i = 0; i < comparator->argument_count; i++) {
    arguments[i] = scalar_integer(context, comparator->argument_types[i], i == 0 ? first : i == 1 ? second : 0);
  }
  comparator->function.apply(context, comparator->function.state, arguments, &result);
  return result;
}

// XLA demands a comparator that is `<` or `>` on the first input.
static bool read_extreme(Operation *op, ScalarOpcode *extreme) {
  Context *context = op->context;
  ElementType *types = NEW_ARRAY(&context->scratch, ElementType, 2 * op->result_count);
  for (int i = 0; i < 2 * op->result_count; i++) types[i] = op->inputs[i / 2]->type;
  ScalarRegion comparator;
  if (!region_read_called(op, &comparator) ||
      !operation_check_signature(op, &comparator, 2 * op->result_count, types, 1, &(ElementType){TYPE_BOOL})) {
    return false;
  }
  Scalar *descends = goes_before(context, &comparator, 1, 0), *ascends = goes_before(context, &comparator, 0, 1);
  *extreme = descends->bits ? SCALAR_MAX : SCALAR_MIN;
  return (descends->opcode == SCALAR_CONSTANT && ascends->opcode == SCALAR_CONSTANT && descends != ascends) ||
         REJECT(op->builder, "expected a comparator that is `<` or `>` on the first input, found another");
}

// Without `aggregate_to_topk` the result is longer than k, so its shape decides: as declared, or else from the operands
// that end the list, one for each result.
static Expr *read_result_length(Operation *op, int axis) {
  const MlirType *type = operation_result_type(op, 0);
  if (axis < type->rank && type->extents[axis] != MLIR_DYNAMIC) return expr_constant(op->context, type->extents[axis]);
  if (!operation_required(op, "indices_of_shape_operands")) return NULL;
  ExprList extents;
  bool is_known =
      operation_known_exprs(op, op->operand_count - 1, "the result's shape", op->inputs[0]->shape.rank, &extents);
  return is_known ? extents.items[axis] : NULL;
}

// The exact answer is the best approximation. The inputs are followed by their initial values, which that leaves
// unused.
static bool import_approximate_top_k(Operation *op) {
  if (op->operand_count < 2 * op->result_count) {
    return REJECT(op->builder, "expected %d or more operands, found %d", 2 * op->result_count, op->operand_count);
  }
  ValueList inputs;
  ScalarOpcode extreme;
  int axis;
  if (!operand_tensors(op, 0, op->result_count, "each input", &inputs) || !read_extreme(op, &extreme) ||
      !operation_axis(op, "mhlo.backend_config/reduction_dim", op->inputs[0]->shape.rank, &axis)) {
    return false;
  }
  Expr *k = read_result_length(op, axis);
  Value *positions;
  if (!k || !tensor_top_k(op->builder, inputs.items[0], axis, k, extreme, &op->results[0].value, &positions))
    return false;
  for (int i = 1; i < inputs.count; i++) {
    op->results[i].value = tensor_take_along_axis(op->builder, inputs.items[i], positions, axis);
    if (!op->results[i].value) return false;
  }
  return true;
}

static const OpRow rows[] = {
    {"chlo.top_k", 1, 2, 0, REAL_TENSORS, import_top_k, 0},
    {"@ApproxTopK", AT_LEAST(2), AT_LEAST(1), 0, REAL_TENSORS, import_approximate_top_k, 0},
    {"@stablehlo.dynamic_approx_top_k", AT_LEAST(3), AT_LEAST(1), 0, REAL_TENSORS, import_approximate_top_k, 0},
    {"@stablehlo.dynamic_top_k", 2, 2, 0, REAL_TENSORS, import_dynamic_top_k, 0},
};

const OpTable stablehlo_top_k_table = {rows, COUNT_OF(rows)};
