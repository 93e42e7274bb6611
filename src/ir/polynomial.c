// Sums and products in canonical form. Coefficients wrap, as evaluation does.
#include "ir/polynomial.h"

#include <stdlib.h>

#include "support/integers.h"

static int64_t wrapping_add(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); }
static int64_t wrapping_multiply(int64_t a, int64_t b) { return (int64_t)((uint64_t)a * (uint64_t)b); }

int expr_term_count(const Expr *expr) {
  return expr->kind == EXPR_SUM ? expr->count + 1 : expr_is_constant(expr) ? 1 : 2;
}

Term expr_term(Expr *expr, int index) {
  bool is_atom = expr->kind != EXPR_SUM && !expr_is_constant(expr);
  if (index == expr_term_count(expr) - 1) return (Term){is_atom ? 0 : expr->value, NULL};
  return is_atom ? (Term){1, expr} : (Term){expr->coefficients[index], expr->operands[index]};
}

int term_factor_count(Term term) {
  return !term.monomial ? 0 : term.monomial->kind == EXPR_PRODUCT ? term.monomial->count : 1;
}

Expr *term_factor(Term term, int index) {
  return term.monomial->kind == EXPR_PRODUCT ? term.monomial->operands[index] : term.monomial;
}

static Expr *make_monomial(Context *context, int count, Expr **factors) {
  if (count < 2) return count ? factors[0] : NULL;
  return expr_intern(context, &(Expr){.kind = EXPR_PRODUCT, .count = count, .operands = factors});
}

static int compare_terms(const void *left, const void *right) {
  const Expr *a = ((const Term *)left)->monomial, *b = ((const Term *)right)->monomial;
  return (a ? a->id : -1) - (b ? b->id : -1);
}

// Most sums have a few terms, for which a call of qsort costs more than all the rest.
static void sort_terms(int count, Term *terms) {
  enum { MOST_INSERTED = 32 };
  if (count > MOST_INSERTED) {
    qsort(terms, (size_t)count, sizeof(Term), compare_terms);
    return;
  }
  for (int i = 1; i < count; i++) {
    Term term = terms[i];
    int place = i;
    for (; place && compare_terms(&terms[place - 1], &term) > 0; place--) terms[place] = terms[place - 1];
    terms[place] = term;
  }
}

// Sorts `terms`.
static Expr *make_sum(Context *context, int count, Term *terms) {
  sort_terms(count, terms);
  Expr *monomials[count];
  int64_t coefficients[count];
  Expr sum = {.kind = EXPR_SUM, .operands = monomials, .coefficients = coefficients};
  for (int i = 0; i < count;) {
    Term term = terms[i++];
    while (i < count && terms[i].monomial == term.monomial) {
      term.coefficient = wrapping_add(term.coefficient, terms[i++].coefficient);
    }
    if (!term.monomial) {
      sum.value = term.coefficient;
    } else if (term.coefficient) {
      monomials[sum.count] = term.monomial;
      coefficients[sum.count++] = term.coefficient;
    }
  }
  if (sum.count == 0) return expr_constant(context, sum.value);
  if (sum.count == 1 && coefficients[0] == 1 && sum.value == 0) return monomials[0];
  return expr_intern(context, &sum);
}

Expr *term_to_expr(Context *context, Term term) { return make_sum(context, 1, &term); }

static Term term_multiply(Context *context, Term left, Term right) {
  int64_t coefficient = wrapping_multiply(left.coefficient, right.coefficient);
  if (!left.monomial || !right.monomial) return (Term){coefficient, left.monomial ? left.monomial : right.monomial};
  int left_count = term_factor_count(left), right_count = term_factor_count(right), count = 0;
  Expr *factors[left_count + right_count + 1];
  for (int i = 0, j = 0; i < left_count || j < right_count;) {
    bool take_left = j == right_count || (i < left_count && term_factor(left, i)->id < term_factor(right, j)->id);
    factors[count++] = take_left ? term_factor(left, i++) : term_factor(right, j++);
  }
  return (Term){coefficient, make_monomial(context, count, factors)};
}

// The factors of `term` that `other` has too (`shared`), or those that it lacks.
static Expr *filter_factors(Context *context, Term term, Term other, bool shared) {
  Expr *factors[term_factor_count(term) + 1];
  int count = 0, other_count = term_factor_count(other);
  for (int i = 0, j = 0; i < term_factor_count(term); i++) {
    Expr *factor = term_factor(term, i);
    while (j < other_count && term_factor(other, j)->id < factor->id) j++;
    bool matches = j < other_count && term_factor(other, j) == factor;
    j += matches;
    if (matches == shared) factors[count++] = factor;
  }
  return make_monomial(context, count, factors);
}

bool term_divide(Context *context, Term term, Term divisor, Term *quotient) {
  if (term.coefficient % divisor.coefficient || filter_factors(context, divisor, term, false)) return false;
  *quotient = (Term){term.coefficient / divisor.coefficient, filter_factors(context, term, divisor, false)};
  return true;
}

Term term_common_factor(Context *context, Term left, Term right) {
  return (Term){greatest_common_divisor(left.coefficient, right.coefficient),
                filter_factors(context, left, right, true)};
}

Expr *expr_divisible_part(Context *context, Expr *expr, Term divisor) {
  int count = expr_term_count(expr);
  Term terms[count];
  for (int i = 0; i < count; i++) {
    if (!term_divide(context, expr_term(expr, i), divisor, &terms[i])) terms[i] = (Term){0};
  }
  return make_sum(context, count, terms);
}

// Appends those of factor * expr to `terms`, and returns their new end.
static Term *add_terms(Context *context, Term *terms, Term factor, Expr *expr) {
  for (int i = 0; i < expr_term_count(expr); i++) *terms++ = term_multiply(context, factor, expr_term(expr, i));
  return terms;
}

// left + factor * right
static Expr *add_multiple(Context *context, Expr *left, Term factor, Expr *right) {
  int left_count = expr_term_count(left), count = left_count + expr_term_count(right);
  Term terms[count];
  for (int i = 0; i < left_count; i++) terms[i] = expr_term(left, i);
  add_terms(context, terms + left_count, factor, right);
  return make_sum(context, count, terms);
}

Expr *expr_weighted_sum(Context *context, int count, Expr *const *exprs, const int64_t *weights, int64_t constant) {
  int term_count = 1;
  for (int i = 0; i < count; i++) term_count += expr_term_count(exprs[i]);
  Term terms[term_count], *end = terms;
  *end++ = (Term){constant, NULL};
  for (int i = 0; i < count; i++) end = add_terms(context, end, (Term){weights[i], NULL}, exprs[i]);
  return make_sum(context, term_count, terms);
}

Expr *expr_add(Context *context, Expr *left, Expr *right) {
  if (expr_is(left, 0) || expr_is(right, 0)) return expr_is(left, 0) ? right : left;
  return add_multiple(context, left, (Term){1, NULL}, right);
}

Expr *expr_subtract(Context *context, Expr *left, Expr *right) {
  return expr_is(right, 0) ? left : add_multiple(context, left, (Term){-1, NULL}, right);
}

Expr *expr_multiply(Context *context, Expr *left, Expr *right) {
  if (expr_is(left, 1) || expr_is(right, 1)) return expr_is(left, 1) ? right : left;
  if (expr_term_count(left) > expr_term_count(right)) return expr_multiply(context, right, left);
  Expr *product = expr_constant(context, 0);
  for (int i = 0; i < expr_term_count(left); i++) {
    Term term = expr_term(left, i);
    if (term.coefficient) product = add_multiple(context, product, term, right);
  }
  return product;
}

Expr *expr_offset(Context *context, Expr *expr, int64_t addend) {
  return addend ? expr_weighted_sum(context, 1, &expr, &(int64_t){1}, addend) : expr;
}

Expr *expr_scale(Context *context, Expr *expr, int64_t factor) {
  return factor == 1 ? expr : expr_weighted_sum(context, 1, &expr, &factor, 0);
}

Expr *expr_product(Context *context, int count, Expr *const *factors) {
  Expr *product = expr_constant(context, 1);
  for (int i = 0; i < count; i++) product = expr_multiply(context, product, factors[i]);
  return product;
}

Expr *expr_stride(Context *context, Expr *expr, int variable) {
  int count = expr_term_count(expr);
  Term terms[count];
  for (int i = 0; i < count; i++) {
    Term term = expr_term(expr, i);
    terms[i] = (Term){0};
    for (int j = 0; j < term_factor_count(term); j++) {
      Expr *factor = term_factor(term, j);
      if (!expr_uses(factor, variable)) continue;
      if (factor->kind != EXPR_VARIABLE || terms[i].coefficient) return NULL;
      term_divide(context, term, (Term){1, factor}, &terms[i]);
    }
  }
  return make_sum(context, count, terms);
}
