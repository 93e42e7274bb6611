// Bounds the memory and the time that computing a model's constants may take before it runs.
#pragma once

#include "ir/op.h"
#include "support/allowance.h"

typedef struct {
  Allowance bytes, operations;
  Map stored;   // The data of the constants so far, which several ops may share.
  Map refused;  // Values.
} ConstantBudget;

ConstantBudget constant_budget(void);
// Whether the op's result follows from constants alone, and is worth keeping from one run to the next.
bool op_is_constant_work(const Op *op);
// Pays for an op with a constant result, after those that it reads. False if it costs too much, or one of those did.
// Tables live in the scratch arena.
bool constant_budget_admits(Context *context, ConstantBudget *budget, const Op *op);
