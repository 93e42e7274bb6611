// A launch as it runs: one block at a time, and in it one warp at a time, up to the next barrier.
#pragma once

#include <setjmp.h>

#include "runtime/device.h"
#include "runtime/emulator/races.h"
#include "runtime/pages.h"

enum { MAX_BLOCK_THREADS = STAMP_THREAD + 1 };

typedef struct Launch Launch;

// Lanes that are at the same instruction.
typedef struct {
  int next;
  LaneMask lanes;
  bool is_waiting;  // For other lanes to reach it.
} Path;

// One `cp.async` of a warp.
typedef struct {
  LaneMask lanes;  // Those that have not yet awaited it.
  int bytes;
  uint32_t offsets[WARP_LANES], groups[WARP_LANES];
} PendingCopy;

struct Warp {
  Launch *launch;
  Row *rows;
  // For each row. A value computed from an unwritten one is unwritten, and only its use is an error.
  LaneMask *written;
  int first_thread;
  LaneMask existing, running;
  Path paths[WARP_LANES];
  int path_count;
  const Instruction *barrier;  // At which it waits, or NULL.
  PendingCopy *copies;
  int copy_count, copy_capacity;
  uint32_t committed_groups[WARP_LANES];
};

struct Launch {
  const PtxKernel *kernel;
  const DeviceLaunch *shape;
  const GlobalMemory *global;
  Region shared, local, parameters;
  uint32_t block;
  Races races;
  DeviceCounters *counters;  // NULL if nothing is counted.
  int64_t instructions;
  Failure *failure;
  jmp_buf on_stop;
  Warp warps[MAX_BLOCK_THREADS / WARP_LANES];
  int warp_count;
};

// Runs a launch that is within the device's limits. `registers` is memory that grows, and is kept for the next launch.
MUST_USE bool launch_run(const DeviceLaunch *shape, const GlobalMemory *global, Pages *registers,
                         DeviceCounters *counters, Failure *failure);
// Until the warp has reached a barrier or exited.
void warp_take_turn(Warp *warp);

// These end the launch.
_Noreturn void warp_stop(const Warp *warp, const Instruction *op, int lane, const char *format, ...) PRINTF_LIKE(4, 5);
_Noreturn void launch_stop_out_of_memory(Launch *launch);
_Noreturn void warp_stop_unwritten(const Warp *warp, const Instruction *op, int row, LaneMask lanes);

// A row whose value is about to matter in those lanes.
static inline const Row *warp_use(const Warp *warp, const Instruction *op, int row, LaneMask lanes) {
  if (lanes & ~warp->written[row]) warp_stop_unwritten(warp, op, row, lanes & ~warp->written[row]);
  return &warp->rows[row];
}

// Sets `lanes` of a row, which count as written if they are also in `written`.
void warp_set(Warp *warp, int row, LaneMask lanes, const Row *values, LaneMask written);
