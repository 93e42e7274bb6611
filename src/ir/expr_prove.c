// Proving that an index expression is never negative.
//
// Numeric bounds forget that `i - n` is negative for i in [0, n). So the prover takes the newest atom, which no other
// atom contains, replaces it by its least favourable bound as an expression, and repeats until the numeric bounds
// decide. A step budget keeps the search short; answers are remembered.
#include "ir/polynomial.h"
#include "support/integers.h"

enum { STEP_BUDGET = 96 };

typedef struct {
  Context *context;
  int steps;
} Prover;

// The claim factor * atom + rest >= 0.
typedef struct {
  Expr *factor, *atom, *rest;
} Claim;

static bool prove(Prover *prover, Expr *expr);

static Expr *newest_atom(Expr *expr) {
  Expr *newest = NULL;
  for (int i = 0; i < expr_term_count(expr) - 1; i++) {
    Term term = expr_term(expr, i);
    for (int j = 0; j < term_factor_count(term); j++) {
      Expr *atom = term_factor(term, j);
      if (atom->kind != EXPR_SYMBOL && (!newest || atom->id > newest->id)) newest = atom;
    }
  }
  return newest;
}

// A coefficient that wrapped would prove anything.
static bool can_multiply(const Expr *left, const Expr *right) {
  return saturating_multiply(left->magnitude, right->magnitude) < INT64_MAX >> 10;
}

static bool prove_with(Prover *prover, Claim claim, Expr *atom_value) {
  if (!can_multiply(claim.factor, atom_value) || claim.rest->magnitude > INT64_MAX / 2) return false;
  return prove(prover, expr_add(prover->context, expr_multiply(prover->context, claim.factor, atom_value), claim.rest));
}

// With q = x / n: x - n + 1 <= n * q <= x, and an integer is >= 0 if n times it exceeds -n.
static bool prove_quotient(Prover *prover, Claim claim, bool needs_lower_bound) {
  Context *context = prover->context;
  Expr *dividend = claim.atom->operands[0], *divisor = claim.atom->operands[1];
  Expr *slack = expr_offset(context, divisor, -1);
  if (!can_multiply(claim.rest, divisor)) return false;
  claim.rest = expr_add(context, expr_multiply(context, claim.rest, divisor), slack);
  return prove_with(prover, claim, needs_lower_bound ? expr_subtract(context, dividend, slack) : dividend);
}

static bool prove_by_operands(Prover *prover, Claim claim, bool needs_lower_bound) {
  Expr **operands = claim.atom->operands;
  switch (claim.atom->kind) {
    case EXPR_VARIABLE:
    case EXPR_DATA:
      return !needs_lower_bound && prove_with(prover, claim, expr_offset(prover->context, operands[0], -1));
    case EXPR_AND:
    case EXPR_XOR: return false;
    case EXPR_DIVIDE: return prove_quotient(prover, claim, needs_lower_bound);
    case EXPR_SELECT: return prove_with(prover, claim, operands[1]) && prove_with(prover, claim, operands[2]);
    default:
      if (needs_lower_bound == (claim.atom->kind == EXPR_MAX)) {
        return prove_with(prover, claim, operands[0]) || prove_with(prover, claim, operands[1]);
      }
      return prove_with(prover, claim, operands[0]) && prove_with(prover, claim, operands[1]);
  }
}

static bool prove(Prover *prover, Expr *expr) {
  if (expr->bounds.min >= 0) return true;
  Context *context = prover->context;
  Claim claim = {.atom = newest_atom(expr)};
  if (expr->bounds.max < 0 || !claim.atom || prover->steps++ > STEP_BUDGET) return false;
  claim.factor = expr_divisible_part(context, expr, (Term){1, claim.atom});
  claim.rest = expr_subtract(context, expr, expr_multiply(context, claim.factor, claim.atom));
  bool needs_lower_bound = claim.factor->bounds.min >= 0;
  if (!needs_lower_bound && claim.factor->bounds.max > 0) {
    needs_lower_bound = prove(prover, claim.factor);
    if (!needs_lower_bound && !prove(prover, expr_scale(context, claim.factor, -1))) return false;
  }
  if (prove_by_operands(prover, claim, needs_lower_bound)) return true;
  int64_t bound = needs_lower_bound ? claim.atom->bounds.min : claim.atom->bounds.max;
  return prove_with(prover, claim, expr_constant(context, bound));
}

bool expr_always_holds(Context *context, Expr *condition) {
  if (condition->bounds.min >= 0 || condition->bounds.max < 0) return condition->bounds.min >= 0;
  const void *answer = map_get(&context->proofs, condition);
  if (answer) return answer == condition;
  bool holds = prove(&(Prover){.context = context}, condition);
  map_put(&context->arena, &context->proofs, condition, holds ? (void *)condition : (void *)context);
  return holds;
}

bool expr_never_holds(Context *context, Expr *condition) {
  if (condition->bounds.min >= 0 || condition->bounds.max < 0) return condition->bounds.max < 0;
  return expr_always_holds(context, expr_condition_not(context, condition));
}
