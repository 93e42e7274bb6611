// Scalar expressions: the bodies of structured ops. They are pure, interned DAGs whose leaves read tensors at index
// expressions, so an operand's indexing map is its read's indices, and fusion is substitution.
//
// Every op rounds its result to its type. Integers wrap. Nothing traps and nothing is undefined: see the table.
#pragma once

#include "ir/expr.h"
#include "ir/type.h"

typedef struct Value Value;

typedef enum {
  ON_BOOL = 1 << KIND_BOOL,
  ON_INTEGER = 1 << KIND_SIGNED | 1 << KIND_UNSIGNED,
  ON_FLOAT = 1 << KIND_FLOAT,
  ON_NUMBER = ON_INTEGER | ON_FLOAT,
  ON_BITS = ON_BOOL | ON_INTEGER,
  ON_ANY = ON_BOOL | ON_NUMBER,
  COMBINER = 1 << 4,    // Associative and commutative (up to rounding), with an identity.
  COMPARISON = 1 << 5,  // Gives a bool.
  SPECIAL = 1 << 6,     // Expanded into the other ops before code is generated.
  STRUCTURAL = 1 << 7,  // Has a constructor of its own, and no meaning in scalar_evaluate.
} ScalarTraits;

//  opcode  spelling  operands  traits
#define FOR_EACH_SCALAR_OP(X)                                                                                         \
  X(CONSTANT, "constant", 0, ON_ANY | STRUCTURAL)                                                                     \
  X(INDEX, "index", 0, ON_INTEGER | STRUCTURAL)           /* `expr` as an i64 */                                      \
  X(ACCUMULATOR, "accumulator", 0, ON_ANY | STRUCTURAL)   /* number `bits` of the enclosing generic */                \
  X(READ, "read", 0, ON_ANY | STRUCTURAL)                 /* tensor[indices]; 0 where `expr`, if any, is < 0 */       \
  X(GUARD, "guard", 2, ON_ANY | STRUCTURAL)               /* `expr` >= 0 ? a : b; the other side goes unread */       \
  X(ACROSS_LANES, "across_lanes", 1, ON_ANY | STRUCTURAL) /* combiner `bits` over the lanes, by halves */             \
  X(CONVERT, "convert", 1, ON_ANY)    /* floats to integers truncate and saturate, NaN giving 0; to bool is != 0 */   \
  X(BITCAST, "bitcast", 1, ON_NUMBER) /* between types of equal bytes; truncates or zero-extends the bits */          \
  X(NEGATE, "negate", 1, ON_NUMBER)                                                                                   \
  X(ABS, "abs", 1, ON_NUMBER)                                                                                         \
  X(NOT, "not", 1, ON_BITS)                                                                                           \
  X(COUNT_ONES, "count_ones", 1, ON_INTEGER)                                                                          \
  X(LEADING_ZEROS, "leading_zeros", 1, ON_INTEGER)                                                                    \
  X(SQRT, "sqrt", 1, ON_FLOAT)                                                                                        \
  X(FLOOR, "floor", 1, ON_FLOAT)                                                                                      \
  X(CEIL, "ceil", 1, ON_FLOAT)                                                                                        \
  X(ROUND_EVEN, "round_even", 1, ON_FLOAT)                                                                            \
  X(QUICK_EXP2, "quick_exp2", 1, ON_FLOAT) /* only of f32 on a GPU: to 2 ULP, and 0 in place of a subnormal */        \
  X(ADD, "add", 2, ON_NUMBER | COMBINER)                                                                              \
  X(SUBTRACT, "subtract", 2, ON_NUMBER)                                                                               \
  X(MULTIPLY, "multiply", 2, ON_NUMBER | COMBINER)                                                                    \
  X(DIVIDE, "divide", 2, ON_NUMBER)            /* integers truncate; x / 0 has all bits set; MIN / -1 is MIN */       \
  X(QUICK_DIVIDE, "quick_divide", 2, ON_FLOAT) /* only of f32 on a GPU: to 2 ULP */                                   \
  X(REMAINDER, "remainder", 2, ON_NUMBER)      /* has the dividend's sign; for integers x % 0 is x */                 \
  X(MIN, "min", 2, ON_NUMBER | COMBINER)       /* NaN if either is; -0 and +0 give either */                          \
  X(MAX, "max", 2, ON_NUMBER | COMBINER)                                                                              \
  X(AND, "and", 2, ON_BITS | COMBINER)                                                                                \
  X(OR, "or", 2, ON_BITS | COMBINER)                                                                                  \
  X(XOR, "xor", 2, ON_BITS | COMBINER)                                                                                \
  X(SHIFT_LEFT, "shift_left", 2, ON_INTEGER)   /* the count is unsigned; past the width every bit is gone */          \
  X(SHIFT_RIGHT, "shift_right", 2, ON_INTEGER) /* arithmetic for signed types */                                      \
  X(EQUAL, "equal", 2, ON_ANY | COMPARISON)    /* comparisons with NaN are false */                                   \
  X(LESS, "less", 2, ON_NUMBER | COMPARISON)                                                                          \
  X(LESS_EQUAL, "less_equal", 2, ON_NUMBER | COMPARISON)                                                              \
  X(SELECT, "select", 3, ON_ANY)               /* a ? b : c, with both sides evaluated */                             \
  X(FMA, "fma", 3, ON_NUMBER)                  /* a * b + c, rounded once */                                          \
  X(FMA_PAIRS, "fma_pairs", 3, ON_INTEGER)     /* c + the two products of the signed halves of a and b */             \
  X(FMA_QUADS, "fma_quads", 3, ON_INTEGER)     /* c + the four products of a's unsigned and b's signed quarters */    \
  X(FMA_SIGNED, "fma_signed", 3, ON_INTEGER)   /* the same, with a's quarters signed too */                           \
  X(FMA_BF16, "fma_bf16", 3, ON_FLOAT)         /* f32 c, then an fma of the high and of the low bf16 of i32 a, b */   \
  X(FMA_HALVES, "fma_halves", 3, ON_INTEGER)   /* of u64: an fma of the f32 in the low halves, and one in the high */ \
  X(WIDEN_BYTES, "widen_bytes", 1, ON_INTEGER) /* the two low signed quarters, as halves */                           \
  X(EXP, "exp", 1, ON_FLOAT | SPECIAL)                                                                                \
  X(LOG, "log", 1, ON_FLOAT | SPECIAL)                                                                                \
  X(TANH, "tanh", 1, ON_FLOAT | SPECIAL)                                                                              \
  X(SIGMOID, "sigmoid", 1, ON_FLOAT | SPECIAL)                                                                        \
  X(ERF, "erf", 1, ON_FLOAT | SPECIAL)                                                                                \
  X(EXPM1, "expm1", 1, ON_FLOAT | SPECIAL)                                                                            \
  X(LOG1P, "log1p", 1, ON_FLOAT | SPECIAL)                                                                            \
  X(CBRT, "cbrt", 1, ON_FLOAT | SPECIAL)                                                                              \
  X(SIN, "sin", 1, ON_FLOAT | SPECIAL)                                                                                \
  X(COS, "cos", 1, ON_FLOAT | SPECIAL)                                                                                \
  X(TAN, "tan", 1, ON_FLOAT | SPECIAL)                                                                                \
  X(ATAN2, "atan2", 2, ON_FLOAT | SPECIAL) /* the angle of the point (b, a) */                                        \
  X(POWER, "power", 2, ON_FLOAT | SPECIAL)

#define AS_OPCODE(opcode, ...) SCALAR_##opcode,
typedef enum { FOR_EACH_SCALAR_OP(AS_OPCODE) SCALAR_OPCODE_COUNT } ScalarOpcode;
#undef AS_OPCODE

typedef struct {
  const char *spelling;
  int operand_count;
  unsigned traits;
} ScalarInfo;

extern const ScalarInfo scalar_info[SCALAR_OPCODE_COUNT];

struct Scalar {
  ScalarOpcode opcode;
  ElementType type;
  Scalar *operands[3];
  Bits bits;
  Expr *expr;
  Value *tensor;
  Expr **indices;  // One for each dimension of `tensor`.
  // Derived from the above:
  int depth;
  bool has_read, has_accumulator;
  bool only_chooses_reads;  // Nothing but guards lies between it and its reads.
  bool is_dynamic;          // As in Expr.
  VariableSet variables;
};

typedef LIST(Scalar *) ScalarList;

static inline int scalar_operand_count(const Scalar *scalar) { return scalar_info[scalar->opcode].operand_count; }

// Constructors fold constants, index arithmetic and exact identities. They assert that operand types agree and suit
// the op, so a reader of untrusted input asks `scalar_accepts` first.
Scalar *scalar_bits(Context *context, ElementType type, Bits bits);
Scalar *scalar_number(Context *context, ElementType type, double value);
Scalar *scalar_integer(Context *context, ElementType type, int64_t value);
Scalar *scalar_index(Context *context, Expr *expr);
Scalar *scalar_accumulator(Context *context, ElementType type, int number);
// The indices must be in range wherever the read is evaluated.
Scalar *scalar_read(Context *context, Value *tensor, Expr *const *indices);
Scalar *scalar_masked_read(Context *context, Value *tensor, Expr *const *indices, Expr *condition);
Scalar *scalar_guard(Context *context, Expr *condition, Scalar *if_holds, Scalar *otherwise);
// The condition as a bool.
Scalar *scalar_truth(Context *context, Expr *condition);
// `inside` where 0 <= index < extent.
Scalar *scalar_guard_range(Context *context, Expr *index, Expr *extent, Scalar *inside, Scalar *outside);
// choices[index], as a balanced tree of guards.
Scalar *scalar_choose(Context *context, Expr *index, int count, Scalar *const *choices);
Scalar *scalar_across_lanes(Context *context, ScalarOpcode combiner, Scalar *operand);
Scalar *scalar_convert(Context *context, ElementType type, Scalar *operand);
Scalar *scalar_bitcast(Context *context, ElementType type, Scalar *operand);
Scalar *scalar_unary(Context *context, ScalarOpcode opcode, Scalar *operand);
Scalar *scalar_binary(Context *context, ScalarOpcode opcode, Scalar *left, Scalar *right);
Scalar *scalar_select(Context *context, Scalar *condition, Scalar *if_true, Scalar *if_false);
Scalar *scalar_fma(Context *context, Scalar *left, Scalar *right, Scalar *addend);
// Any op that is not STRUCTURAL; `type` is the result's.
Scalar *scalar_apply(Context *context, ScalarOpcode opcode, ElementType type, Scalar *const *operands);
// What a COMBINER leaves the other operand unchanged with. For a float sum that is +0.
Scalar *scalar_identity(Context *context, ScalarOpcode combiner, ElementType type);

static inline bool scalar_accepts(ScalarOpcode opcode, ElementType type) {
  if (opcode == SCALAR_FMA_HALVES) return type == TYPE_U64;
  return scalar_info[opcode].traits & 1U << type_info[type].kind && (opcode != SCALAR_FMA_BF16 || type == TYPE_F32);
}

// The type that an operand must have, given the last one's.
static inline ElementType scalar_operand_type(ScalarOpcode opcode, int operand, ElementType last) {
  if (opcode == SCALAR_SELECT && operand == 0) return TYPE_BOOL;
  return opcode == SCALAR_FMA_BF16 && operand < 2 ? TYPE_I32 : last;
}

// The index expression that an integer scalar is known to equal, or NULL.
Expr *scalar_as_expr(Context *context, Scalar *scalar);
// Likewise, the condition that holds where a bool is true.
Expr *scalar_as_condition(Context *context, Scalar *truth);
