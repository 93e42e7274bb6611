// Rough costs in cycles of one core, for choosing between schedules. Only their ratios matter.
#pragma once

#include "transform/common/contraction.h"

enum {
  TASK_CYCLES = 6000,       // Enough work to hide the cost of taking a task.
  PARALLEL_CYCLES = 10000,  // Less is done sooner by one thread.
  HAND_OVER_CYCLES = 1500,  // Starting and joining the threads.
  TRANSPOSE_CYCLES = 6,     // For one vector.
};

enum { CACHE_LINE_BYTES = 64 };

// For a byte of a tensor that the last kernel left in a core's cache, and for one from beyond the cores.
#define NEAR_BYTE_CYCLES (1.0 / 16)
#define FAR_BYTE_CYCLES (1.0 / 5)

// Whether `read`, which may be NULL, is of a flat buffer that is too large for the cores' own caches.
bool comes_from_memory(const Machine *machine, const Scalar *read);

// For one vector of `root`.
double scalar_cycles(Context *context, Scalar *root);

// What the arithmetic of a generic costs, whatever its extents.
typedef struct {
  const Machine *machine;
  const Op *generic;
  bool is_outer_product;
  OuterProduct product;
  int lanes, vectors;
  double update_cycles, store_cycles;
  double decode_cycles;  // For one vector of columns that have to be decoded or transposed; otherwise 0.
} CostModel;

CostModel cost_model(Context *context, const Machine *machine, const Op *generic);
double cost_cycles(const CostModel *model, const int64_t *extents);
// At the generic's own, estimated, extents.
double cost_total_cycles(const CostModel *model);
// Arithmetic hides most of the time that its data takes to arrive, and the reverse.
double overlapped_cycles(double arithmetic, double memory);

// A strip size of at most about `limit`, and a multiple of `multiple` or a divisor, that makes even strips.
int64_t even_strip(const Expr *extent, int64_t limit, int64_t multiple);
