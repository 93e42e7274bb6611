// Interning, value ranges and evaluation of index expressions, and the atoms that choose between operands.
#include "ir/expr.h"

#include <string.h>

#include "ir/polynomial.h"
#include "ir/scalar.h"
#include "support/integers.h"

static int64_t add_bound(int64_t a, int64_t b, int64_t unbounded) {
  return a == unbounded || b == unbounded ? unbounded : saturating_add(a, b);
}

static int64_t multiply_bound(int64_t a, int64_t b) {
  bool is_unbounded = a == INT64_MIN || a == INT64_MAX || b == INT64_MIN || b == INT64_MAX;
  if (is_unbounded && a && b) return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
  return saturating_multiply(a, b);
}

static Interval multiply_intervals(Interval a, Interval b) {
  int64_t corners[] = {multiply_bound(a.min, b.min), multiply_bound(a.min, b.max), multiply_bound(a.max, b.min),
                       multiply_bound(a.max, b.max)};
  return (Interval){min_of(min_of(corners[0], corners[1]), min_of(corners[2], corners[3])),
                    max_of(max_of(corners[0], corners[1]), max_of(corners[2], corners[3]))};
}

static Interval divide_intervals(Interval a, Interval b) {
  int64_t least = max_of(b.min, 1), greatest = max_of(b.max, 1);
  return (Interval){a.min == INT64_MIN ? a.min : floor_divide(a.min, a.min < 0 ? least : greatest),
                    a.max == INT64_MAX ? a.max : floor_divide(a.max, a.max < 0 ? greatest : least)};
}

static Interval compute_bounds(const Expr *expr) {
  Interval bounds = {expr->value, expr->value};
  Interval a = expr->count > 0 ? expr->operands[0]->bounds : bounds;
  Interval b = expr->count > 1 ? expr->operands[1]->bounds : bounds;
  switch (expr->kind) {
    case EXPR_CONSTANT: break;
    case EXPR_SYMBOL: return expr->bounds;
    case EXPR_VARIABLE:
    case EXPR_DATA: return (Interval){0, min_of(max_of(a.max, 1), MAX_EXTENT) - 1};
    case EXPR_SUM:
      for (int i = 0; i < expr->count; i++) {
        Interval term =
            multiply_intervals(expr->operands[i]->bounds, (Interval){expr->coefficients[i], expr->coefficients[i]});
        bounds = (Interval){add_bound(bounds.min, term.min, INT64_MIN), add_bound(bounds.max, term.max, INT64_MAX)};
      }
      break;
    case EXPR_PRODUCT:
      for (int i = 1; i < expr->count; i++) a = multiply_intervals(a, expr->operands[i]->bounds);
      return a;
    case EXPR_DIVIDE: return divide_intervals(a, b);
    case EXPR_MIN: return (Interval){min_of(a.min, b.min), min_of(a.max, b.max)};
    case EXPR_MAX: return (Interval){max_of(a.min, b.min), max_of(a.max, b.max)};
    case EXPR_AND:
    case EXPR_XOR: {
      int64_t bits = (int64_t)expr_possible_bits(expr);
      return bits < 0 ? (Interval){INT64_MIN, INT64_MAX} : (Interval){0, bits};
    }
    case EXPR_SELECT:
      return (Interval){min_of(b.min, expr->operands[2]->bounds.min), max_of(b.max, expr->operands[2]->bounds.max)};
  }
  return bounds;
}

static bool exprs_equal(const void *stored, const void *sought) {
  const Expr *a = stored, *b = sought;
  if (a->kind != b->kind || a->value != b->value || a->count != b->count || a->data != b->data) return false;
  if (a->kind == EXPR_SYMBOL) {
    return strcmp(a->name, b->name) == 0 && a->is_late == b->is_late && a->bounds.min == b->bounds.min &&
           a->bounds.max == b->bounds.max;
  }
  for (int i = 0; i < a->count; i++) {
    if (a->operands[i] != b->operands[i] || (a->coefficients && a->coefficients[i] != b->coefficients[i])) return false;
  }
  return true;
}

static int64_t magnitude_of(int64_t value) { return max_of(max_of(value, saturating_multiply(value, -1)), 1); }

static void derive_members(Expr *expr) {
  expr->is_dynamic = expr->kind == EXPR_SYMBOL || (expr->data && expr->data->is_dynamic);
  for (int i = 0; i < expr->count; i++) {
    expr->is_dynamic |= expr->operands[i]->is_dynamic;
    expr->is_late |= expr->operands[i]->is_late;
  }
  expr->magnitude = expr->kind == EXPR_CONSTANT || expr->kind == EXPR_SUM ? magnitude_of(expr->value) : 1;
  if (expr->kind == EXPR_VARIABLE) {
    expr->variables = variable_bit((int)expr->value);
    return;
  }
  if (expr->data) {
    expr->variables = expr->data->variables;
    expr->depth = expr->data->depth + 1;
    expr->has_data = true;
  }
  for (int i = 0; i < expr->count; i++) {
    expr->variables |= expr->operands[i]->variables;
    expr->has_data |= expr->operands[i]->has_data;
    expr->magnitude = max_of(expr->magnitude, expr->operands[i]->magnitude);
    if (expr->coefficients) expr->magnitude = max_of(expr->magnitude, magnitude_of(expr->coefficients[i]));
    expr->depth = (int)max_of(expr->depth, expr->operands[i]->depth + 1);
  }
}

Expr *expr_intern(Context *context, const Expr *key) {
  uint64_t hash = hash_combine(hash_combine(key->kind + 1, (uint64_t)key->value), (uintptr_t)key->data);
  for (int i = 0; i < key->count; i++) {
    hash = hash_combine(hash, (uint64_t)key->operands[i]->id);
    if (key->coefficients) hash = hash_combine(hash, (uint64_t)key->coefficients[i]);
  }
  Expr *expr = map_find(&context->exprs, hash, key, exprs_equal);
  if (expr) return expr;
  Arena *arena = &context->arena;
  expr = COPY_ARRAY(arena, Expr, key, 1);
  expr->id = context->next_id++;
  if (key->count) expr->operands = COPY_ARRAY(arena, Expr *, key->operands, key->count);
  if (key->coefficients) expr->coefficients = COPY_ARRAY(arena, int64_t, key->coefficients, key->count);
  if (key->name) expr->name = arena_format(arena, "%s", key->name);
  expr->bounds = compute_bounds(expr);
  derive_members(expr);
  map_insert(arena, &context->exprs, hash, expr, exprs_equal, expr);
  return expr;
}

Expr *expr_constant(Context *context, int64_t value) {
  Expr **recent = &context->recent_constants[hash_combine(0, (uint64_t)value) % RECENT_CONSTANT_COUNT];
  if (!*recent || (*recent)->value != value)
    *recent = expr_intern(context, &(Expr){.kind = EXPR_CONSTANT, .value = value});
  return *recent;
}

Expr *expr_symbol(Context *context, int number, const char *name, Interval bounds, bool is_late) {
  return expr_intern(context, &(Expr){.kind = EXPR_SYMBOL,
                                      .value = number,
                                      .name = name,
                                      .bounds = bounds,
                                      .is_late = is_late,
                                      .typical = TYPICAL_SYMBOL});
}

Expr *expr_variable(Context *context, int number, Expr *extent) {
  if (expr_is(extent, 1)) return expr_constant(context, 0);
  return expr_intern(context, &(Expr){.kind = EXPR_VARIABLE, .value = number, .count = 1, .operands = &extent});
}

static bool always_at_most(Context *context, Expr *left, Expr *right) {
  if (left->bounds.max <= right->bounds.min) return true;
  if (left->bounds.min > right->bounds.max) return false;
  // A difference whose constant wrapped would prove anything.
  if (saturating_add(left->magnitude, right->magnitude) == INT64_MAX) return false;

  if (!expr_always_holds(context, expr_subtract(context, right, left))) return false;
  // The proof holds wherever `left` is used. Without this, dropping the constant of a minimum would lose its bound.
  if (expr_is_constant(right) && left->kind != EXPR_SYMBOL && left->magnitude < INT64_MAX >> 10) {
    left->bounds.max = right->value;
  }
  return true;
}

static Expr *extremum(Context *context, ExprKind kind, Expr *left, Expr *right) {
  if (always_at_most(context, left, right)) return kind == EXPR_MIN ? left : right;
  if (always_at_most(context, right, left)) return kind == EXPR_MIN ? right : left;
  Expr *operands[] = {left->id < right->id ? left : right, left->id < right->id ? right : left};
  // min(min(a, b), c) -> min(b, c) when c <= a
  for (int i = 0; i < 4; i++) {
    Expr *nested = operands[i / 2], *other = operands[1 - i / 2];
    if (nested->kind != kind) continue;
    Expr *inner = nested->operands[i % 2];
    if (kind == EXPR_MIN ? always_at_most(context, other, inner) : always_at_most(context, inner, other)) {
      return extremum(context, kind, nested->operands[1 - i % 2], other);
    }
  }
  return expr_intern(context, &(Expr){.kind = kind, .count = 2, .operands = operands});
}

Expr *expr_min(Context *context, Expr *left, Expr *right) { return extremum(context, EXPR_MIN, left, right); }
Expr *expr_max(Context *context, Expr *left, Expr *right) { return extremum(context, EXPR_MAX, left, right); }

Expr *expr_greatest(Context *context, int count, Expr *const *exprs) {
  if (count == 1) return exprs[0];
  Expr *first = expr_greatest(context, count / 2, exprs);
  return expr_max(context, first, expr_greatest(context, count - count / 2, exprs + count / 2));
}

Expr *expr_clamp(Context *context, Expr *expr, Expr *low, Expr *high) {
  return expr_min(context, expr_max(context, expr, low), high);
}

Expr *expr_select(Context *context, Expr *condition, Expr *if_nonnegative, Expr *if_negative) {
  if (if_nonnegative == if_negative || expr_always_holds(context, condition)) return if_nonnegative;
  if (expr_never_holds(context, condition)) return if_negative;
  Expr *operands[] = {condition, if_nonnegative, if_negative};
  return expr_intern(context, &(Expr){.kind = EXPR_SELECT, .count = 3, .operands = operands});
}

Expr *expr_data(Context *context, Scalar *data, Expr *extent) {
  Expr *known = scalar_as_expr(context, data), *zero = expr_constant(context, 0);
  if (extent->bounds.max <= 1) return zero;
  if (known) return expr_max(context, expr_min(context, known, expr_offset(context, extent, -1)), zero);
  return expr_intern(context, &(Expr){.kind = EXPR_DATA, .data = data, .count = 1, .operands = &extent});
}

Expr *expr_condition_less(Context *context, Expr *left, Expr *right) {
  if (left->bounds.max < right->bounds.min) return expr_constant(context, 0);
  if (left->bounds.min >= right->bounds.max) return expr_constant(context, -1);
  return expr_offset(context, expr_subtract(context, right, left), -1);
}

Expr *expr_condition_equal(Context *context, Expr *left, Expr *right) {
  return expr_min(context, expr_condition_not(context, expr_condition_less(context, left, right)),
                  expr_condition_not(context, expr_condition_less(context, right, left)));
}

Expr *expr_condition_not(Context *context, Expr *condition) {
  return expr_subtract(context, expr_constant(context, -1), condition);
}

Expr *expr_condition_both(Context *context, Expr *left, Expr *right) {
  if (!left || !right) return left ? left : right;
  return expr_min(context, left, right);
}

Expr *expr_condition_true(Context *context, Scalar *truth) {
  return expr_offset(context, expr_data(context, scalar_convert(context, TYPE_I64, truth), expr_constant(context, 2)),
                     -1);
}

Expr *expr_rebuild(Context *context, Expr *expr, Expr *const *operands, Scalar *data) {
  switch (expr->kind) {
    case EXPR_CONSTANT:
    case EXPR_SYMBOL: return expr;
    case EXPR_VARIABLE: return expr_variable(context, (int)expr->value, operands[0]);
    case EXPR_PRODUCT: return expr_product(context, expr->count, operands);
    case EXPR_DIVIDE: return expr_divide(context, operands[0], operands[1]);
    case EXPR_MIN:
    case EXPR_MAX: return extremum(context, expr->kind, operands[0], operands[1]);
    case EXPR_AND: return expr_and(context, operands[0], operands[1]);
    case EXPR_XOR: return expr_xor(context, operands[0], operands[1]);
    case EXPR_SELECT: return expr_select(context, operands[0], operands[1], operands[2]);
    case EXPR_DATA: return expr_data(context, data, operands[0]);
    case EXPR_SUM: break;
  }
  return expr_weighted_sum(context, expr->count, operands, expr->coefficients, expr->value);
}

bool expr_mentions(const Expr *expr, const Expr *symbol) {
  for (int i = 0; expr->is_dynamic && i < expr->count; i++) {
    if (expr_mentions(expr->operands[i], symbol)) return true;
  }
  return expr == symbol;
}

// Without bindings, this estimates.
int64_t expr_evaluate(const Expr *expr, const ExprBindings *bindings) {
  uint64_t result = (uint64_t)expr->value;
  switch (expr->kind) {
    case EXPR_CONSTANT: return expr->value;
    case EXPR_SYMBOL: return bindings ? bindings->symbols[expr->value] : expr->typical;
    case EXPR_VARIABLE: return bindings ? bindings->variables[expr->value] : 0;
    case EXPR_SUM:
      for (int i = 0; i < expr->count; i++) {
        result += (uint64_t)expr->coefficients[i] * (uint64_t)expr_evaluate(expr->operands[i], bindings);
      }
      return (int64_t)result;
    case EXPR_PRODUCT:
      result = 1;
      for (int i = 0; i < expr->count; i++) result *= (uint64_t)expr_evaluate(expr->operands[i], bindings);
      return (int64_t)result;
    default: break;
  }
  int64_t first = expr_evaluate(expr->operands[0], bindings);
  if (expr->kind == EXPR_DATA) {
    return bindings ? max_of(min_of(bindings->read_data(bindings->state, expr->data), first - 1), 0) : 0;
  }
  int64_t second = expr_evaluate(expr->operands[expr->kind == EXPR_SELECT && first < 0 ? 2 : 1], bindings);
  if (expr->kind == EXPR_AND || expr->kind == EXPR_XOR) return expr->kind == EXPR_AND ? first & second : first ^ second;
  if (expr->kind == EXPR_DIVIDE) return floor_divide(first, max_of(second, 1));
  return expr->kind == EXPR_MIN ? min_of(first, second) : expr->kind == EXPR_MAX ? max_of(first, second) : second;
}

int64_t expr_estimate(const Expr *expr) { return expr_evaluate(expr, NULL); }
