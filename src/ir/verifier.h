// What the parts of the verifier share. A `verify_` function reports the first broken rule, and then returns false.
#pragma once

#include "ir/op.h"

typedef enum { SYMBOL_UNBOUND, SYMBOL_OF_INPUT, SYMBOL_BOUND } SymbolState;

typedef struct {
  bool in_scope, is_writable;
} Definition;

typedef struct {
  Context *context;
  const Function *function;
  const Op *op;  // The one being checked, if any.
  Map definitions;
  ValueList scope;
  SymbolState *symbols;
  ExprList bound_symbols;
  Expr *extents[MAX_VARIABLES];  // Of the variables in scope.
  int loop_count;
  bool in_setup, in_kernel, in_threads;
  Map checked;  // Nodes of `op`. Its scope only grows, so what was valid once stays valid.
} Verifier;

// verifier.c
bool verifier_fail(Verifier *verifier, const char *format, ...) PRINTF_LIKE(2, 3);
const char *verifier_describe_expr(Verifier *verifier, const Expr *expr);
const char *verifier_describe(Verifier *verifier, const Value *value);
void verifier_focus(Verifier *verifier, const Op *op);
bool verify_use(Verifier *verifier, const Value *value);
bool function_has_symbol(const Function *function, const Expr *symbol);
// `role` names the symbol in errors.
bool verifier_bind_symbol(Verifier *verifier, const char *role, Expr *symbol);
void verifier_unbind_symbols(Verifier *verifier, int outer_count);
bool verify_expr(Verifier *verifier, const Expr *expr);
bool verify_access(Verifier *verifier, const Value *tensor, Expr *const *indices, const Expr *condition);
bool verify_type(Verifier *verifier, const char *what, ElementType expected, ElementType found);
bool verify_scalar(Verifier *verifier, const Scalar *scalar);
bool verify_shape(Verifier *verifier, const Shape *shape);
bool verifier_define(Verifier *verifier, Value *value);
Definition *verifier_definition(Verifier *verifier, const Value *value);
void verifier_close_scope(Verifier *verifier, int outer_count);
// Brings loops `begin` to `end` of the op's domain into scope.
bool verifier_enter_loops(Verifier *verifier, int begin, int end);
void verifier_leave_loops(Verifier *verifier, int outer_count);
bool verify_size(Verifier *verifier, const Expr *size);
bool verify_same_type(Verifier *verifier, const char *what, int number, const Value *expected, const Value *found);
bool verify_condition(Verifier *verifier, const Value *condition);
bool verify_operands(Verifier *verifier, const Op *op);

// verify.c
bool verify_block(Verifier *verifier, Block block);

// verify_loop.c
bool verify_loop(Verifier *verifier, const Op *loop);

// verify_gpu.c
bool verify_copy(Verifier *verifier, const Op *copy);
bool verify_matrix_load(Verifier *verifier, const Op *load);
bool verify_mma(Verifier *verifier, const Op *mma);
