// Rebuilding and walking scalar DAGs. Each node is visited once; tables live in the context's scratch arena.
#pragma once

#include "ir/scalar.h"

// Substitutes all the variables at once, then rebuilds bottom-up, simplifying. Reuse one rewriter, unchanged, for the
// roots of one op, so that they keep their sharing.
typedef struct Rewriter {
  Context *context;
  Expr *variables[MAX_VARIABLES];  // NULL keeps a variable as it is.
  Expr *symbol, *symbol_value;     // Optional: one symbol to substitute too.
  // Optional. Asked about each original node before its operands; NULL lets the rewriter go on.
  Scalar *(*before)(struct Rewriter *rewriter, Scalar *original);
  // Optional. Given each rebuilt node; returns it or its replacement, which is not visited again.
  Scalar *(*after)(struct Rewriter *rewriter, Scalar *rebuilt);
  void *state;
  Map done;
} Rewriter;

Scalar *rewrite_scalar(Rewriter *rewriter, Scalar *scalar);
Expr *rewrite_expr(Rewriter *rewriter, Expr *expr);

Expr *expr_substitute(Context *context, Expr *expr, int variable, Expr *replacement);
// `root` with one node replaced.
Scalar *scalar_replace(Context *context, Scalar *root, Scalar *from, Scalar *to);

// The distinct nodes under some roots, operands first, including those within data-dependent indices.
typedef struct {
  ScalarList nodes;
  Map seen;
} ScalarWalk;

void walk_scalar(Context *context, ScalarWalk *walk, Scalar *root);
void walk_expr(Context *context, ScalarWalk *walk, Expr *root);
ScalarList scalars_with_opcode(Context *context, ScalarList nodes, ScalarOpcode opcode);
// The distinct nodes under `root`, operands first, and the reads among them.
ScalarList scalar_nodes(Context *context, Scalar *root);
ScalarList scalar_reads(Context *context, Scalar *root);
// The distinct symbols of `root`, other than those within the scalar of an EXPR_DATA.
ExprList expr_symbols(Context *context, Expr *root);
