// The text form of the IR, described in docs/ir.md. It depends on structure only: never on addresses, nor on the order
// in which nodes were created. Tables live in the text's arena.
#pragma once

#include "ir/op.h"
#include "support/text.h"

// Larger constants print as `external`, without their data.
enum { MAX_PRINTED_ELEMENTS = 64 };

void print_function(Text *text, Context *context, const Function *function);
// What an op takes from outside, in the order of their declarations.
typedef struct {
  ValueList values;
  ExprList symbols;
} OpInterface;

// One op and its body, without locations, then the types of the values and the bounds of the symbols that it takes from
// outside. Both are numbered by first use and their names left out, so two kernels have equal text when they are the
// same code on different buffers and sizes.
OpInterface print_op(Text *text, Context *context, const Op *op);
// On one line, for messages. Variables are written without their extents.
void print_expr(Text *text, const Expr *expr);
// As `f32[batch, 3]`.
void print_type(Text *text, ElementType type, const Shape *shape);
const char *level_spelling(Level level);
// A name from a model, in quotes and with every special byte escaped.
void print_quoted(Text *text, const char *string);
