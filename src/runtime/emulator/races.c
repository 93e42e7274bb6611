#include "runtime/emulator/races.h"

#include <stdlib.h>

static void release_pages(ShadowPage **list) {
  while (*list) {
    ShadowPage *page = *list;
    *list = page->next;
    *page->slot = NULL;
    free(page->granules);
    free(page);
  }
}

bool shadow_refine(ShadowPage **list, ShadowPage **slot, int bytes) {
  int count = SHADOW_PAGE_BYTES / bytes, shift = __builtin_ctz(bytes);
  Granule *granules = calloc(count, sizeof(Granule));
  if (!granules) return false;
  ShadowPage *page = *slot;
  if (page) {
    for (int i = 0; i < count; i++) granules[i] = page->granules[i >> (page->shift - shift)];
    free(page->granules);
  } else if ((page = malloc(sizeof(ShadowPage)))) {
    *page = (ShadowPage){.next = *list, .slot = slot};
    *list = *slot = page;
  } else {
    free(granules);
    return false;
  }
  page->shift = shift;
  page->granules = granules;
  return true;
}

// All that matters about a time is which of the clock's marks it has reached.
static Stamp rewound(const RaceClock *clock, Stamp stamp) {
  if (!stamp || stamp >= STAMP_IN_FLIGHT) return stamp;
  Stamp time = 1 + (stamp >= clock->block_start) + (stamp >= clock->barrier) + (stamp >= clock->turn_start);
  return time * STAMP_TICK + stamp % STAMP_TICK;
}

static void rewind_pages(const RaceClock *clock, ShadowPage *list) {
  for (ShadowPage *page = list; page; page = page->next)
    for (Granule *granule = page->granules; granule < page->granules + (SHADOW_PAGE_BYTES >> page->shift); granule++)
      *granule = (Granule){rewound(clock, granule->write), rewound(clock, granule->read)};
}

static Stamp tick(Races *races) {
  RaceClock *clock = &races->clock;
  if (clock->now + STAMP_TICK == STAMP_IN_FLIGHT) {
    rewind_pages(clock, races->shared_pages);
    rewind_pages(clock, races->global_pages);
    *clock = (RaceClock){2 * STAMP_TICK, 3 * STAMP_TICK, 4 * STAMP_TICK, 4 * STAMP_TICK};
  }
  return clock->now += STAMP_TICK;
}

void races_synchronize_warp(Races *races) { tick(races); }
void races_start_turn(Races *races) { races->clock.turn_start = tick(races); }

void races_pass_barrier(Races *races) {
  races_start_turn(races);
  races->clock.barrier = races->clock.now;
}

void races_start_block(Races *races) {
  release_pages(&races->shared_pages);
  races_pass_barrier(races);
  races->clock.block_start = races->clock.now;
}

void races_release(Races *races) {
  release_pages(&races->shared_pages);
  release_pages(&races->global_pages);
}
