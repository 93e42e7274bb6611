// The regions that combine or compare elements, which several ops share.
#pragma once

#include "import/mlir/operation.h"
#include "ops/fold.h"

// The one function in `called_computations`, which a custom call has in place of a region.
MUST_USE bool region_read_called(Operation *op, ScalarRegion *scalars);
// Checks that `combiner` takes a total and an element for each of `tensors`, and converts these to its types, which may
// be wider.
MUST_USE bool combiner_promote(Operation *op, const ScalarRegion *combiner, ValueList tensors);
// The fold of `count` operands from `first` on, which as many initial values follow.
MUST_USE bool combiner_read_fold(Operation *op, const ScalarRegion *combiner, int first, int count, Fold *fold);
