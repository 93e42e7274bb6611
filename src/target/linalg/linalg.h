// Writes a graph-level function as upstream MLIR, for others to take further. docs/linalg.md describes the result.
#pragma once

#include "target/listing.h"
#include "transform/pass.h"

// What to run first: passes that tidy a function, but leave its contractions and its data layouts as they are.
extern const Pipeline linalg_pipeline;

// Adds one function, `@main`. The listing borrows the function's constants and the context's arena.
MUST_USE bool linalg_write(Listing *listing, Context *context, const Function *function);
