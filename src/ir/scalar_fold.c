// The algebra of scalars. No rule changes a result, and arithmetic on sizes and positions becomes index expressions,
// where value ranges decide comparisons.
#include "ir/scalar_fold.h"

#include <math.h>

#include "ir/evaluate.h"
#include "ir/polynomial.h"

// Beyond these, arithmetic stays scalar: each step of a chain would deepen the expression, or square its length.
enum { MAX_FOLDED_DEPTH = 256, MAX_FOLDED_LENGTH = 4096 };

static bool is_constant(const Scalar *scalar) { return scalar->opcode == SCALAR_CONSTANT; }

static bool is_number(const Scalar *scalar, int value) {
  return is_constant(scalar) && scalar->bits == bits_from_integer(scalar->type, value) &&
         (!type_is_float(scalar->type) || bits_to_double(scalar->type, scalar->bits) == value);
}

// A size is taken to fit the 32 bits that a model computes it in.
static bool fits(const Expr *expr, ElementType type) {
  if (type == TYPE_I64 || (type == TYPE_I32 && !expr->variables)) return true;
  int64_t highest = type == TYPE_U64 ? INT64_MAX : bits_to_integer(type, bits_highest(type));
  return expr->bounds.min >= bits_to_integer(type, bits_lowest(type)) && expr->bounds.max <= highest;
}

Expr *scalar_as_expr(Context *context, Scalar *scalar) {
  if (!type_is_integer(scalar->type) || scalar->has_read || scalar->has_accumulator) return NULL;
  Expr *expr = NULL, *otherwise;
  switch (scalar->opcode) {
    case SCALAR_CONSTANT: expr = expr_constant(context, bits_to_integer(scalar->type, scalar->bits)); break;
    case SCALAR_INDEX: return scalar->expr;
    case SCALAR_CONVERT: expr = scalar_as_expr(context, scalar->operands[0]); break;
    case SCALAR_GUARD:
      expr = scalar_as_expr(context, scalar->operands[0]);
      otherwise = expr ? scalar_as_expr(context, scalar->operands[1]) : NULL;
      return otherwise ? expr_select(context, scalar->expr, expr, otherwise) : NULL;
    default: break;
  }
  return expr && fits(expr, scalar->type) ? expr : NULL;
}

// op(constants) -> constant
static Scalar *fold_constants(Context *context, const Scalar *node) {
  Bits operands[3] = {0};
  int count = scalar_operand_count(node);
  for (int i = 0; i < count; i++) {
    if (!is_constant(node->operands[i])) return NULL;
    operands[i] = node->operands[i]->bits;
  }
  return scalar_bits(context, node->type,
                     scalar_evaluate(node->opcode, node->type, node->operands[count - 1]->type, operands));
}

// Index expressions assume that nothing wraps, so only moderate operands take part in sums and products.
static bool is_moderate(const Expr *expr) {
  if (!expr->variables && !expr_is_constant(expr)) return true;
  return expr->bounds.min >= -MAX_EXTENT && expr->bounds.max <= MAX_EXTENT;
}

// The factors of all its terms.
static int64_t length_of(Expr *expr) {
  int64_t length = 0;
  for (int i = 0; i < expr_term_count(expr); i++) length += term_factor_count(expr_term(expr, i));
  return length;
}

static bool may_combine(ScalarOpcode opcode, Expr *left, Expr *right) {
  if (left->depth >= MAX_FOLDED_DEPTH || right->depth >= MAX_FOLDED_DEPTH) return false;
  bool multiplies = opcode == SCALAR_MULTIPLY || opcode == SCALAR_REMAINDER;
  int64_t first = length_of(left), second = length_of(right);
  return first + second + (multiplies ? first * second : 0) <= MAX_FOLDED_LENGTH;
}

static Expr *truncating_divide(Context *context, Expr *dividend, Expr *divisor) {
  Expr *below_zero = expr_scale(context, expr_divide(context, expr_scale(context, dividend, -1), divisor), -1);
  return expr_select(context, dividend, expr_divide(context, dividend, divisor), below_zero);
}

static Expr *index_arithmetic(Context *context, ScalarOpcode opcode, Expr *left, Expr *right) {
  if (opcode == SCALAR_MIN) return expr_min(context, left, right);
  if (opcode == SCALAR_MAX) return expr_max(context, left, right);
  if (!is_moderate(left) || !is_moderate(right)) return NULL;
  bool is_natural = left->bounds.min >= 0 && right->bounds.min >= (right->variables || expr_is_constant(right));
  bool is_of_sizes = !left->variables && !right->variables && right->bounds.min >= expr_is_constant(right);
  bool is_linear = !left->variables || !right->variables;
  switch (opcode) {
    case SCALAR_ADD: return expr_add(context, left, right);
    case SCALAR_SUBTRACT: return expr_subtract(context, left, right);
    case SCALAR_MULTIPLY: return is_linear ? expr_multiply(context, left, right) : NULL;
    case SCALAR_DIVIDE:
      if (is_natural) return expr_divide(context, left, right);
      return is_of_sizes ? truncating_divide(context, left, right) : NULL;
    case SCALAR_REMAINDER:
      if (is_natural) return expr_modulo(context, left, right);
      if (!is_of_sizes) return NULL;
      return expr_subtract(context, left, expr_multiply(context, right, truncating_divide(context, left, right)));
    default: return NULL;
  }
}

// index(a) + index(b) -> index(a + b), and index(a) < index(b) -> guard(b - a - 1, true, false)
static Scalar *fold_indices(Context *context, const Scalar *node) {
  if (node->opcode == SCALAR_NEGATE && scalar_as_expr(context, node->operands[0])) {
    return scalar_binary(context, SCALAR_SUBTRACT, scalar_bits(context, node->type, 0), node->operands[0]);
  }
  if (scalar_operand_count(node) != 2) return NULL;
  Expr *left = scalar_as_expr(context, node->operands[0]);
  Expr *right = left ? scalar_as_expr(context, node->operands[1]) : NULL;
  if (!right || !may_combine(node->opcode, left, right)) return NULL;
  if (node->opcode == SCALAR_EQUAL) return scalar_truth(context, expr_condition_equal(context, left, right));
  if (node->opcode == SCALAR_LESS) return scalar_truth(context, expr_condition_less(context, left, right));
  if (node->opcode == SCALAR_LESS_EQUAL) {
    return scalar_truth(context, expr_condition_not(context, expr_condition_less(context, right, left)));
  }
  Expr *result = index_arithmetic(context, node->opcode, left, right);
  return result ? scalar_convert(context, node->type, scalar_index(context, result)) : NULL;
}

static bool is_truth(const Scalar *scalar) {
  return scalar->opcode == SCALAR_GUARD && is_constant(scalar->operands[0]) && is_constant(scalar->operands[1]);
}

Expr *scalar_as_condition(Context *context, Scalar *truth) {
  if (truth->type != TYPE_BOOL || truth->has_read) return NULL;
  if (is_constant(truth)) return expr_constant(context, truth->bits ? 0 : -1);
  if (!is_truth(truth)) return NULL;
  return truth->operands[0]->bits ? truth->expr : expr_condition_not(context, truth->expr);
}

// guard(a, true, false) and guard(b, true, false) -> guard(min(a, b), true, false), for conditions on sizes alone
static Scalar *fold_conditions(Context *context, const Scalar *node) {
  if (scalar_operand_count(node) != 2) return NULL;
  Expr *left = scalar_as_condition(context, node->operands[0]);
  Expr *right = left ? scalar_as_condition(context, node->operands[1]) : NULL;
  if (!right || left->variables || right->variables || !may_combine(node->opcode, left, right)) return NULL;
  Expr *not_right = expr_condition_not(context, right);
  switch (node->opcode) {
    case SCALAR_AND: return scalar_truth(context, expr_min(context, left, right));
    case SCALAR_OR: return scalar_truth(context, expr_max(context, left, right));
    case SCALAR_XOR: return scalar_truth(context, expr_select(context, left, not_right, right));
    case SCALAR_EQUAL: return scalar_truth(context, expr_select(context, left, right, not_right));
    default: return NULL;
  }
}

static Scalar *fold_select(Context *context, const Scalar *node) {
  Scalar *condition = node->operands[0], *const *sides = node->operands + 1;
  if (is_constant(condition)) return sides[!condition->bits];
  if (sides[0] == sides[1]) return sides[0];
  if (!is_truth(condition)) return NULL;
  return scalar_guard(context, condition->expr, sides[!condition->operands[0]->bits],
                      sides[!condition->operands[1]->bits]);
}

static Scalar *fold_conversion(Context *context, const Scalar *node) {
  Scalar *operand = node->operands[0];
  if (operand->type == node->type) return operand;
  if (operand->opcode == node->opcode && operand->operands[0]->type == node->type) {
    bool is_lossless = node->opcode == SCALAR_BITCAST ? type_bits(operand->type) >= type_bits(node->type)
                       : node->type == TYPE_BOOL      ? operand->type != TYPE_F8E8M0FNU
                                                      : type_contains(operand->type, node->type);
    if (is_lossless) return operand->operands[0];
  }
  if (node->opcode != SCALAR_CONVERT || !is_truth(operand)) return NULL;
  return scalar_guard(context, operand->expr, scalar_convert(context, node->type, operand->operands[0]),
                      scalar_convert(context, node->type, operand->operands[1]));
}

// x / 2^k -> x * 2^-k
static Scalar *divide_by_power_of_two(Context *context, Scalar *dividend, Scalar *divisor) {
  if (!is_constant(divisor) || !type_is_float(divisor->type)) return NULL;
  int exponent;
  double value = bits_to_double(divisor->type, divisor->bits);
  if (fabs(frexp(value, &exponent)) != 0.5 || exponent < -12 || exponent > 12) return NULL;
  Scalar *factor = scalar_number(context, divisor->type, 1 / value);
  bool is_exact = bits_to_double(factor->type, factor->bits) == 1 / value;
  return is_exact ? scalar_binary(context, SCALAR_MULTIPLY, dividend, factor) : NULL;
}

static Scalar *fold_identities(Context *context, const Scalar *node) {
  Scalar *left = node->operands[0], *right = node->operands[1];
  bool is_float = type_is_float(node->type);
  // Adding +0 is not the identity of floats: it turns -0 into +0.
  if (scalar_info[node->opcode].traits & COMBINER && is_constant(right) && !(is_float && node->opcode == SCALAR_ADD) &&
      right == scalar_identity(context, node->opcode, node->type)) {
    return left;
  }
  switch (node->opcode) {
    case SCALAR_CONVERT:
    case SCALAR_BITCAST: return fold_conversion(context, node);
    case SCALAR_SELECT: return fold_select(context, node);
    case SCALAR_NOT:
      if (is_truth(left) && node->type == TYPE_BOOL)
        return scalar_guard(context, left->expr, left->operands[1], left->operands[0]);
      return left->opcode == SCALAR_NOT ? left->operands[0] : NULL;
    case SCALAR_NEGATE: return left->opcode == SCALAR_NEGATE && node->type != TYPE_F8E8M0FNU ? left->operands[0] : NULL;
    case SCALAR_SUBTRACT: return is_number(right, 0) ? left : NULL;
    case SCALAR_DIVIDE: return is_number(right, 1) ? left : divide_by_power_of_two(context, left, right);
    case SCALAR_MULTIPLY: return !is_float && is_number(right, 0) ? right : NULL;
    case SCALAR_AND: return is_number(right, 0) || left == right ? right : NULL;
    case SCALAR_OR: return is_number(right, -1) || left == right ? right : NULL;
    case SCALAR_MIN:
    case SCALAR_MAX: return left == right ? left : NULL;
    default: return NULL;
  }
}

Scalar *scalar_fold(Context *context, const Scalar *node) {
  Scalar *folded = fold_constants(context, node);
  if (!folded) folded = fold_identities(context, node);
  if (!folded) folded = fold_conditions(context, node);
  return folded ? folded : fold_indices(context, node);
}
