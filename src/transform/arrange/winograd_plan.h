// Chooses a minimal filter for each axis of a convolution, by the cost model and within a bound on the rounding error.
#pragma once

#include "transform/arrange/convolution.h"
#include "transform/arrange/minimal_filter.h"

// A strided axis is filtered as `stride` phases, each an unstrided axis with fewer taps. The phases count as channels.
typedef struct {
  MinimalFilter filters[MAX_AXES];  // An axis whose filter has one tap keeps its loop over the taps.
  int64_t depth;                    // The channels of all the phases.
  int plane_loop;                   // The loop along which the data's transform has its vectors, or -1 for the depth.
  bool is_staged;                   // The data is first copied, so that its depth lies along memory.
  bool is_rounded;                  // The factors of the products are bf16, and are summed in pairs.
} WinogradPlan;

static inline bool plan_filters_axis(const WinogradPlan *plan, int axis) { return plan->filters[axis].taps > 1; }

// False if the direct sum is as good.
bool plan_winograd(Context *context, const Machine *machine, const Convolution *convolution, WinogradPlan *plan);
