// An index expression seen as a sum of terms, for the code that takes expressions apart.
#pragma once

#include "ir/expr.h"

// coefficient * monomial. The monomial is a product or an atom, or NULL for the constant term.
typedef struct {
  int64_t coefficient;
  Expr *monomial;
} Term;

// Terms are ordered by their monomials' ids. The last is the constant term, which may be 0.
int expr_term_count(const Expr *expr);
Term expr_term(Expr *expr, int index);
static inline int64_t expr_constant_term(Expr *expr) { return expr_term(expr, expr_term_count(expr) - 1).coefficient; }

// A term's atoms, ordered by id, with repeats.
int term_factor_count(Term term);
Expr *term_factor(Term term, int index);

Expr *term_to_expr(Context *context, Term term);
// False unless `divisor`, whose coefficient is positive, divides `term` exactly.
bool term_divide(Context *context, Term term, Term divisor, Term *quotient);
// The greatest term that divides both; its coefficient is positive.
Term term_common_factor(Context *context, Term left, Term right);
// The sum of term / divisor over the terms that `divisor` divides.
Expr *expr_divisible_part(Context *context, Expr *expr, Term divisor);

// Interns a node as it stands, without simplifying.
Expr *expr_intern(Context *context, const Expr *key);
// constant + weights[0] * exprs[0] + ..., with no sum interned on the way.
Expr *expr_weighted_sum(Context *context, int count, Expr *const *exprs, const int64_t *weights, int64_t constant);
