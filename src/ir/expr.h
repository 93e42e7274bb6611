// Index expressions: the integers that extents, indices and guards are made of.
//
// An expression is a polynomial over atoms (symbols, loop variables, quotients, minima, ...), kept in one canonical
// form and interned, so equal pointers mean equal values. Every constructor simplifies, using the ranges of the
// variables. There is no modulo atom: x mod n is x - n * (x / n), so the index arithmetic of a chain of reshapes
// cancels by plain addition.
#pragma once

#include <stdint.h>

#include "support/context.h"

typedef struct Scalar Scalar;

enum {
  MAX_VARIABLES = 64,
  LANE_VARIABLE = MAX_VARIABLES - 1,  // The position within a vector, at the vector level.
};

// No extent, and no tensor's element count, exceeds this.
#define MAX_EXTENT ((int64_t)1 << 40)

typedef enum {
  EXPR_CONSTANT,  // value
  EXPR_SYMBOL,    // A named integer within `bounds`, known at run time. `value` is its place in Function.symbols.
  EXPR_VARIABLE,  // Loop variable number `value`, in [0, operands[0]).
  EXPR_SUM,       // value + the sum of coefficients[i] * operands[i]; operands are products or atoms.
  EXPR_PRODUCT,   // The product of two or more atoms.
  EXPR_DIVIDE,    // floor(operands[0] / max(operands[1], 1))
  EXPR_MIN,
  EXPR_MAX,
  EXPR_AND,  // Of the bits. Only linear layouts make these two, so only kernels have them.
  EXPR_XOR,
  EXPR_SELECT,  // operands[0] >= 0 ? operands[1] : operands[2]
  EXPR_DATA,    // The i64 scalar `data`, clamped to [0, operands[0]): an index from data cannot leave its tensor.
} ExprKind;

// INT64_MIN and INT64_MAX stand for no bound.
typedef struct {
  int64_t min, max;
} Interval;

#define EXTENT_BOUNDS ((Interval){0, MAX_EXTENT})

// Bit i stands for variable i.
typedef uint64_t VariableSet;

typedef struct Expr {
  ExprKind kind;
  int id;  // Order of creation.
  int count;
  int depth;
  bool has_data;    // An EXPR_DATA occurs within.
  bool is_dynamic;  // It depends on a symbol, or on a tensor that is not constant.
  bool is_late;     // It depends on a symbol that only gets its value during a run: one that is no input's extent.
  int64_t value;
  struct Expr **operands;
  int64_t *coefficients;
  const char *name;
  Scalar *data;
  VariableSet variables;  // Those that the value depends on; a variable's extent does not count.
  Interval bounds;
  int64_t magnitude;  // Of the largest coefficient or constant within; at least 1.
  int64_t typical;    // A symbol's value in cost models.
} Expr;

enum { TYPICAL_SYMBOL = 64 };

typedef LIST(Expr *) ExprList;

static inline VariableSet variable_bit(int variable) { return (VariableSet)1 << variable; }
static inline bool expr_uses(const Expr *expr, int variable) { return expr->variables & variable_bit(variable); }
static inline bool expr_is_constant(const Expr *expr) { return expr->kind == EXPR_CONSTANT; }
static inline bool expr_is(const Expr *expr, int64_t value) { return expr_is_constant(expr) && expr->value == value; }

Expr *expr_constant(Context *context, int64_t value);
// Use function_add_symbol, which numbers the symbol. `bounds` lie within +-MAX_EXTENT.
Expr *expr_symbol(Context *context, int number, const char *name, Interval bounds, bool is_late);
// A variable of extent 1 is the constant 0.
Expr *expr_variable(Context *context, int number, Expr *extent);
Expr *expr_add(Context *context, Expr *left, Expr *right);
Expr *expr_subtract(Context *context, Expr *left, Expr *right);
Expr *expr_multiply(Context *context, Expr *left, Expr *right);
Expr *expr_offset(Context *context, Expr *expr, int64_t addend);
Expr *expr_scale(Context *context, Expr *expr, int64_t factor);
// These round down, up and down. They simplify as if the divisor were positive, which it is wherever an element exists.
Expr *expr_divide(Context *context, Expr *dividend, Expr *divisor);
Expr *expr_ceil_divide(Context *context, Expr *dividend, Expr *divisor);
Expr *expr_modulo(Context *context, Expr *dividend, Expr *divisor);
Expr *expr_min(Context *context, Expr *left, Expr *right);
Expr *expr_max(Context *context, Expr *left, Expr *right);
// Of at least one, as a balanced tree.
Expr *expr_greatest(Context *context, int count, Expr *const *exprs);
Expr *expr_clamp(Context *context, Expr *expr, Expr *low, Expr *high);
Expr *expr_select(Context *context, Expr *condition, Expr *if_nonnegative, Expr *if_negative);
Expr *expr_and(Context *context, Expr *left, Expr *right);
// What cannot overlap the other side becomes an addition, so that constants end up as offsets in instructions.
Expr *expr_xor(Context *context, Expr *left, Expr *right);
// The bits that can be set in the value. The lowest says how it is aligned.
uint64_t expr_possible_bits(const Expr *expr);
Expr *expr_data(Context *context, Scalar *data, Expr *extent);
Expr *expr_product(Context *context, int count, Expr *const *factors);

// A condition is an expression that holds when it is >= 0; `expr_min` is "and" and `expr_max` is "or".
Expr *expr_condition_less(Context *context, Expr *left, Expr *right);
Expr *expr_condition_equal(Context *context, Expr *left, Expr *right);
Expr *expr_condition_not(Context *context, Expr *condition);
// "And", where NULL stands for no condition.
Expr *expr_condition_both(Context *context, Expr *left, Expr *right);
// The condition that a bool from data is true.
Expr *expr_condition_true(Context *context, Scalar *truth);
// True only if `condition` is >= 0 for all values of its variables and symbols. False means "not proven".
bool expr_always_holds(Context *context, Expr *condition);
bool expr_never_holds(Context *context, Expr *condition);

// The same kind of expression over other operands (and other data), simplified.
Expr *expr_rebuild(Context *context, Expr *expr, Expr *const *operands, Scalar *data);
// s if `expr` is s * variable + r where neither s nor r uses the variable; otherwise NULL.
Expr *expr_stride(Context *context, Expr *expr, int variable);

// Whether `symbol` occurs in `expr`, other than within the scalar of an EXPR_DATA.
bool expr_mentions(const Expr *expr, const Expr *symbol);

// The values of the leaves. `read_data` gives the value of an EXPR_DATA's scalar. Unneeded members may be NULL.
typedef struct {
  const int64_t *symbols, *variables;
  int64_t (*read_data)(void *state, const Scalar *data);
  void *state;
} ExprBindings;

// Arithmetic wraps.
int64_t expr_evaluate(const Expr *expr, const ExprBindings *bindings);
// The value with every symbol at a typical size and every variable at 0, for cost models.
int64_t expr_estimate(const Expr *expr);
