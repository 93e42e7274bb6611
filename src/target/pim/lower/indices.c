#include "target/pim/lower/indices.h"

#include "ir/evaluate.h"
#include "transform/common/generic.h"

// Look-ups are evaluated as trees, so their size is bounded.
enum { MAX_LOOKUP_NODES = 64 };

static bool scalar_is_fixed(const Scalar *scalar, int *budget);

static bool expr_is_fixed(const Expr *expr, int *budget) {
  if (expr->data && !scalar_is_fixed(expr->data, budget)) return false;
  for (int i = 0; i < expr->count && expr->has_data; i++) {
    if (!expr_is_fixed(expr->operands[i], budget)) return false;
  }
  return true;
}

static bool indices_are_fixed(const Scalar *read, int *budget) {
  for (int i = 0; i < read->tensor->shape.rank; i++) {
    if (!expr_is_fixed(read->indices[i], budget)) return false;
  }
  return !read->expr;
}

static bool scalar_is_fixed(const Scalar *scalar, int *budget) {
  if (scalar->is_dynamic || scalar->has_accumulator || --*budget < 0) return false;
  for (int i = 0; i < scalar_operand_count(scalar); i++) {
    if (!scalar_is_fixed(scalar->operands[i], budget)) return false;
  }
  if (scalar->opcode != SCALAR_READ) return !scalar->expr || expr_is_fixed(scalar->expr, budget);
  const Op *op = scalar->tensor->op;
  return indices_are_fixed(scalar, budget) &&
         (op->opcode == OP_CONSTANT || scalar_is_fixed(generic_store(op)->value, budget));
}

bool index_is_fixed(const Expr *index) { return expr_is_fixed(index, &(int){MAX_LOOKUP_NODES}); }
bool read_is_fixed(const Scalar *read) { return indices_are_fixed(read, &(int){MAX_LOOKUP_NODES}); }

static Bits scalar_at(const Scalar *scalar, const int64_t *variables);

// Indices are evaluated at padded positions too, where a look-up may leave its tensor.
static Bits look_up(const Scalar *read, const int64_t *variables) {
  const Value *tensor = read->tensor;
  int64_t indices[MAX_RANK] = {0}, offset = 0;
  for (int i = 0; i < tensor->shape.rank; i++) {
    indices[i] = index_at(read->indices[i], variables);
    if (indices[i] < 0 || indices[i] >= tensor->shape.extents[i]->value) return 0;
    offset = offset * tensor->shape.extents[i]->value + indices[i];
  }
  return value_is(tensor, OP_CONSTANT) ? bits_load(tensor->type, tensor->op->data, offset)
                                       : scalar_at(generic_store(tensor->op)->value, indices);
}

static Bits scalar_at(const Scalar *scalar, const int64_t *variables) {
  switch (scalar->opcode) {
    case SCALAR_CONSTANT: return scalar->bits;
    case SCALAR_INDEX: return (Bits)index_at(scalar->expr, variables);
    case SCALAR_GUARD: return scalar_at(scalar->operands[index_at(scalar->expr, variables) < 0], variables);
    case SCALAR_READ: return look_up(scalar, variables);
    default: break;
  }
  Bits operands[3] = {0};
  ElementType operand_type = scalar->type;
  for (int i = 0; i < scalar_operand_count(scalar); i++) {
    operands[i] = scalar_at(scalar->operands[i], variables);
    operand_type = scalar->operands[i]->type;
  }
  return scalar_evaluate(scalar->opcode, scalar->type, operand_type, operands);
}

static int64_t read_data(void *variables, const Scalar *data) { return (int64_t)scalar_at(data, variables); }

int64_t index_at(const Expr *index, const int64_t *variables) {
  return expr_evaluate(index,
                       &(ExprBindings){.variables = variables, .read_data = read_data, .state = (void *)variables});
}
