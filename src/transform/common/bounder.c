#include "transform/common/bounder.h"

#include "support/integers.h"

static bool find_border_along(Context *context, Expr *condition, int variable, Border *border) {
  Expr *stride = expr_stride(context, condition, variable);
  if (!stride || (!expr_is(stride, 1) && !expr_is(stride, -1))) return false;
  Expr *at_zero = expr_substitute(context, condition, variable, expr_constant(context, 0));
  bool rises = stride->value > 0;
  *border = (Border){variable, rises ? expr_scale(context, at_zero, -1) : expr_offset(context, at_zero, 1), rises};
  return true;
}

bool find_border(Context *context, Expr *condition, Border *border) {
  return !condition->has_data && __builtin_popcountll(condition->variables) == 1 &&
         find_border_along(context, condition, lowest_bit(condition->variables), border);
}

Stretch stretch_within(Context *context, Stretch values, Border border) {
  return border.rises ? (Stretch){expr_max(context, values.first, border.place), values.end}
                      : (Stretch){values.first, expr_min(context, values.end, border.place)};
}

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
  Border border;
  if (!find_border_along(context, condition, variable, &border)) return values;
  border.place = bounder_bound(bounder, border.place, !border.rises);
  return border.place ? stretch_within(context, values, border) : values;
}

void bounder_add(Bounder *bounder, int variable, Expr *least, Expr *greatest) {
  bounder->variables |= variable_bit(variable);
  bounder->ends[variable][0] = least;
  bounder->ends[variable][1] = greatest;
}
