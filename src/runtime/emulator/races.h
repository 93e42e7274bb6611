// The race check. Blocks run one after another, and so do a block's warps between two barriers, so one clock orders
// everything: it ticks when a warp starts a turn and when a warp's lanes synchronise. An access leaves a stamp of the
// time and the thread, and whether an earlier stamp is ordered before now is a matter of a few comparisons. Of
// unordered accesses only the oldest is kept, since whatever races with a later one races with it too.
//
// Stamps cover granules as wide as the narrowest access to their page, so vector accesses cost half a byte of shadow
// for each byte that a launch touches, words cost two, and the rest of memory nothing.
#pragma once

#include "runtime/emulator/memory.h"

// From the top: the time, the two flags, the thread. 0 is no access.
typedef uint32_t Stamp;

enum { STAMP_THREAD = 1023, STAMP_SEVERAL = 1024, STAMP_STRONG = 2048, STAMP_TICK = 4096 };
// The time of an asynchronous copy that has not been awaited.
#define STAMP_IN_FLIGHT ((Stamp) - STAMP_TICK)

typedef struct {
  Stamp write, read;
} Granule;

struct ShadowPage {
  ShadowPage *next, **slot;
  int shift;  // Granules have 2^shift bytes.
  Granule *granules;
};

typedef struct {
  Stamp block_start, barrier, turn_start, now;
} RaceClock;

// Zeroed at the start of a launch.
typedef struct {
  RaceClock clock;
  ShadowPage *shared_pages, *global_pages;
} Races;

void races_start_block(Races *races);
void races_pass_barrier(Races *races);
void races_start_turn(Races *races);
void races_synchronize_warp(Races *races);
void races_release(Races *races);

// Makes the page in `slot` exist, on `list`, with granules of at most `bytes`. False if memory is short.
MUST_USE bool shadow_refine(ShadowPage **list, ShadowPage **slot, int bytes);

static inline bool stamp_is_same_thread(Stamp earlier, Stamp mine) {
  return (earlier & ~STAMP_STRONG) == (mine & ~(STAMP_STRONG | STAMP_SEVERAL)) && !(mine & STAMP_SEVERAL);
}

static inline bool stamp_is_synchronized(const RaceClock *clock, Stamp earlier) {
  return !earlier | (earlier - clock->block_start < clock->barrier - clock->block_start) |
         (earlier - clock->turn_start < clock->now - clock->turn_start);
}

// Given that one of the two accesses writes.
static inline bool stamps_race(const RaceClock *clock, Stamp earlier, Stamp mine) {
  return !stamp_is_synchronized(clock, earlier) && !stamp_is_same_thread(earlier, mine) &&
         !(earlier & mine & STAMP_STRONG);
}

// One stamp that stands for both.
static inline Stamp stamps_merge(const RaceClock *clock, Stamp earlier, Stamp mine) {
  if (stamp_is_synchronized(clock, earlier)) return mine;
  Stamp kept = earlier < clock->turn_start || stamp_is_same_thread(earlier, mine) ? earlier : earlier | STAMP_SEVERAL;
  return kept & (mine | ~STAMP_STRONG);
}
