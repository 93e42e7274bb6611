// Predicts the time of a generic run alone, and of a fusion group, in cycles summed over the cores.
#pragma once

#include "transform/common/cost.h"
#include "transform/tile/fusion_group.h"

typedef struct {
  Context *context;
  const Machine *machine;
  Map weights;
  Map models;  // From a generic.
  // Values of the symbols: for the amount of work, for how far it can be shared out, and for what must fit a cache.
  int64_t *typical, *small, *large;
} Estimator;

Estimator estimator_create(Context *context, const Machine *machine, const Function *function);
int64_t estimate_size(const Estimator *estimator, const Expr *size);
// How many iterations of a parallel loop are computed at once from the same reads, as a Winograd tile's results are.
int64_t loop_period(Estimator *estimator, const Op *generic, int loop);
double estimate_alone(Estimator *estimator, const Op *generic);

typedef struct {
  double total;
  double arithmetic;  // A lower bound on `total` that never falls as members are added.
} GroupCycles;

// Infinite if a tile would cut through a period, or a panel of packed weights.
GroupCycles estimate_group(Estimator *estimator, const FusionGroup *group);
