// Loops, branches, and the ops that only pass values around.
#include "import/mlir/control_flow.h"

#include <inttypes.h>
#include <string.h>

#include "import/stablehlo/operands.h"
#include "import/stablehlo/tables.h"
#include "import/stablehlo/top_k.h"

// `if` and `case`; the variant is the selector's type.
static bool import_branches(Operation *op) {
  if (!op->inputs[0])
    return REJECT(op->builder, "expected the selector to be a tensor, found %s", operation_operand_type(op, 0)->text);
  Scalar *selector = operand_scalar(op, 0, "the selector");
  if (!selector || !check_type(op->builder, "the selector", op->inputs[0], op->variant)) return false;
  Scalar *known = operation_peek(op, op->inputs[0], 0);
  return operation_import_branches(op, known ? known : selector, (ImportedList){0});
}

// JAX exports top_k with a whole sort as its decomposition.
static bool import_composite(Operation *op) {
  const char *k_name = "composite_attributes/k";
  if (!strcmp(operation_string(op, "name", ""), "chlo.top_k") && op->operand_count == 1 && op->result_count == 2 &&
      op->inputs[0] && !op->operands[0].imaginary && operation_attribute(op, k_name))
    return give_top_k(op, k_name);
  ImportedList results;
  return operation_required(op, "decomposition") &&
         operation_call(op, operation_string(op, "decomposition", ""), operation_operands(op, 0, op->operand_count),
                        &results) &&
         operation_give_all(op, results);
}

static bool import_tuple(Operation *op) {
  for (int i = 0; i < op->operand_count; i++) LIST_PUSH(&op->context->arena, &op->results[0].members, op->operands[i]);
  return true;
}

static bool import_get_tuple_element(Operation *op) {
  ImportedList members = op->operands[0].members;
  if (!operation_required(op, "index")) return false;
  int64_t index = operation_integer(op, "index", 0);
  if (index < 0 || index >= members.count)
    return REJECT(op->builder, "expected the index of a member of %s, found %" PRId64,
                  operation_operand_type(op, 0)->text, index);
  op->results[0] = members.items[index];
  return true;
}

static bool import_token(Operation *op) {
  FOR_EACH (operand, op->syntax->operands) {
    if (operand->type->kind != MLIR_TYPE_TOKEN)
      return REJECT(op->builder, "expected a token, found %s", operand->type->text);
  }
  return true;
}

// There is one replica, and one partition.
static bool import_device_number(Operation *op) {
  return operation_give(op, build_map(op->builder, &(Shape){0}, scalar_bits(op->context, TYPE_U32, 0)));
}

static const OpRow rows[] = {
    {"stablehlo.after_all", ANY_COUNT, 1, 0, ANY_VALUES, import_token, 0},
    {"stablehlo.case", 1, ANY_COUNT, AT_LEAST(1), ANY_VALUES, import_branches, TYPE_I32},
    {"stablehlo.composite", ANY_COUNT, ANY_COUNT, ANY_COUNT, ANY_VALUES, import_composite, 0},
    {"stablehlo.create_token", 0, 1, 0, ANY_VALUES, import_token, 0},
    {"stablehlo.get_tuple_element", 1, 1, 0, ANY_VALUES, import_get_tuple_element, 0},
    {"stablehlo.if", 1, ANY_COUNT, 2, ANY_VALUES, import_branches, TYPE_BOOL},
    {"stablehlo.optimization_barrier", ANY_COUNT, ANY_COUNT, 0, ANY_VALUES, operation_pass_through, 0},
    {"stablehlo.partition_id", 0, 1, 0, REAL_TENSORS, import_device_number, 0},
    {"stablehlo.replica_id", 0, 1, 0, REAL_TENSORS, import_device_number, 0},
    {"stablehlo.tuple", ANY_COUNT, 1, 0, ANY_VALUES, import_tuple, 0},
    {"stablehlo.while", ANY_COUNT, ANY_COUNT, 2, ANY_VALUES, operation_import_while, 0},
};

const OpTable stablehlo_control_flow_table = {rows, COUNT_OF(rows)};
