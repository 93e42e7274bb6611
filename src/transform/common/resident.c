#include "transform/common/resident.h"

#include "transform/common/views.h"

enum { FEW_QUERIES = 8 };

typedef enum { COMPUTED, INPUT, EXTENDED_INPUT } Origin;

static Origin origin_of(Context *context, Scalar *operand) {
  const Scalar *read = largest_plain_read(context, operand);
  if (!read || !read->is_dynamic) return COMPUTED;
  if (!read->tensor->op) return INPUT;
  if (!value_is(read->tensor, OP_GENERIC) || !op_is_concatenation(read->tensor->op)) return COMPUTED;
  ScalarList pieces = op_reads(context, read->tensor->op);
  FOR_EACH (piece, pieces) {
    if (!piece->tensor->op && !shape_is_static(&piece->tensor->shape)) return EXTENDED_INPUT;
  }
  return COMPUTED;
}

int find_resident_operand(Context *context, const Op *contraction, Scalar *const operands[2]) {
  if (!operands[0]->is_dynamic || !operands[1]->is_dynamic) return -1;
  Origin origins[2] = {origin_of(context, operands[0]), origin_of(context, operands[1])};
  int resident = origins[1] > origins[0];
  VariableSet parallel = variable_bit(contraction->domain.parallel_count) - 1,
              own = operands[resident]->variables & parallel, other = operands[!resident]->variables;
  // A plain input has to have heads, or every product with an input would count.
  if (origins[0] == origins[1] || !(own & ~other) || (origins[resident] == INPUT && !(own & other))) return -1;
  Expr *queries = outer_product_row_count(context, contraction, &(OuterProduct){.columns = operands[resident]});
  return queries->bounds.min <= FEW_QUERIES ? resident : -1;
}
