// Steps a warp through its instructions. Lanes that branch apart become paths, of which the one at the lowest rank
// runs; paths that reach the same instruction merge. A path waits at a warp-wide instruction for the lanes that it
// needs.
#include <limits.h>

#include "runtime/emulator/lanes.h"
#include "runtime/emulator/machine.h"
#include "runtime/emulator/opcodes.h"

VECTORIZED void warp_set(Warp *warp, int row, LaneMask lanes, const Row *values, LaneMask written) {
  Row *target = &warp->rows[row];
  FOR_ALL_LANES (lane) {
    uint64_t taken = -((uint64_t)lanes >> lane & 1);
    target->lanes[lane] = (values->lanes[lane] & taken) | (target->lanes[lane] & ~taken);
  }
  warp->written[row] = (warp->written[row] & ~lanes) | (written & lanes);
}

// The unwritten lanes of a source that is packed with others become all ones, so that using them shows in the results.
static LaneMask any_written(Warp *warp, const Instruction *op, int count, bool counts_literals) {
  LaneMask any = 0;
  for (int i = 0; i < count; i++) {
    int row = op->sources[i];
    FOR_EACH_LANE (lane, ~warp->written[row]) warp->rows[row].lanes[lane] = UINT64_MAX;
    if (counts_literals || warp->launch->kernel->rows.items[row].kind != ROW_LITERAL) any |= warp->written[row];
  }
  return any;
}

// The lanes in which the result is written although some source is not. Compilers leave a register unwritten where
// they know that it will be selected away, masked off or never unpacked.
static LaneMask written_regardless(Warp *warp, const Instruction *op) {
  const int *sources = op->sources;
  const LaneMask *written = warp->written;
  LaneMask result = 0;
  if (op->needs == NEEDS_SELECTED) {
    LaneMask takes_first = true_lanes(&warp->rows[sources[2]]);
    result = written[sources[2]] & ((takes_first & written[sources[0]]) | (~takes_first & written[sources[1]]));
  } else if (op->needs == NEEDS_ANY) {
    result = any_written(warp, op, op->source_count - op->variant, true);
    for (int i = op->source_count - op->variant; i < op->source_count; i++) result &= written[sources[i]];
  } else if (op->needs == NEEDS_DECIDING && op->types[0].kind == PTX_PREDICATE) {
    for (int i = 0; i < 2; i++)
      result |= written[sources[i]] & (true_lanes(&warp->rows[sources[i]]) ^ (op->variant ? 0 : ALL_LANES));
  } else if (op->needs == NEEDS_DECIDING) {
    result = any_written(warp, op, 2, false);
  }
  return result;
}

static ALWAYS_INLINE void compute(Warp *warp, const Instruction *op, LaneMask lanes) {
  LaneMask written = ALL_LANES;
  for (int i = 0; i < MIN_SOURCE_SLOTS; i++) written &= warp->written[op->sources[i]];
  if (lanes & ~written) written |= written_regardless(warp, op);
  int row = op->results[0];
  if (op->result_count == 1 && !(warp->written[row] & warp->running & ~lanes)) {
    op->compute(op, warp->rows, &warp->rows[row]);
    warp->written[row] = written & lanes;
    return;
  }
  Row results[MAX_COMPUTED_RESULTS];
  op->compute(op, warp->rows, results);
  for (int i = 0; i < op->result_count; i++) warp_set(warp, op->results[i], lanes, &results[i], written);
}

static void add_path(Warp *warp, Path path) {
  if (!path.lanes) return;
  for (Path *other = warp->paths; other < warp->paths + warp->path_count; other++)
    if (other->next == path.next) {
      *other = (Path){path.next, other->lanes | path.lanes, false};
      return;
    }
  warp->paths[warp->path_count++] = path;
}

// The lanes that a warp-wide instruction still waits for.
static LaneMask missing_lanes(const Warp *warp, const Instruction *op, LaneMask lanes) {
  if (op->flow != FLOW_GATHER) return (op->flow == FLOW_BARRIER ? warp->existing : ALL_LANES) & ~lanes;
  const Row *members = warp_use(warp, op, op->sources[op->source_count - 1], lanes);
  LaneMask needed = 0;
  FOR_EACH_LANE (lane, lanes) {
    if (!(members->lanes[lane] >> lane & 1)) warp_stop(warp, op, lane, "the thread is not in its own member mask");
    needed |= members->lanes[lane];
  }
  return needed & warp->running & ~lanes;
}

static ALWAYS_INLINE LaneMask guarded_lanes(const Warp *warp, const Instruction *op, LaneMask lanes) {
  if (!op->guard) return lanes;
  return lanes & (true_lanes(warp_use(warp, op, op->guard, lanes)) ^ (op->is_guard_negated ? ALL_LANES : 0));
}

static void branch_by_index(Warp *warp, const Instruction *op, LaneMask lanes) {
  const Row *indices = warp_use(warp, op, op->sources[0], lanes);
  FOR_EACH_LANE (lane, lanes) {
    uint32_t index = indices->lanes[lane];
    if (index >= (uint32_t)op->target_count)
      warp_stop(warp, op, lane, "out of range: branch target %u of %d", index, op->target_count);
    add_path(warp, (Path){op->targets[index], 1U << lane, false});
  }
}

// Hands `lanes`, which branch or exit, and the rest of the path back to the scheduler.
static void split(Warp *warp, const Instruction *op, Path path, LaneMask lanes) {
  add_path(warp, (Path){path.next + 1, path.lanes & ~lanes, false});
  if (op->flow == FLOW_EXIT) {
    warp->running &= ~lanes;
    for (int i = 0; i < warp->path_count; i++) warp->paths[i].is_waiting = false;
  } else if (op->source_count) {
    branch_by_index(warp, op, lanes);
  } else {
    add_path(warp, (Path){op->targets[0], lanes, false});
  }
}

// Runs a path until it splits, waits, or reaches `rank_limit`.
VECTORIZED static void follow(Warp *warp, Path path, int rank_limit) {
  const Instruction *code = warp->launch->kernel->instructions.items;
  do {
    const Instruction *op = &code[path.next];
    LaneMask lanes = guarded_lanes(warp, op, path.lanes);
    if (lanes && op->flow >= FLOW_GATHER && op->flow <= FLOW_BARRIER && missing_lanes(warp, op, lanes)) {
      path.is_waiting = true;
      break;
    }
    warp->launch->instructions++;
    if (!lanes) {
      path.next++;
    } else if (op->flow == FLOW_COMPUTE) {
      compute(warp, op, lanes);
      path.next++;
    } else if (op->act) {
      op->act(warp, op, lanes);
      path.next++;
    } else if (op->flow == FLOW_BRANCH && lanes == path.lanes && !op->source_count) {
      path.next = op->targets[0];
    } else {
      split(warp, op, path, lanes);
      return;
    }
  } while (!warp->barrier && code[path.next].rank < rank_limit);
  add_path(warp, path);
}

static _Noreturn void stop_divergent(const Warp *warp) {
  const Instruction *code = warp->launch->kernel->instructions.items, *op = &code[warp->paths[0].next];
  LaneMask lanes = guarded_lanes(warp, op, warp->paths[0].lanes);
  int lane = __builtin_ctz(lanes), absent = __builtin_ctz(missing_lanes(warp, op, lanes)),
      thread = warp->first_thread + absent;
  const char *what = op->flow == FLOW_BARRIER ? "divergent barrier" : "divergent warp-wide instruction";
  for (int i = 1; i < warp->path_count; i++)
    if (warp->paths[i].lanes >> absent & 1)
      warp_stop(warp, op, lane, "%s: thread %d waits at line %d", what, thread, code[warp->paths[i].next].line);
  warp_stop(warp, op, lane, "%s: thread %d %s", what, thread,
            warp->running >> absent & 1    ? "skips it"
            : warp->existing >> absent & 1 ? "has exited"
                                           : "does not exist");
}

// The path that can run and has the lowest rank, which is INT_MAX if there is none.
static Path *first_path(Warp *warp, int *rank) {
  const Instruction *code = warp->launch->kernel->instructions.items;
  Path *first = NULL;
  *rank = INT_MAX;
  for (Path *path = warp->paths; path < warp->paths + warp->path_count; path++)
    if (!path->is_waiting && code[path->next].rank < *rank) first = path, *rank = code[path->next].rank;
  return first;
}

void warp_take_turn(Warp *warp) {
  for (warp->barrier = NULL; warp->path_count && !warp->barrier;) {
    int rank;
    Path *first = first_path(warp, &rank);
    if (!first) stop_divergent(warp);
    Path path = *first;
    *first = warp->paths[--warp->path_count];
    first_path(warp, &rank);
    follow(warp, path, rank);
  }
}

static void arrive(Warp *warp, const Instruction *op, LaneMask lanes) {
  (void)lanes;
  if (op->source_count > 1 && warp->rows[op->sources[1]].lanes[0] != warp->launch->shape->threads)
    warp_stop(warp, op, 0, "a barrier for part of a block is not emulated");
  warp->barrier = op;
}

static void trap(Warp *warp, const Instruction *op, LaneMask lanes) {
  warp_stop(warp, op, __builtin_ctz(lanes), "trap");
}

static void ignore(Warp *warp, const Instruction *op, LaneMask lanes) { (void)warp, (void)op, (void)lanes; }

// Fences order nothing for the race check, which accepts only barriers and atomic accesses.
const PtxOpcode control_opcodes[] = {
    {"bra", "uni", 0, "l", .flow = FLOW_BRANCH},
    {"brx.idx", "uni", 0, "sl", .flow = FLOW_BRANCH},
    {"ret", "uni", 0, "", .flow = FLOW_EXIT},
    {"exit", "", 0, "", .flow = FLOW_EXIT},
    {"trap", "", 0, "", .act = trap},
    {"bar.sync", "cta", 0, "n?n", .act = arrive, .flow = FLOW_BARRIER},
    {"barrier.sync", "cta aligned", 0, "n?n", .act = arrive, .flow = FLOW_BARRIER},
    {"griddepcontrol", "wait launch_dependents", 0, "", .act = ignore},
    {"membar", "cta gl sys", 0, "", .act = ignore},
    {"fence", "sc acq_rel acquire release cta gpu sys", 0, "", .act = ignore},
    {"prefetch", "global L1 L2 L2::evict_last L2::evict_normal", 0, "a", .act = ignore},
    {0},
};
