#pragma once

#include "ir/expr.h"

// The least n for which `expr` holds the quotient variable / n, where n uses no variable; or NULL.
Expr *find_divisor(Expr *expr, int variable);
// The largest product of constants that the variable is divided by within `expr`; 1 if there is none.
int64_t quotient_period(const Expr *expr, int variable);
