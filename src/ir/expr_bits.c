// Index expressions as strings of bits, which is how linear layouts see them.
#include "ir/polynomial.h"
#include "support/integers.h"

// Every bit from the lowest of `bits` upward.
static uint64_t from_lowest(uint64_t bits) { return bits | -bits; }

// A product is a sum of shifted copies of one factor.
static uint64_t product_bits(uint64_t left, uint64_t right) {
  uint64_t bits = 0;
  for (; right; right &= right - 1) {
    uint64_t copy = left << lowest_bit(right);
    if (bits & copy) return from_lowest(bits);
    bits |= copy;
  }
  return bits;
}

static uint64_t sum_bits(const Expr *sum) {
  uint64_t bits = (uint64_t)sum->value;
  bool carries = false;
  for (int i = 0; i < sum->count; i++) {
    uint64_t term = product_bits(expr_possible_bits(sum->operands[i]), (uint64_t)sum->coefficients[i]);
    carries |= bits & term;
    bits |= term;
  }
  return carries ? from_lowest(bits) : bits;
}

uint64_t expr_possible_bits(const Expr *expr) {
  uint64_t bits = UINT64_MAX;
  Expr *const *operands = expr->operands;
  switch (expr->kind) {
    case EXPR_CONSTANT: return (uint64_t)expr->value;
    case EXPR_AND: return expr_possible_bits(operands[0]) & expr_possible_bits(operands[1]);
    case EXPR_XOR: return expr_possible_bits(operands[0]) | expr_possible_bits(operands[1]);
    case EXPR_MIN:
    case EXPR_MAX: bits = expr_possible_bits(operands[0]) | expr_possible_bits(operands[1]); break;
    case EXPR_SELECT: bits = expr_possible_bits(operands[1]) | expr_possible_bits(operands[2]); break;
    case EXPR_SUM: bits = sum_bits(expr); break;
    case EXPR_PRODUCT:
      for (int i = 0; i < expr->count; i++) bits = product_bits(bits, from_lowest(expr_possible_bits(operands[i])));
      break;
    default: break;
  }
  if (expr->bounds.min < 0) return bits;
  return expr->bounds.max ? bits & UINT64_MAX >> __builtin_clzll((uint64_t)expr->bounds.max) : 0;
}

static Expr *intern_pair(Context *context, ExprKind kind, Expr *left, Expr *right) {
  Expr *operands[] = {left->id < right->id ? left : right, left->id < right->id ? right : left};
  return expr_intern(context, &(Expr){.kind = kind, .count = 2, .operands = operands});
}

Expr *expr_and(Context *context, Expr *left, Expr *right) {
  if (expr_is_constant(left) && !expr_is_constant(right)) return expr_and(context, right, left);
  uint64_t bits = expr_possible_bits(left), common = bits & expr_possible_bits(right);
  if (!common || expr_is_constant(left)) return expr_constant(context, (int64_t)common);
  if (!expr_is_constant(right)) return left == right ? left : intern_pair(context, EXPR_AND, left, right);
  return common == bits ? left : intern_pair(context, EXPR_AND, left, expr_constant(context, (int64_t)common));
}

Expr *expr_xor(Context *context, Expr *left, Expr *right) {
  if (expr_is_constant(left) && !expr_is_constant(right)) return expr_xor(context, right, left);
  if (expr_is_constant(left) || left == right)
    return expr_constant(context, left == right ? 0 : left->value ^ right->value);
  uint64_t common = expr_possible_bits(left) & expr_possible_bits(right);
  if (!common) return expr_add(context, left, right);
  if (!expr_is_constant(right)) return intern_pair(context, EXPR_XOR, left, right);
  return expr_offset(context, intern_pair(context, EXPR_XOR, left, expr_constant(context, (int64_t)common)),
                     right->value & ~(int64_t)common);
}
