// Instructions in which the lanes of a warp exchange values or wait for each other. Of these only `bar.warp.sync`
// orders memory accesses.
#include "runtime/emulator/lanes.h"
#include "runtime/emulator/machine.h"
#include "runtime/emulator/opcodes.h"

typedef enum { SHUFFLE_UP, SHUFFLE_DOWN, SHUFFLE_BUTTERFLY, SHUFFLE_INDEX } ShuffleMode;

// -1 if the lane is out of range. `bounds` packs the bits that pick a segment of the warp and the limit within it.
static int source_lane(ShuffleMode mode, int lane, uint64_t operand, uint64_t bounds) {
  int distance = (int)(operand & 31), segment = (int)(bounds >> 8 & 31);
  int limit = (lane & segment) | ((int)(bounds & 31) & ~segment);
  if (mode == SHUFFLE_UP) return lane - distance >= limit ? lane - distance : -1;
  int source = mode == SHUFFLE_DOWN        ? lane + distance
               : mode == SHUFFLE_BUTTERFLY ? lane ^ distance
                                           : (lane & segment) | (distance & ~segment);
  return source <= limit ? source : -1;
}

// What comes from a lane that does not take part is unwritten.
static void shuffle(Warp *warp, const Instruction *op, LaneMask lanes) {
  const Row *values = &warp->rows[op->sources[0]], *operands = warp_use(warp, op, op->sources[1], lanes);
  const Row *bounds = warp_use(warp, op, op->sources[2], lanes), *members = &warp->rows[op->sources[3]];
  LaneMask offered = warp->written[op->sources[0]] & lanes, written = 0;
  Row results, is_in_range;
  for (int lane = 0; lane < WARP_LANES; lane++) {
    int source = source_lane(op->variant, lane, operands->lanes[lane], bounds->lanes[lane]);
    is_in_range.lanes[lane] = source >= 0;
    if (source < 0) source = lane;
    results.lanes[lane] = values->lanes[source];
    written |= ((offered & members->lanes[lane]) >> source & 1) << lane;
  }
  warp_set(warp, op->results[0], lanes, &results, written);
  if (op->result_count > 1) warp_set(warp, op->results[1], lanes, &is_in_range, ALL_LANES);
}

typedef enum { VOTE_ALL, VOTE_ANY, VOTE_UNIFORM, VOTE_BALLOT } VoteMode;

static void vote(Warp *warp, const Instruction *op, LaneMask lanes) {
  LaneMask votes =
      true_lanes(warp_use(warp, op, op->sources[0], lanes)) ^ (op->flags & FLAG_NEGATE_LAST ? ALL_LANES : 0);
  Row results;
  for (int lane = 0; lane < WARP_LANES; lane++) {
    LaneMask voters = warp->rows[op->sources[1]].lanes[lane] & lanes, ayes = votes & voters;
    const uint64_t outcomes[] = {[VOTE_ALL] = ayes == voters,
                                 [VOTE_ANY] = ayes != 0,
                                 [VOTE_UNIFORM] = !ayes || ayes == voters,
                                 [VOTE_BALLOT] = ayes};
    results.lanes[lane] = outcomes[op->variant];
  }
  warp_set(warp, op->results[0], lanes, &results, ALL_LANES);
}

static void tell_active_lanes(Warp *warp, const Instruction *op, LaneMask lanes) {
  Row results;
  FOR_ALL_LANES (lane) results.lanes[lane] = lanes;
  warp_set(warp, op->results[0], lanes, &results, ALL_LANES);
}

static void synchronize(Warp *warp, const Instruction *op, LaneMask lanes) {
  FOR_EACH_LANE (lane, lanes) {
    if (warp->running & ~warp->rows[op->sources[0]].lanes[lane])
      warp_stop(warp, op, lane, "a barrier for part of a warp is not emulated");
  }
  races_synchronize_warp(&warp->launch->races);
}

const PtxOpcode warp_opcodes[] = {
    {"shfl.sync.up", "b32", 1, "qssss", .act = shuffle, .variant = SHUFFLE_UP, .flow = FLOW_GATHER},
    {"shfl.sync.down", "b32", 1, "qssss", .act = shuffle, .variant = SHUFFLE_DOWN, .flow = FLOW_GATHER},
    {"shfl.sync.bfly", "b32", 1, "qssss", .act = shuffle, .variant = SHUFFLE_BUTTERFLY, .flow = FLOW_GATHER},
    {"shfl.sync.idx", "b32", 1, "qssss", .act = shuffle, .variant = SHUFFLE_INDEX, .flow = FLOW_GATHER},
    {"vote.sync.all", "pred", 1, "dps", .act = vote, .variant = VOTE_ALL, .flow = FLOW_GATHER},
    {"vote.sync.any", "pred", 1, "dps", .act = vote, .variant = VOTE_ANY, .flow = FLOW_GATHER},
    {"vote.sync.uni", "pred", 1, "dps", .act = vote, .variant = VOTE_UNIFORM, .flow = FLOW_GATHER},
    {"vote.sync.ballot", "b32", 1, "dps", .act = vote, .variant = VOTE_BALLOT, .flow = FLOW_GATHER},
    {"activemask", "b32", 1, "d", .act = tell_active_lanes},
    {"bar.warp.sync", "", 0, "s", .act = synchronize, .flow = FLOW_GATHER},
    {0},
};
