#include "transform/common/quotients.h"

#include "support/integers.h"

int64_t quotient_period(const Expr *expr, int variable) {
  if (!expr_uses(expr, variable) || expr->kind == EXPR_VARIABLE) return 1;
  int64_t period = 1;
  for (int i = 0; i < expr->count; i++) period = max_of(period, quotient_period(expr->operands[i], variable));
  bool divides = expr->kind == EXPR_DIVIDE && expr_is_constant(expr->operands[1]);
  return divides ? saturating_multiply(period, max_of(expr->operands[1]->value, 1)) : period;
}

Expr *find_divisor(Expr *expr, int variable) {
  if (!expr_uses(expr, variable) || expr->kind == EXPR_VARIABLE) return NULL;
  if (expr->kind == EXPR_DIVIDE && expr->operands[0]->kind == EXPR_VARIABLE && !expr->operands[1]->variables) {
    return expr->operands[1];
  }
  Expr *least = NULL;
  for (int i = 0; i < expr->count; i++) {
    Expr *divisor = find_divisor(expr->operands[i], variable);
    if (divisor && (!least || expr_estimate(divisor) < expr_estimate(least))) least = divisor;
  }
  return least;
}
