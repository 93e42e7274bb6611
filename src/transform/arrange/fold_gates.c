// Moves a computed factor for each channel, such as a squeeze-and-excite gate, from a large operand of a product onto
// its small weights, which saves a pass over the operand. This changes rounding.
//
//   sum((x * g) * w)  ->  sum(x * (g * w))
#include "transform/common/codes.h"
#include "transform/common/contraction.h"
#include "transform/common/outline.h"
#include "transform/common/uses.h"
#include "transform/passes.h"

// How many times larger than the gated weights the operand has to be.
enum { MIN_SIZE_RATIO = 4 };

// What a tensor that has no other reader holds at `read`, if that is a product of two reads; or NULL.
static Scalar *product_behind(Context *context, const Map *uses, const Scalar *read) {
  const Op *producer = read->depth ? NULL : unshared_producer(uses, read);
  if (!producer || generic_reduces(producer)) return NULL;
  Scalar *value = generic_value_at(context, producer, read->indices);
  return value->opcode == SCALAR_MULTIPLY && value->depth == 1 && value->operands[0]->tensor &&
                 value->operands[1]->tensor
             ? value
             : NULL;
}

static void fold_gate(Builder *builder, Op *op, const void *uses) {
  Context *context = builder->context;
  OuterProduct product;
  if (!match_outer_product(op, &product) || product.columns->is_dynamic || product.columns->type != TYPE_F32 ||
      find_codes(context, product.columns))
    return;
  const Scalar *gated = product_behind(context, uses, product.rows);
  if (!gated) return;
  int larger = outlined_size(op, gated->operands[1]) > outlined_size(op, gated->operands[0]);
  Scalar *data = gated->operands[larger], *gate = gated->operands[!larger];
  if (!gate->is_dynamic || outlined_size(op, scalar_binary(context, SCALAR_MULTIPLY, gate, product.columns)) >
                               outlined_size(op, data) / MIN_SIZE_RATIO)
    return;
  Scalar *weights = outline(builder, op, product.columns, 0);
  set_contraction_operands(context, op, data, scalar_binary(context, SCALAR_MULTIPLY, gate, weights));
  op->location = location_join(context, product.rows->tensor->op->location, op->location);
}

static void fold_gates(Context *context, Function *function, const Machine *machine) {
  (void)machine;
  absorb_producers(context, function, fold_gate);
}

const Pass fold_gates_pass = {"fold-gates", LEVEL_GRAPH, fold_gates};
