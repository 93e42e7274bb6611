// Sets a launch up, and runs its blocks from barrier to barrier.
#include <stdio.h>
#include <stdlib.h>

#include "runtime/emulator/lanes.h"
#include "runtime/emulator/machine.h"
#include "support/cancel.h"
#include "support/integers.h"

void warp_stop(const Warp *warp, const Instruction *op, int lane, const char *format, ...) {
  Launch *launch = warp->launch;
  char message[sizeof(launch->failure->message)];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof(message), format, arguments);
  va_end(arguments);
  failure_report(launch->failure, "kernel %s, PTX line %d, block %u, thread %d: %s", launch->kernel->name, op->line,
                 launch->block, warp->first_thread + lane, message);
  longjmp(launch->on_stop, 1);
}

void warp_stop_unwritten(const Warp *warp, const Instruction *op, int row, LaneMask lanes) {
  warp_stop(warp, op, __builtin_ctz(lanes), "unwritten register: %s was never written, or comes from one that was not",
            warp->launch->kernel->rows.items[row].name);
}

void launch_stop_out_of_memory(Launch *launch) {
  failure_out_of_memory(launch->failure, 0, "an emulated launch");
  longjmp(launch->on_stop, 1);
}

static uint64_t given_value(const Warp *warp, RowInfo row, int lane) {
  const Launch *launch = warp->launch;
  uint64_t own = 1ULL << lane;
  switch (row.kind) {
    case ROW_THREAD: return warp->first_thread + lane;
    case ROW_THREAD_COUNT: return launch->shape->threads;
    case ROW_BLOCK: return launch->block;
    case ROW_BLOCK_COUNT: return launch->shape->blocks;
    case ROW_LANE: return lane;
    case ROW_WARP: return warp->first_thread / WARP_LANES;
    case ROW_LANE_MASK:
      return (row.value & WHEN_LESS ? own - 1 : 0) | (row.value & WHEN_EQUAL ? own : 0) |
             (row.value & WHEN_GREATER ? -2 * own : 0);
    case ROW_DYNAMIC_SHARED_START: return launch->kernel->static_shared_bytes + row.value;
    case ROW_DYNAMIC_SHARED_BYTES: return launch->shape->shared_bytes;
    default: return row.value;
  }
}

// Rows that are the same in every warp need filling only when the warp is the first to use its registers.
static void start_warp(Warp *warp, bool is_first) {
  const PtxKernel *kernel = warp->launch->kernel;
  for (int i = 0; i < kernel->rows.count; i++) {
    RowKind kind = kernel->rows.items[i].kind;
    warp->written[i] = kind == ROW_REGISTER ? 0 : ALL_LANES;
    if (kind == ROW_THREAD || kind == ROW_BLOCK || kind == ROW_WARP || (is_first && kind != ROW_REGISTER))
      for (int lane = 0; lane < WARP_LANES; lane++)
        warp->rows[i].lanes[lane] = given_value(warp, kernel->rows.items[i], lane);
  }
  warp->running = warp->existing;
  warp->paths[0] = (Path){.lanes = warp->existing};
  warp->path_count = 1;
  warp->copy_count = 0;
}

// Whether the warps wait at a barrier, rather than having exited. It must be the same one for all.
static bool meet_at_barrier(const Launch *launch) {
  const Warp *first = launch->warps;
  for (const Warp *warp = first; warp < first + launch->warp_count; warp++) {
    if (warp->barrier == first->barrier) continue;
    const Warp *waiting = first->barrier ? first : warp, *other = first->barrier ? warp : first;
    if (!other->barrier)
      warp_stop(waiting, waiting->barrier, 0, "divergent barrier: thread %d has exited", other->first_thread);
    warp_stop(waiting, waiting->barrier, 0, "divergent barrier: thread %d waits at line %d", other->first_thread,
              other->barrier->line);
  }
  return first->barrier;
}

static void run_block(Launch *launch) {
  races_start_block(&launch->races);
  region_set_written(&launch->shared, 0, launch->shared.bytes, false);
  region_set_written(&launch->local, 0, launch->local.bytes, false);
  for (bool is_starting = true; is_starting || meet_at_barrier(launch); is_starting = false) {
    races_pass_barrier(&launch->races);
    for (Warp *warp = launch->warps; warp < launch->warps + launch->warp_count; warp++) {
      if (is_starting) start_warp(warp, launch->block == 0);
      races_start_turn(&launch->races);
      warp_take_turn(warp);
    }
  }
}

// Without a barrier each warp ends before the next starts, so one set of registers serves all, and stays in the cache.
static void create_warps(Launch *launch, Pages *registers) {
  bool has_barrier = false;
  FOR_EACH (instruction, launch->kernel->instructions) has_barrier |= instruction.flow == FLOW_BARRIER;
  int64_t threads = launch->shape->threads, row_count = launch->kernel->rows.count;
  launch->warp_count = (int)ceil_divide(threads, WARP_LANES);
  size_t file_bytes = round_up(row_count * (sizeof(Row) + sizeof(LaneMask)), sizeof(Row));
  size_t bytes = file_bytes * (has_barrier ? launch->warp_count : 1);
  if (registers->bytes < bytes) {
    pages_destroy(registers);
    if (!pages_create(registers, bytes)) launch_stop_out_of_memory(launch);
  }
  for (int i = 0; i < launch->warp_count; i++) {
    Row *rows = (Row *)(registers->start + (has_barrier ? i * file_bytes : 0));
    launch->warps[i] = (Warp){.launch = launch,
                              .rows = rows,
                              .written = (LaneMask *)(rows + row_count),
                              .first_thread = i * WARP_LANES,
                              .existing = (LaneMask)low_bits(min_of(threads - i * WARP_LANES, WARP_LANES))};
  }
}

static void create_regions(Launch *launch) {
  const PtxKernel *kernel = launch->kernel;
  if (!region_create(&launch->shared, kernel->static_shared_bytes + launch->shape->shared_bytes) ||
      !region_create(&launch->local, round_up(kernel->local_bytes, MAX_ACCESS_BYTES) * launch->shape->threads) ||
      !region_create(&launch->parameters, kernel->parameter_bytes))
    launch_stop_out_of_memory(launch);
  launch->parameters.is_read_only = true;
  FOR_EACH (parameter, kernel->parameters) {
    memcpy(launch->parameters.data + parameter.offset, &launch->shape->parameters[parameter_index], parameter.bytes);
    region_set_written(&launch->parameters, parameter.offset, parameter.bytes, true);
  }
}

static bool try_running(Launch *launch, Pages *registers) {
  if (setjmp(launch->on_stop)) return false;
  create_regions(launch);
  create_warps(launch, registers);
  for (; launch->block < launch->shape->blocks; launch->block++) {
    if (cancel_is_requested(cancel_watched())) return failure_report(launch->failure, CANCELLED_MESSAGE);
    run_block(launch);
  }
  return true;
}

bool launch_run(const DeviceLaunch *shape, const GlobalMemory *global, Pages *registers, DeviceCounters *counters,
                Failure *failure) {
  Launch launch = {.kernel = (const PtxKernel *)shape->kernel,
                   .shape = shape,
                   .global = global,
                   .counters = counters,
                   .failure = failure};
  bool has_run = try_running(&launch, registers);
  if (counters) counters->instructions += launch.instructions;
  races_release(&launch.races);
  for (int i = 0; i < launch.warp_count; i++) free(launch.warps[i].copies);
  region_destroy(&launch.shared);
  region_destroy(&launch.local);
  region_destroy(&launch.parameters);
  return has_run;
}
