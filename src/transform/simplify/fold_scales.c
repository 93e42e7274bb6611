// Folds the constant factors after a contraction (batch norm, Gemm's alpha) into its constant operand, and adds up its
// constant shifts. This changes rounding.
//
//   (sum(a * w) + b) * s + t  ->  sum(a * (w * s)) + (b * s + t)
#include "transform/common/codes.h"
#include "transform/common/outline.h"
#include "transform/passes.h"
#include "transform/simplify/affine.h"

// accumulator * scale + shift, where NULL stands for 1 or 0.
typedef struct {
  Scalar *node, *scale, *shift;
} Affine;

static Scalar *only_user(ScalarList nodes, const Scalar *operand) {
  Scalar *user = NULL;
  FOR_EACH (node, nodes) {
    for (int i = 0; i < scalar_operand_count(node); i++) {
      if (node->operands[i] == operand && user) return NULL;
      if (node->operands[i] == operand) user = node;
    }
  }
  return user;
}

// Takes in one more op, if its other operand is a constant that varies only as the weights do.
static bool extend(Context *context, ScalarList nodes, const Scalar *weights, Affine *affine) {
  Scalar *user = only_user(nodes, affine->node);
  if (!user || (user->opcode != SCALAR_ADD && user->opcode != SCALAR_MULTIPLY)) return false;
  Scalar *other = user->operands[user->operands[0] == affine->node];
  if (!can_join_weights(context, weights, other)) return false;
  if (user->opcode == SCALAR_MULTIPLY) affine->scale = combine_optional(context, SCALAR_MULTIPLY, affine->scale, other);
  if (user->opcode == SCALAR_ADD || affine->shift)
    affine->shift = combine_optional(context, user->opcode, affine->shift, other);
  affine->node = user;
  return true;
}

static void fold_into_weights(Builder *builder, Op *op, const void *state) {
  (void)state;
  Context *context = builder->context;
  Scalar *data, *weights;
  if (!match_weighted_sum(op, &data, &weights)) return;
  if (!type_is_float(data->type) || op->accumulators.items[0].initial != scalar_bits(context, data->type, 0)) return;
  // Packed weights are decoded as they are used, and every factor would be too.
  if (find_codes(context, weights)) return;
  Store *store = generic_store(op);
  ScalarList nodes = scalar_nodes(context, store->value);
  Scalar *sum = scalar_accumulator(context, data->type, 0);
  Affine affine = {.node = sum};
  while (extend(context, nodes, weights, &affine)) continue;
  if (affine.scale)
    set_contraction_operands(context, op, data, scalar_binary(context, SCALAR_MULTIPLY, weights, affine.scale));
  if (affine.shift && scalar_operand_count(affine.shift)) affine.shift = outline(builder, op, affine.shift, 0);
  store->value = scalar_replace(context, store->value, affine.node,
                                affine.shift ? scalar_binary(context, SCALAR_ADD, sum, affine.shift) : sum);
}

static void fold_scales(Context *context, Function *function, const Machine *machine) {
  (void)machine;
  visit_generics(context, function, fold_into_weights, NULL);
}

const Pass fold_scales_pass = {"fold-scales", LEVEL_GRAPH, fold_scales};
