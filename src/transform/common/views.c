#include "transform/common/views.h"

#include "support/integers.h"

enum { MAX_INDEX_DEPTH = 8, SMALL_COEFFICIENT = 1 << 16, MAX_PADDING_DEPTH = 12, MAX_FORMULA_DEPTH = 2 };

bool read_is_simple(const Scalar *read) {
  int64_t size = 1;
  for (int i = 0; i < read->tensor->shape.rank; i++)
    size = saturating_multiply(size, expr_estimate(read->tensor->shape.extents[i]));
  for (int i = 0; i < read->tensor->shape.rank; i++) {
    const Expr *index = read->indices[i];
    if (!index->has_data && index->depth > MAX_INDEX_DEPTH) return false;
    if (index->depth > 1 && index->magnitude > max_of(size, SMALL_COEFFICIENT)) return false;
  }
  return true;
}

static bool is_view_of_tensor(const Scalar *value) {
  if (value->depth > MAX_PADDING_DEPTH) return false;
  if (value->opcode == SCALAR_GUARD && !value->expr->has_data) {
    int filled = value->operands[0]->opcode == SCALAR_CONSTANT ? 0 : 1;
    return value->operands[filled]->opcode == SCALAR_CONSTANT && is_view_of_tensor(value->operands[1 - filled]);
  }
  // A read has depth only where an index comes from data.
  return value->opcode == SCALAR_READ && value->depth == 0 && read_is_simple(value);
}

static bool is_view(const Scalar *value) {
  return value->has_read ? is_view_of_tensor(value) : value->depth <= MAX_FORMULA_DEPTH;
}

bool op_is_view(const Op *op) {
  return op->opcode == OP_GENERIC && !generic_reduces(op) && is_view(generic_store(op)->value);
}

bool op_is_concatenation(const Op *op) {
  const Scalar *value = generic_store(op)->value;
  return op->opcode == OP_GENERIC && !generic_reduces(op) && value->opcode == SCALAR_GUARD &&
         value->operands[0]->has_read && value->operands[1]->has_read && value->only_chooses_reads;
}

static Scalar *read_through_view(Rewriter *rewriter, Scalar *node) {
  if (node->opcode != SCALAR_READ || node->expr || !value_is(node->tensor, OP_GENERIC)) return node;
  const Op *producer = node->tensor->op;
  if (op_is_view(producer)) return generic_value_at(rewriter->context, producer, node->indices);
  // A read that stays within one piece of a concatenation is a view of that piece.
  Scalar *value = generic_store(producer)->value;
  if (generic_reduces(producer) || value->opcode != SCALAR_GUARD || !value->only_chooses_reads) return node;
  Scalar *piece = generic_value_at(rewriter->context, producer, node->indices);
  return piece->opcode != SCALAR_GUARD && is_view(piece) ? piece : node;
}

void inline_views(Context *context, Op *op) {
  op_rewrite(op, &(Rewriter){.context = context, .after = read_through_view});
}

void generic_become(Op *generic, Scalar *value) {
  generic->domain.count = generic->domain.parallel_count;
  generic->accumulators.count = 0;
  generic_store(generic)->value = value;
}

void generic_become_epilogue(Context *context, Op *generic, Scalar *sum) {
  generic_become(
      generic, scalar_replace(context, generic_store(generic)->value, scalar_accumulator(context, sum->type, 0), sum));
}
