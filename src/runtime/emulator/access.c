#include "runtime/emulator/access.h"

#include <inttypes.h>
#include <stdio.h>

#include "runtime/emulator/lanes.h"
#include "support/integers.h"

// The lanes of an access that fall in one window.
typedef struct {
  const Access *access;
  Space space;
  Region *region;
  LaneMask lanes;
  uint64_t lane_stride, first_lane_start;  // Each thread has its own part of local memory.
} Part;

static Space space_of(uint64_t address) {
  uint64_t window = address >> WINDOW_SHIFT;
  return window && window < SPACE_GLOBAL ? (Space)window : SPACE_GLOBAL;
}

static _Noreturn void stop_at(const Access *access, int lane, const char *fault, const char *verb, const char *detail) {
  uint64_t address = access->addresses.lanes[lane];
  Space space = access->space ? access->space : space_of(address);
  warp_stop(access->warp, access->op, lane, "%s: %s %d bytes at %s address 0x%" PRIx64 "%s", fault, verb, access->bytes,
            space_name(space), address - space_base(space), detail);
}

static _Noreturn void stop_out_of_range(const Access *access, int lane, uint64_t limit) {
  char detail[96] = ", where nothing is allocated";
  if (limit)
    (void)snprintf(detail, sizeof(detail), ", which is offset %" PRIu64 " in %" PRIu64 " bytes",
                   window_offset(access->addresses.lanes[lane]), limit);
  stop_at(access, lane, "out of range", "accesses", detail);
}

static _Noreturn void stop_racing(const Access *access, int lane, const char *verb, Stamp earlier,
                                  const char *earlier_verb) {
  char detail[160];
  if (earlier >= STAMP_IN_FLIGHT) {
    (void)snprintf(detail, sizeof(detail), ", where an asynchronous copy by thread %u has not been awaited",
                   earlier & STAMP_THREAD);
  } else {
    bool is_same_block = earlier >= access->warp->launch->races.clock.block_start;
    (void)snprintf(detail, sizeof(detail), ", which thread %u%s %s %s", earlier & STAMP_THREAD,
                   earlier & STAMP_SEVERAL ? " and others" : "", earlier_verb,
                   is_same_block ? "with no barrier between" : "in another block");
  }
  stop_at(access, lane, "race", verb, detail);
}

VECTORIZED void access_start(Access *access, Warp *warp, const Instruction *op, int address, Space space,
                             LaneMask lanes, int bytes) {
  const Row *bases = warp_use(warp, op, op->sources[address], lanes);
  uint64_t mask = low_bits(warp->launch->kernel->rows.items[op->sources[address]].bits);
  uint64_t offset = op->offsets[address], base = space_base(space);
  FOR_ALL_LANES (lane) access->addresses.lanes[lane] = ((bases->lanes[lane] + offset) & mask) + base;
  access->warp = warp;
  access->op = op;
  access->space = space;
  access->lanes = lanes;
  access->bytes = bytes;
  access->marks = op->flags & FLAG_STRONG ? STAMP_STRONG : 0;
}

// The lanes whose address, less `start` and then masked, is below `limit`.
static ALWAYS_INLINE LaneMask lanes_below(const Access *access, uint64_t start, uint64_t mask, uint64_t limit) {
  uint64_t lanes = 0;
  for (uint64_t lane = 0; lane < WARP_LANES; lane++)
    lanes |= (uint64_t)(((access->addresses.lanes[lane] - start) & mask) < limit) << lane;
  return (LaneMask)lanes;
}

VECTORIZED void access_check_alignment(const Access *access) {
  LaneMask misaligned = access->lanes & ~lanes_below(access, 0, access->bytes - 1, 1);
  if (misaligned) stop_at(access, __builtin_ctz(misaligned), "misaligned", "accesses", "");
}

// The part that holds the first of `lanes`.
static ALWAYS_INLINE Part locate(const Access *access, LaneMask lanes) {
  Launch *launch = access->warp->launch;
  int first = __builtin_ctz(lanes);
  uint64_t address = access->addresses.lanes[first];
  Part part = {access, .space = space_of(address)};
  Region *const windows[] = {
      [SPACE_SHARED] = &launch->shared, [SPACE_LOCAL] = &launch->local, [SPACE_PARAM] = &launch->parameters};
  part.region = part.space == SPACE_GLOBAL ? global_memory_region(launch->global, address) : windows[part.space];
  if (!part.region || (access->space && space_base(access->space) != space_base(part.space)))
    stop_out_of_range(access, first, 0);

  uint64_t limit = part.region->bytes;
  if (part.space == SPACE_LOCAL) {
    limit = launch->kernel->local_bytes;
    part.lane_stride = part.region->bytes / launch->shape->threads;
    part.first_lane_start = part.lane_stride * access->warp->first_thread;
  }
  part.lanes = lanes & lanes_below(access, address - window_offset(address), UINT64_MAX,
                                   max_of((int64_t)limit - access->bytes + 1, 0));
  if (!(part.lanes >> first & 1)) stop_out_of_range(access, first, limit);
  return part;
}

static ALWAYS_INLINE uint64_t offset_in(const Part *part, int lane) {
  return window_offset(part->access->addresses.lanes[lane]) + part->first_lane_start + lane * part->lane_stride;
}

// The stamps of an access: `*count` granules.
static ALWAYS_INLINE Granule *granules_at(Launch *launch, Region *region, uint64_t offset, int bytes, int *count) {
  ShadowPage **slot = &region->shadow[offset / SHADOW_PAGE_BYTES];
  if (__builtin_expect(!*slot || !(bytes >> (*slot)->shift), false) &&
      !shadow_refine(region == &launch->shared ? &launch->races.shared_pages : &launch->races.global_pages, slot,
                     bytes))
    launch_stop_out_of_memory(launch);
  *count = bytes >> (*slot)->shift;
  return &(*slot)->granules[offset % SHADOW_PAGE_BYTES >> (*slot)->shift];
}

static ALWAYS_INLINE void stamp_reads(const Part *part) {
  const Access *access = part->access;
  Launch *launch = access->warp->launch;
  const RaceClock clock = launch->races.clock;
  const int bytes = access->bytes;
  Stamp first_lane = clock.now | access->marks | access->warp->first_thread;
  FOR_EACH_LANE (lane, part->lanes) {
    int count;
    Granule *granule = granules_at(launch, part->region, window_offset(access->addresses.lanes[lane]), bytes, &count);
    for (Stamp mine = first_lane + lane; count--; granule++) {
      if (stamps_race(&clock, granule->write, mine)) stop_racing(access, lane, "reads", granule->write, "wrote");
      if (granule->write && access->op->flags & FLAG_NON_COHERENT)
        stop_at(access, lane, "race", "reads", " through the non-coherent cache, after this launch wrote there");
      granule->read = stamps_merge(&clock, granule->read, mine);
    }
  }
}

VECTORIZED LaneMask access_read(const Access *access, Payload *payload) {
  access_check_alignment(access);
  LaneMask unwritten = 0;
  for (LaneMask rest = access->lanes; rest;) {
    const Part part = locate(access, rest);
    const Region region = *part.region;
    const int bytes = access->bytes;
    rest &= ~part.lanes;
    if (part.space != SPACE_LOCAL && !region.is_read_only) stamp_reads(&part);
    FOR_EACH_LANE (lane, part.lanes) {
      uint64_t offset = offset_in(&part, lane);
      for (int i = 0; i < 2; i++)
        memcpy(&payload->halves[i].lanes[lane], region.data + offset + i * sizeof(uint64_t), sizeof(uint64_t));
      unwritten |= (LaneMask)!region_is_written(&region, offset, bytes) << lane;
    }
    if (part.space != SPACE_LOCAL && unwritten & part.lanes)
      stop_at(access, __builtin_ctz(unwritten & part.lanes), "unwritten memory", "reads", "");
  }
  return ~unwritten;
}

// Threads may write the same value to one place, as those that hold copies of an element do.
static ALWAYS_INLINE void stamp_write(const Part *part, int lane, const void *value) {
  const Access *access = part->access;
  Launch *launch = access->warp->launch;
  const RaceClock *clock = &launch->races.clock;
  uint64_t offset = offset_in(part, lane);
  Stamp mine = clock->now | (access->marks & STAMP_STRONG) | (access->warp->first_thread + lane);
  bool is_asynchronous = access->marks >= STAMP_IN_FLIGHT;
  int count;
  for (Granule *granule = granules_at(launch, part->region, offset, access->bytes, &count); count--; granule++) {
    if (stamps_race(clock, granule->read, mine)) stop_racing(access, lane, "writes", granule->read, "read");
    if (stamps_race(clock, granule->write, mine) && (is_asynchronous || granule->write >= STAMP_IN_FLIGHT ||
                                                     memcmp(part->region->data + offset, value, access->bytes) != 0))
      stop_racing(access, lane, "writes", granule->write, "wrote");
    granule->write = is_asynchronous ? mine | STAMP_IN_FLIGHT : stamps_merge(clock, granule->write, mine);
  }
}

VECTORIZED void access_write(const Access *access, const Payload *payload) {
  access_check_alignment(access);
  for (LaneMask rest = access->lanes; rest;) {
    const Part part = locate(access, rest);
    rest &= ~part.lanes;
    if (part.region->is_read_only) stop_at(access, __builtin_ctz(part.lanes), "read-only memory", "writes", "");
    FOR_EACH_LANE (lane, part.lanes) {
      uint64_t offset = offset_in(&part, lane),
               value[] = {payload->halves[0].lanes[lane], payload->halves[1].lanes[lane]};
      if (part.space != SPACE_LOCAL) stamp_write(&part, lane, value);
      memcpy(part.region->data + offset, value, access->bytes);
      part.region->written[offset / MAX_ACCESS_BYTES] |= written_mask(offset, access->bytes);
    }
  }
}

void access_land(Warp *warp, int lane, uint32_t offset, int bytes) {
  Launch *launch = warp->launch;
  int count;
  for (Granule *granule = granules_at(launch, &launch->shared, offset, bytes, &count); count--; granule++)
    granule->write = launch->races.clock.now | (warp->first_thread + lane);
}
