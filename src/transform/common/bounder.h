// Bounds on an index expression while some of its variables each run between two ends.
#pragma once

#include "ir/rewrite.h"

typedef struct {
  VariableSet variables;
  Expr *ends[MAX_VARIABLES][2];  // The least and the greatest value of each.
  Rewriter others;               // For the remaining variables.
} Bounder;

// [first, end)
typedef struct {
  Expr *first, *end;
} Stretch;

// Where a condition changes as one variable rises: it holds from `place` on if it `rises`, and otherwise before.
typedef struct {
  int variable;
  Expr *place;
  bool rises;
} Border;

// False unless the condition has one variable, which moves it by 1 or -1, and no data.
bool find_border(Context *context, Expr *condition, Border *border);
// Those values for which the condition holds. The end may come before the first.
Stretch stretch_within(Context *context, Stretch values, Border border);

void bounder_add(Bounder *bounder, int variable, Expr *least, Expr *greatest);
// A lower or an upper bound, or NULL.
Expr *bounder_bound(Bounder *bounder, Expr *expr, bool is_upper);
// Narrows `values`, of a further variable, to those for which the condition may hold.
Stretch bounder_narrow(Bounder *bounder, Expr *condition, int variable, Stretch values);
