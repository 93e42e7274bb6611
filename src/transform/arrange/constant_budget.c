#include "transform/arrange/constant_budget.h"

#include "transform/common/generic.h"
#include "transform/common/views.h"

// Enough to multiply two stored f32 matrices of 16,384 rows and columns.
#define OPERATION_ALLOWANCE ((Allowance){INT64_C(1) << 32, 1 << 14})

ConstantBudget constant_budget(void) {
  return (ConstantBudget){.bytes = MEMORY_ALLOWANCE, .operations = OPERATION_ALLOWANCE};
}

bool op_is_constant_work(const Op *op) {
  // A splat that is left starts an update or a loop, and is sooner made again than copied.
  bool is_splat = op_is_view(op) && generic_store(op)->value->opcode == SCALAR_CONSTANT;
  return op->result && value_is_constant(op->result) && !is_splat;
}

static int64_t scaled_product(int64_t factor, int count, Expr *const *extents) {
  for (int i = 0; i < count; i++) factor = saturating_multiply(factor, extents[i]->bounds.max);
  return factor;
}

static int64_t result_bytes(const Op *op) {
  return scaled_product(type_bytes(op->result->type), op->result->shape.rank, op->result->shape.extents);
}

static void earn(Context *context, ConstantBudget *budget, const Op *constant) {
  if (!constant->data || map_get(&budget->stored, constant->data)) return;
  map_put(&context->scratch, &budget->stored, constant->data, budget);
  allowance_earn(&budget->bytes, result_bytes(constant));
  allowance_earn(&budget->operations, result_bytes(constant));
}

static bool spend(Context *context, ConstantBudget *budget, const Op *generic) {
  ScalarList nodes = op_scalars(context, generic);
  FOR_EACH (node, nodes) {
    if (node->tensor && map_get(&budget->refused, node->tensor)) return false;
  }
  Allowance bytes = budget->bytes;
  int64_t operations = scaled_product(nodes.count, generic->domain.count, generic->domain.extents);
  if (!allowance_spend(&bytes, result_bytes(generic)) || !allowance_spend(&budget->operations, operations))
    return false;
  budget->bytes = bytes;
  return true;
}

bool constant_budget_admits(Context *context, ConstantBudget *budget, const Op *op) {
  if (op->opcode == OP_CONSTANT) earn(context, budget, op);
  if (op->opcode == OP_CONSTANT || spend(context, budget, op)) return true;
  map_put(&context->scratch, &budget->refused, op->result, op->result);
  return false;
}
