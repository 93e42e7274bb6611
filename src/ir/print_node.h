// The part of the printer that spells index expressions and scalars. Strings live in the printer's arena.
#pragma once

#include "ir/op.h"

typedef LIST(const char *) Lines;

// The nodes of one op. Names given to nodes are local to it.
typedef struct {
  Map spellings;
  int named_count;
  Lines *definitions;  // Takes the line that names a node. If NULL, nodes are named in place, as `(e0 = ...)`.
} NodeTable;

typedef struct {
  Arena *arena;
  ValueList values;  // In order of first mention, which numbers them.
  Map value_numbers;
  Map named_symbols;  // Those that go by their names, as all do if `names_all_symbols`. The rest are s0, s1, ...
  bool names_all_symbols;
  bool renumbers_symbols;  // Then `symbols` lists them in order of first mention, which numbers them.
  ExprList symbols;
  Map symbol_spellings;
  Expr *extents[MAX_VARIABLES];  // Of the variables in scope.
  NodeTable nodes;
} Printer;

// Counts one use. Count all the roots of an op before spelling any, so that shared nodes get names.
void count_scalar_use(Printer *printer, const Scalar *scalar);
void count_expr_use(Printer *printer, const Expr *expr);

// These may name nodes, so call them in the order in which their results appear in the text.
const char *spell_scalar(Printer *printer, const Scalar *scalar);
const char *spell_expr(Printer *printer, const Expr *expr);
const char *spell_condition(Printer *printer, const Expr *condition);
// `%3[d0, d1]`, or `%3[d0, d1 if d1 - 1 >= 0]` given a condition.
const char *spell_access(Printer *printer, Value *tensor, Expr *const *indices, const Expr *condition);
const char *spell_value(Printer *printer, Value *value);
const char *spell_variable(Printer *printer, int number);
// The shortest decimal that reads back exactly; a NaN is its bits in hexadecimal.
const char *spell_element(Printer *printer, ElementType type, Bits bits);
