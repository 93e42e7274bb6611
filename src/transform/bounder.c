#include "transform/bounder.h"

Expr *bounder_bound(Bounder *bounder, Expr *expr, bool is_upper) {
  Context *context = bounder->others.context;
  if (!(expr->variables & bounder->variables)) return expr->has_data ? NULL : rewrite_expr(&bounder->others, expr);
  if (expr->kind == EXPR_VARIABLE) return bounder->ends[expr->value][is_upper];
  bool rises = expr->kind == EXPR_MIN || expr->kind == EXPR_MAX ||
               (expr->kind == EXPR_DIVIDE && expr_is_constant(expr->operands[1]));
  if (!rises && expr->kind != EXPR_SUM) return NULL;
  Expr **operands = NEW_ARRAY(&context->scratch, Expr *, expr->count);
  for (int i = 0; i < expr->count; i++)
    operands[i] = bounder_bound(bounder, expr->operands[i], is_upper == (rises || expr->coefficients[i] > 0));
  // Either operand of a minimum bounds it from above, and of a maximum from below.
  if (expr->kind == (is_upper ? EXPR_MIN : EXPR_MAX) && (!operands[0] || !operands[1])) return operands[!operands[0]];
  for (int i = 0; i < expr->count; i++) {
    if (!operands[i]) return NULL;
  }
  return expr_rebuild(context, expr, operands, NULL);
}

Stretch bounder_narrow(Bounder *bounder, Expr *condition, int variable, Stretch values) {
  Context *context = bounder->others.context;
  if (condition->kind == EXPR_MIN)
    return bounder_narrow(bounder, condition->operands[1], variable,
                          bounder_narrow(bounder, condition->operands[0], variable, values));
  Expr *stride = expr_stride(context, condition, variable);
  if (!stride || (!expr_is(stride, 1) && !expr_is(stride, -1))) return values;
  Expr *slack = bounder_bound(bounder, expr_substitute(context, condition, variable, expr_constant(context, 0)), true);
  if (slack && stride->value < 0) values.end = expr_min(context, values.end, expr_offset(context, slack, 1));
  if (slack && stride->value > 0) values.first = expr_max(context, values.first, expr_scale(context, slack, -1));
  return values;
}

void bounder_add(Bounder *bounder, int variable, Expr *least, Expr *greatest) {
  bounder->variables |= variable_bit(variable);
  bounder->ends[variable][0] = least;
  bounder->ends[variable][1] = greatest;
}
