#pragma once

#include "transform/common/cost.h"
#include "transform/tile/loop_nest.h"

// Appends the nest's generic, an outer product over one panel, in as many variants as its sizes need. `row_loop` is the
// innermost row loop, or -1.
void add_panel_product(LoopNest *nest, const CostModel *model, int row_loop);
