#include "transform/common/online_attention.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { MAX_VISIBILITY_DEPTH = 10 };

Scalar *online_attention_shift(Context *context, Scalar *maximum) {
  return scalar_binary(context, SCALAR_MAX, maximum, scalar_number(context, TYPE_F32, -FLT_MAX));
}

static Scalar *exp_of_difference(Context *context, Scalar *left, Scalar *right) {
  return scalar_unary(context, SCALAR_EXP, scalar_binary(context, SCALAR_SUBTRACT, left, right));
}

static void write_accumulators(Context *context, const Op *generic, const OnlineAttention *attention,
                               Accumulator *accumulators) {
  Scalar *zero = scalar_bits(context, TYPE_F32, 0), *old[ONLINE_ACCUMULATORS], *next[ONLINE_ACCUMULATORS];
  for (int i = 0; i < ONLINE_ACCUMULATORS; i++) old[i] = online_accumulator(context, i);
  Expr *step = domain_variable(context, &generic->domain, online_depth_loop(generic));
  Expr *is_last = expr_offset(context, step, 1 - generic->domain.extents[online_depth_loop(generic)]->value);
  Scalar *product = scalar_fma(context, attention->query, attention->key,
                               scalar_guard(context, expr_offset(context, step, -1), old[ONLINE_PRODUCT], zero));
  Scalar *score = scalar_replace(context, attention->score, old[ONLINE_PRODUCT], product);
  next[ONLINE_MAXIMUM] = scalar_binary(context, SCALAR_MAX, old[ONLINE_MAXIMUM], score);
  Scalar *shift = online_attention_shift(context, next[ONLINE_MAXIMUM]);
  Scalar *decay = exp_of_difference(context, old[ONLINE_MAXIMUM], shift),
         *weight = exp_of_difference(context, score, shift);
  next[ONLINE_TOTAL] = scalar_fma(context, old[ONLINE_TOTAL], decay, weight);
  next[ONLINE_SUM] =
      scalar_fma(context, weight, attention->value, scalar_binary(context, SCALAR_MULTIPLY, old[ONLINE_SUM], decay));
  accumulators[ONLINE_PRODUCT] = (Accumulator){zero, product};
  for (int i = ONLINE_MAXIMUM; i < ONLINE_ACCUMULATORS; i++)
    accumulators[i] = (Accumulator){zero, scalar_guard(context, is_last, next[i], old[i])};
  accumulators[ONLINE_MAXIMUM].initial = scalar_number(context, TYPE_F32, -INFINITY);
}

void set_online_attention(Context *context, Op *generic, const OnlineAttention *attention) {
  Accumulator accumulators[ONLINE_ACCUMULATORS];
  write_accumulators(context, generic, attention, accumulators);
  generic->accumulators.count = 0;
  for (int i = 0; i < ONLINE_ACCUMULATORS; i++) LIST_PUSH(&context->arena, &generic->accumulators, accumulators[i]);
}

// The second operand of a guarded update, if that has the opcode.
static Scalar *guarded_operand(const Op *generic, int number, ScalarOpcode opcode) {
  const Scalar *update = generic->accumulators.items[number].update;
  bool matches = update->opcode == SCALAR_GUARD && update->type == TYPE_F32 && update->operands[0]->opcode == opcode;
  return matches ? update->operands[0]->operands[1] : NULL;
}

// Picks out the parts, and sees whether they give the same generic again.
bool match_online_attention(Context *context, const Op *generic, OnlineAttention *attention) {
  const Domain *domain = &generic->domain;
  if (generic->accumulators.count != ONLINE_ACCUMULATORS || domain->count != domain->parallel_count + 2 ||
      !expr_is_constant(domain->extents[online_depth_loop(generic)]))
    return false;
  Scalar *product = generic->accumulators.items[ONLINE_PRODUCT].update,
         *score = guarded_operand(generic, ONLINE_MAXIMUM, SCALAR_MAX),
         *value = guarded_operand(generic, ONLINE_SUM, SCALAR_FMA);
  if (product->opcode != SCALAR_FMA || product->type != TYPE_F32 || !score || !value) return false;
  *attention =
      (OnlineAttention){product->operands[0], product->operands[1],
                        scalar_replace(context, score, product, online_accumulator(context, ONLINE_PRODUCT)), value};
  Accumulator expected[ONLINE_ACCUMULATORS];
  write_accumulators(context, generic, attention, expected);
  return !memcmp(expected, generic->accumulators.items, sizeof(expected));
}

static ElementType stored_type(const Scalar *operand) {
  return operand->opcode == SCALAR_CONVERT ? operand->operands[0]->type : operand->type;
}

static bool find_factor_type(const Machine *machine, const Scalar *left, const Scalar *right, ElementType *type) {
  *type = stored_type(left);
  if (*type == stored_type(right) && (*type == TYPE_F16 || *type == TYPE_BF16)) return true;
  *type = machine->precision == PRECISION_BF16 ? TYPE_BF16 : TYPE_F32;
  return machine->precision != PRECISION_DECLARED;
}

bool online_operand_types(const Machine *machine, const OnlineAttention *attention, ElementType *key_type,
                          ElementType *value_type) {
  return find_factor_type(machine, attention->query, attention->key, key_type) &&
         find_factor_type(machine, attention->value, attention->value, value_type);
}

VariableSet online_feature_loops(const Op *generic, const OnlineAttention *attention) {
  VariableSet parallel = variable_bit(generic->domain.first + generic->domain.parallel_count) - 1;
  return parallel & attention->value->variables &
         ~(attention->query->variables | attention->key->variables | attention->score->variables);
}

// These two keep 0 and -1 for true and false, where a minimum or a maximum would keep them as operands.
static Expr *both(Context *context, Expr *left, Expr *right) {
  if (expr_is_constant(right)) return right->value >= 0 ? left : right;
  return expr_is_constant(left) ? both(context, right, left) : expr_min(context, left, right);
}

static Expr *either(Context *context, Expr *left, Expr *right) {
  if (expr_is_constant(right)) return right->value >= 0 ? right : left;
  return expr_is_constant(left) ? either(context, right, left) : expr_max(context, left, right);
}

// Holds wherever the bool may be `wanted`.
static Expr *where_may_be(Context *context, Scalar *truth, bool wanted, int depth) {
  Expr *exact = scalar_as_condition(context, truth);
  if (exact) return wanted ? exact : expr_condition_not(context, exact);
  if (depth && truth->opcode == SCALAR_NOT) return where_may_be(context, truth->operands[0], !wanted, depth - 1);
  if (!depth || (truth->opcode != SCALAR_AND && truth->opcode != SCALAR_OR)) return expr_constant(context, 0);
  Expr *left = where_may_be(context, truth->operands[0], wanted, depth - 1),
       *right = where_may_be(context, truth->operands[1], wanted, depth - 1);
  return (truth->opcode == SCALAR_AND) == wanted ? both(context, left, right) : either(context, left, right);
}

static bool is_positive_constant(const Scalar *scalar) {
  return scalar->opcode == SCALAR_CONSTANT && isfinite(bits_to_double(scalar->type, scalar->bits)) &&
         bits_to_double(scalar->type, scalar->bits) > 0;
}

static Expr *where_visible(Context *context, Scalar *score, int depth) {
  Scalar *const *operands = score->operands;
  Expr *everywhere = expr_constant(context, 0), *conditions[2];
  if (!depth-- || !type_is_float(score->type) || type_info[score->type].encoding.style != FLOAT_IEEE) return everywhere;
  switch (score->opcode) {
    case SCALAR_CONSTANT: return expr_constant(context, bits_to_double(score->type, score->bits) == -INFINITY ? -1 : 0);
    case SCALAR_CONVERT: return where_visible(context, operands[0], depth);
    case SCALAR_MULTIPLY:
    case SCALAR_DIVIDE:
      return is_positive_constant(operands[1]) ? where_visible(context, operands[0], depth) : everywhere;
    case SCALAR_ADD:
      return both(context, where_visible(context, operands[0], depth), where_visible(context, operands[1], depth));
    case SCALAR_GUARD:
      conditions[0] = score->expr;
      conditions[1] = expr_condition_not(context, score->expr);
      break;
    case SCALAR_SELECT:
      for (int i = 0; i < 2; i++) conditions[i] = where_may_be(context, operands[0], !i, depth);
      operands++;
      break;
    default: return everywhere;
  }
  Expr *sides[] = {where_visible(context, operands[0], depth), where_visible(context, operands[1], depth)};
  if (sides[0] == sides[1]) return sides[0];
  return either(context, both(context, conditions[0], sides[0]), both(context, conditions[1], sides[1]));
}

Expr *online_visibility(Context *context, const OnlineAttention *attention) {
  return where_visible(context, attention->score, MAX_VISIBILITY_DEPTH);
}

static bool implies(const Expr *known, const Expr *condition) {
  if (known == condition) return true;
  if (condition->kind == EXPR_MIN)
    return implies(known, condition->operands[0]) && implies(known, condition->operands[1]);
  return known->kind == EXPR_MIN && (implies(known->operands[0], condition) || implies(known->operands[1], condition));
}

static Scalar *decide_guard(Rewriter *rewriter, Scalar *node) {
  if (node->opcode != SCALAR_GUARD) return node;
  if (implies(rewriter->state, node->expr)) return node->operands[0];
  return implies(rewriter->state, expr_condition_not(rewriter->context, node->expr)) ? node->operands[1] : node;
}

Scalar *online_visible_score(Context *context, const OnlineAttention *attention) {
  Rewriter rewriter = {.context = context, .after = decide_guard, .state = online_visibility(context, attention)};
  return rewrite_scalar(&rewriter, attention->score);
}
