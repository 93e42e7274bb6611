#include "target/pim/lower/zero_points.h"

#include "target/pim/lower/access.h"
#include "transform/common/generic.h"

static Scalar *read_centred(Rewriter *rewriter, Scalar *node) {
  Builder *builder = rewriter->state;
  Context *context = rewriter->context;
  if (node->opcode != SCALAR_SUBTRACT || node->operands[1]->opcode != SCALAR_CONSTANT) return NULL;
  Access access;
  if (!access_match(context, node->operands[0], &access)) return NULL;
  Value *tensor = access.read->tensor;
  Scalar *element = scalar_read(context, tensor, shape_variables(context, &tensor->shape));
  Value *centred = build_map(
      builder, &tensor->shape,
      scalar_binary(context, SCALAR_SUBTRACT, scalar_convert(context, node->type, element), node->operands[1]));
  // Explicit padding lies beneath the subtraction, and is shifted too.
  Scalar *value = scalar_read(context, centred, access.read->indices);
  for (int i = access.conditions.count; i-- > 0;) {
    Scalar *fill = scalar_convert(context, node->type, access.fills.items[i]);
    value = scalar_guard(context, access.conditions.items[i], value,
                         scalar_binary(context, SCALAR_SUBTRACT, fill, node->operands[1]));
  }
  return value;
}

static void centre_operands(Builder *builder, Op *op, const void *state) {
  (void)state;
  if (op->accumulators.count != 1 || type_is_float(op->accumulators.items[0].update->type)) return;
  Rewriter rewriter = {.context = builder->context, .before = read_centred, .state = builder};
  op->accumulators.items[0].update = rewrite_scalar(&rewriter, op->accumulators.items[0].update);
}

static void subtract_zero_points(Context *context, Function *function, const Machine *machine) {
  (void)machine;
  visit_generics(context, function, centre_operands, NULL);
}

const Pass subtract_zero_points_pass = {"subtract-zero-points", LEVEL_GRAPH, subtract_zero_points};
