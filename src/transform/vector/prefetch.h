// What the register tiles of a product fetch while they compute: the next panel of weights, the next tile's rows, and
// the lines of large tensors that the epilogue reads and writes. Hardware finds none of them in time, since it only
// follows misses, and what another core wrote takes as long to arrive as what is in the last-level cache.
#pragma once

#include "transform/common/schedule.h"

// A read or a store of a flat buffer.
typedef struct {
  Value *buffer;
  Expr *offset;
} Access;

typedef struct {
  const Op *op;  // The generic. Its last loop may be cut in two: with `results`, into runs and the steps of a run.
  Schedule schedule;
  Value *upcoming;          // Or NULL.
  Scalar *rows;             // A read, or NULL.
  int first_row_step_loop;  // From this loop inward, the sum walks along one such row.
  LIST(Access) results;     // Those that have an element for each result.
} Prefetches;

// `upcoming` is optional, and `shared` is the set of buffers that are not a task's own.
Prefetches plan_prefetches(Context *context, const Machine *machine, const Op *op, Value *upcoming, const Map *shared);
// Adds what belongs at the start of each iteration of a reduction loop.
void build_prefetches(Tile *tile, const Prefetches *prefetches, int loop);
