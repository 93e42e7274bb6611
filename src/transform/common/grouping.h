// Neighbouring steps of an outer product, side by side in one word, so that one instruction can take them all.
#pragma once

#include "transform/common/generic.h"
#include "transform/machine.h"

typedef struct {
  Context *context;
  Op *op;
  int variable, size;
  Expr *extent;  // As it was.
  Expr *step;    // Over whole groups, and so perhaps past that extent.
  Expr *group;
} Grouping;

// The state of a pass that groups steps.
typedef struct {
  const Machine *machine;
  Map *copies;  // Starts empty. Products that need the same copy of their rows share it.
} Grouper;

// Makes the loop count groups of `size` steps. The caller then replaces both operands with words.
Grouping group_steps(Context *context, Op *op, int loop, int size);
// In these, an operand is an unsigned integer or a float, in terms of the steps as they were.
// For a loop of whole groups.
Scalar *join_steps(const Grouping *grouping, Scalar *operand, ElementType word_type);
// Past the end, the parts of a word of columns are 0.
Scalar *columns_as_words(const Grouping *grouping, Scalar *columns, ElementType word_type);
// At the graph level. One load gives such a word: rows that do not lie so in memory are copied. Past the end, its parts
// are 0 or other elements of the operand.
Scalar *rows_as_words(Builder *builder, const Grouping *grouping, const Grouper *grouper, Scalar *rows);
// Whether, in each read of the operand, the elements of each group of `size` steps are neighbours in memory.
bool lies_in_groups(Context *context, Scalar *operand, int loop, Expr *extent, int size);
