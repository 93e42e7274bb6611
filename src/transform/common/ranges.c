#include "transform/common/ranges.h"

#include "ir/polynomial.h"

// The greatest value of an atom that rises from 0 with one variable, or NULL.
static Expr *greatest_value(Context *context, Expr *atom) {
  if (atom->kind == EXPR_VARIABLE)
    return atom->operands[0]->variables ? NULL : expr_offset(context, atom->operands[0], -1);
  if (atom->kind != EXPR_DIVIDE || atom->operands[1]->variables) return NULL;
  Expr *dividend = greatest_value(context, atom->operands[0]);
  return dividend ? expr_divide(context, dividend, atom->operands[1]) : NULL;
}

// The value furthest from 0 that a term takes, or NULL.
static Expr *extreme_value(Context *context, Term term, VariableSet variables) {
  Expr *extreme = expr_constant(context, term.coefficient);
  for (int i = 0; i < term_factor_count(term); i++) {
    Expr *factor = term_factor(term, i);
    if (factor->variables & ~variables || factor->bounds.min < 0) return NULL;
    if (factor->variables) factor = greatest_value(context, factor);
    if (!factor) return NULL;
    extreme = expr_multiply(context, extreme, factor);
  }
  return extreme;
}

bool index_range(Context *context, Expr *index, VariableSet variables, Range *range) {
  if (index->has_data) return false;
  *range = (Range){expr_constant(context, 0), expr_constant(context, 1)};
  for (int i = 0; i < expr_term_count(index); i++) {
    Term term = expr_term(index, i);
    if (!term.monomial || !(term.monomial->variables & variables)) {
      range->first = expr_add(context, range->first, term_to_expr(context, term));
      continue;
    }
    Expr *extreme = extreme_value(context, term, variables);
    if (!extreme) return false;
    if (term.coefficient < 0) range->first = expr_add(context, range->first, extreme);
    range->count = expr_add(context, range->count, expr_scale(context, extreme, term.coefficient < 0 ? -1 : 1));
  }
  return true;
}
