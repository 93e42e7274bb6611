#pragma once

#include "ir/op.h"

// Removes the graph-level ops that no output and no run-time check depends on.
void remove_dead_ops(Context *context, Function *function);
