// A requirement guards every op that uses its symbols, whichever was built first. So it is checked as early in its
// block as they all have values.
#pragma once

#include "ir/op.h"

// Which op of a block gives each of the symbols that it binds a value.
typedef struct {
  Context *context;
  Map positions;
} Bindings;

// In the scratch arena.
Bindings block_bindings(Context *context, Block block);
// Those of a loop's body, with the loop's own symbols at position 0.
Bindings loop_bindings(Context *context, const Op *loop);
// The position of the last op that binds a symbol of the expressions, or -1.
int bindings_last_position(const Bindings *bindings, int count, Expr *const *exprs);

// The ops in the order in which they are run, with the requirements moved up. The others keep their order.
Block block_with_early_requirements(Context *context, Block block);
