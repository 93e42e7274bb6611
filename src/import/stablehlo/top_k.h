#pragma once

#include "import/mlir/operation.h"

// chlo.top_k, for an op with one real operand and two results. The attribute `k_name` holds k.
MUST_USE bool give_top_k(Operation *op, const char *k_name);
