// Moving data within a warp: each thread picks what to send, the warp shuffles, and each thread picks what to keep.
//
//   sent     = move(send, source registers)
//   received[i] = sent[i] of the lane source_lane(i, lane)
//   target registers = move(receive, received)
#pragma once

#include "layout/distributed.h"

// In the lanes where lane & lane_mask has an odd number of bits, value[i] and value[i ^ flip] change places: a select
// for each value.
typedef struct {
  int lane_mask;
  int64_t flip;
} LaneSwap;

// First the swaps, in order. Then new[i] = old[rename(i)], which costs nothing. Values that no one reads are dead.
typedef struct {
  LaneSwap swaps[WARP_LANE_BITS];
  int swap_count;
  Layout rename;  // register -> register.
} RegisterMove;

typedef struct {
  RegisterMove send, receive;
  Layout source_lane;  // register, lane -> lane. Its registers are the values that are sent.
  // Each aligned run of this many values has one source lane and fits in 32 bits, so it takes one shfl. A value of more
  // than 32 bits takes several.
  int pack;
  int64_t shuffle_count, select_count;  // For each thread.
} Shuffles;

// For a distributed pair whose data stays within warps. False if the target's warps hold less than the source's, and
// one value from each lane at a time will not do.
MUST_USE bool shuffles_plan(const Layout *source, const Layout *target, int element_bits, Shuffles *shuffles);
// Whether every lane reads sent[value] from itself, so that no shfl is needed.
bool shuffles_value_stays(const Shuffles *shuffles, int64_t value);
