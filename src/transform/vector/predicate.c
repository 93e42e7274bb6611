#include "transform/vector/predicate.h"

#include "ir/op.h"

typedef struct {
  Rewriter rewriter;
  Predicator *predicator;
  Expr *mask;  // NULL for none.
} Masking;

static Rewriter *under_mask(Predicator *predicator, Expr *mask);

// A register is always read whole.
static bool takes_mask(const Scalar *node) {
  return node->opcode == SCALAR_READ && !value_is(node->tensor, OP_REGISTER);
}

static Scalar *enter_guard(Rewriter *rewriter, Scalar *node) {
  if (!node->has_read) return node;
  Context *context = rewriter->context;
  const Masking *masking = rewriter->state;
  // A bare read still takes the mask, which may come to stand for its guard.
  if (!takes_mask(node) && map_get(&masking->predicator->results, node)) return node;
  if (node->opcode != SCALAR_GUARD) return NULL;
  Expr *condition = rewrite_expr(rewriter, node->expr);
  Scalar *sides[2];
  for (int i = 0; i < 2; i++) {
    Expr *taken = i ? expr_condition_not(context, condition) : condition;
    sides[i] = node->operands[i]->has_read
                   ? rewrite_scalar(under_mask(masking->predicator, expr_condition_both(context, masking->mask, taken)),
                                    node->operands[i])
                   : node->operands[i];
  }
  // A masked read is 0 already where it is masked.
  for (int i = 0; i < 2; i++) {
    if (takes_mask(sides[i]) && sides[!i] == scalar_bits(context, node->type, 0)) return sides[i];
  }
  return scalar_guard(context, condition, sides[0], sides[1]);
}

static Scalar *mask_read(Rewriter *rewriter, Scalar *node) {
  const Masking *masking = rewriter->state;
  if (!takes_mask(node)) return node;
  Expr *mask = expr_condition_both(rewriter->context, node->expr, masking->mask);
  return scalar_masked_read(rewriter->context, node->tensor, node->indices, mask);
}

static Rewriter *under_mask(Predicator *predicator, Expr *mask) {
  Context *context = predicator->context;
  const void *key = mask ? (const void *)mask : context;
  Masking *masking = map_get(&predicator->rewriters, key);
  if (!masking) {
    masking = NEW(&context->scratch, Masking);
    *masking =
        (Masking){{.context = context, .before = enter_guard, .after = mask_read, .state = masking}, predicator, mask};
    map_put(&context->scratch, &predicator->rewriters, key, masking);
  }
  return &masking->rewriter;
}

Scalar *predicate_reads(Predicator *predicator, Scalar *value) {
  Scalar *result = rewrite_scalar(under_mask(predicator, NULL), value);
  map_put(&predicator->context->scratch, &predicator->results, result, result);
  return result;
}

Expr *predicate_index(Predicator *predicator, Expr *index) { return rewrite_expr(under_mask(predicator, NULL), index); }
