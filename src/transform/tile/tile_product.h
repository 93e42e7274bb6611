#pragma once

#include "transform/common/cost.h"
#include "transform/tile/loop_nest.h"

// Finishes the nest of an outer product, whose innermost generics are each one block of rows by one panel of columns.
void tile_product(LoopNest *nest, const CostModel *model);
