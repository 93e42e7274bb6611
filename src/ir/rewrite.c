#include "ir/rewrite.h"

#include "ir/op.h"

Expr *rewrite_expr(Rewriter *rewriter, Expr *expr) {
  if (expr->kind == EXPR_SYMBOL) return expr == rewriter->symbol ? rewriter->symbol_value : expr;
  if (!expr->variables && !expr->has_data && !(rewriter->symbol && expr->is_dynamic)) return expr;
  if (expr->kind == EXPR_VARIABLE) return rewriter->variables[expr->value] ? rewriter->variables[expr->value] : expr;
  Expr *result = map_get(&rewriter->done, expr);
  if (result) return result;
  Expr *operands[expr->count];
  Scalar *data = expr->data ? rewrite_scalar(rewriter, expr->data) : NULL;
  bool changed = data != expr->data;
  for (int i = 0; i < expr->count; i++) {
    operands[i] = rewrite_expr(rewriter, expr->operands[i]);
    changed |= operands[i] != expr->operands[i];
  }
  result = changed ? expr_rebuild(rewriter->context, expr, operands, data) : expr;
  map_put(&rewriter->context->scratch, &rewriter->done, expr, result);
  return result;
}

static Scalar *rebuild(Rewriter *rewriter, Scalar *scalar, Expr *expr) {
  Context *context = rewriter->context;
  Scalar *operands[3] = {0};
  bool changed = false;
  for (int i = 0; i < scalar_operand_count(scalar); i++) {
    operands[i] = rewrite_scalar(rewriter, scalar->operands[i]);
    changed |= operands[i] != scalar->operands[i];
  }
  Expr *indices[MAX_RANK];
  switch (scalar->opcode) {
    case SCALAR_INDEX: return scalar_index(context, expr);
    case SCALAR_GUARD: return scalar_guard(context, expr, operands[0], operands[1]);
    case SCALAR_ACROSS_LANES: return scalar_across_lanes(context, (ScalarOpcode)scalar->bits, operands[0]);
    case SCALAR_READ:
      for (int i = 0; i < scalar->tensor->shape.rank; i++) indices[i] = rewrite_expr(rewriter, scalar->indices[i]);
      return scalar_masked_read(context, scalar->tensor, indices, expr);
    default: return changed ? scalar_apply(context, scalar->opcode, scalar->type, operands) : scalar;
  }
}

static Scalar *rewrite_node(Rewriter *rewriter, Scalar *scalar) {
  Expr *expr = scalar->expr ? rewrite_expr(rewriter, scalar->expr) : NULL;
  if (scalar->opcode == SCALAR_GUARD) {
    if (expr_always_holds(rewriter->context, expr)) return rewrite_scalar(rewriter, scalar->operands[0]);
    if (expr_never_holds(rewriter->context, expr)) return rewrite_scalar(rewriter, scalar->operands[1]);
  }
  Scalar *rebuilt = rebuild(rewriter, scalar, expr);
  // A node that folded into one of its operands has been through `after` already.
  for (int i = 0; i < scalar_operand_count(scalar); i++) {
    if (rebuilt == rewrite_scalar(rewriter, scalar->operands[i])) return rebuilt;
  }
  return rewriter->after ? rewriter->after(rewriter, rebuilt) : rebuilt;
}

Scalar *rewrite_scalar(Rewriter *rewriter, Scalar *scalar) {
  Scalar *result = map_get(&rewriter->done, scalar);
  if (result) return result;
  if (rewriter->before) result = rewriter->before(rewriter, scalar);
  if (!result) result = rewrite_node(rewriter, scalar);
  map_put(&rewriter->context->scratch, &rewriter->done, scalar, result);
  return result;
}

Expr *expr_substitute(Context *context, Expr *expr, int variable, Expr *replacement) {
  if (!expr_uses(expr, variable)) return expr;
  Rewriter rewriter = {.context = context};
  rewriter.variables[variable] = replacement;
  return rewrite_expr(&rewriter, expr);
}

Scalar *scalar_replace(Context *context, Scalar *root, Scalar *from, Scalar *to) {
  Rewriter rewriter = {.context = context};
  map_put(&context->scratch, &rewriter.done, from, to);
  return rewrite_scalar(&rewriter, root);
}

static bool visit_once(Context *context, ScalarWalk *walk, void *node) {
  if (map_get(&walk->seen, node)) return false;
  map_put(&context->scratch, &walk->seen, node, node);
  return true;
}

void walk_expr(Context *context, ScalarWalk *walk, Expr *root) {
  if (!root->has_data || !visit_once(context, walk, root)) return;
  if (root->data) walk_scalar(context, walk, root->data);
  for (int i = 0; i < root->count; i++) walk_expr(context, walk, root->operands[i]);
}

void walk_scalar(Context *context, ScalarWalk *walk, Scalar *root) {
  if (!visit_once(context, walk, root)) return;
  if (root->expr) walk_expr(context, walk, root->expr);
  for (int i = 0; root->tensor && i < root->tensor->shape.rank; i++) walk_expr(context, walk, root->indices[i]);
  for (int i = 0; i < scalar_operand_count(root); i++) walk_scalar(context, walk, root->operands[i]);
  LIST_PUSH(&context->scratch, &walk->nodes, root);
}

ScalarList scalars_with_opcode(Context *context, ScalarList nodes, ScalarOpcode opcode) {
  ScalarList matching = {0};
  FOR_EACH (node, nodes) {
    if (node->opcode == opcode) LIST_PUSH(&context->scratch, &matching, node);
  }
  return matching;
}

ScalarList scalar_nodes(Context *context, Scalar *root) {
  ScalarWalk walk = {0};
  walk_scalar(context, &walk, root);
  return walk.nodes;
}

ScalarList scalar_reads(Context *context, Scalar *root) {
  return scalars_with_opcode(context, scalar_nodes(context, root), SCALAR_READ);
}

static void add_symbols(Context *context, ScalarWalk *walk, Expr *expr, ExprList *symbols) {
  if (!expr->is_dynamic || !visit_once(context, walk, expr)) return;
  if (expr->kind == EXPR_SYMBOL) LIST_PUSH(&context->scratch, symbols, expr);
  for (int i = 0; i < expr->count; i++) add_symbols(context, walk, expr->operands[i], symbols);
}

ExprList expr_symbols(Context *context, Expr *root) {
  ExprList symbols = {0};
  add_symbols(context, &(ScalarWalk){0}, root, &symbols);
  return symbols;
}
