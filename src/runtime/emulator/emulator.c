// The emulator as a Device. It finishes each command before it returns, one at a time and on the caller's thread: the
// race check rests on running blocks in order.
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "runtime/device.h"
#include "runtime/emulator/machine.h"
#include "runtime/emulator/module.h"
#include "support/fork.h"
#include "support/integers.h"

typedef struct {
  Device device;
  pthread_mutex_t lock;
  GlobalMemory memory;
  Pages registers;
} Emulator;

static Emulator *enter(Device *device) {
  Emulator *emulator = (Emulator *)device;
  pthread_mutex_lock(&emulator->lock);
  return emulator;
}

static void leave(Emulator *emulator) { pthread_mutex_unlock(&emulator->lock); }

// Loading needs none of this: its caller has postponed forks already.
static Emulator *enter_from_run(Device *device) {
  fork_postpone();
  return enter(device);
}

static void leave_to_run(Emulator *emulator) {
  leave(emulator);
  fork_allow();
}

static void close_emulator(Device *device) {
  Emulator *emulator = (Emulator *)device;
  if (!emulator) return;
  global_memory_release(&emulator->memory);
  pages_destroy(&emulator->registers);
  pthread_mutex_destroy(&emulator->lock);
  free(emulator);
}

static DeviceModule *load(Device *device, const char *ptx, Failure *failure) {
  Emulator *emulator = enter(device);
  PtxModule *module = ptx_module_create(ptx, device->limits.architecture, &emulator->memory, failure);
  leave(emulator);
  return (DeviceModule *)module;
}

static void unload(Device *device, DeviceModule *module) {
  Emulator *emulator = enter(device);
  ptx_module_destroy((PtxModule *)module, &emulator->memory);
  leave(emulator);
}

// As with the driver, a kernel gets more than DEFAULT_SHARED_BYTES only by asking beforehand.
static DeviceKernel *find(Device *device, DeviceModule *module, const char *name, uint32_t shared_bytes,
                          Failure *failure) {
  PtxKernel *kernel = map_get_named(&((PtxModule *)module)->kernels, name);
  if (!kernel) return failure_report(failure, "the PTX module has no kernel %s", name), NULL;
  int64_t total = (int64_t)kernel->static_shared_bytes + shared_bytes;
  if (total > device->limits.max_shared_bytes) {
    failure_report(failure, "kernel %s: expected at most %d bytes of shared memory, found %" PRId64, name,
                   device->limits.max_shared_bytes, total);
    return NULL;
  }
  Emulator *emulator = enter(device);
  kernel->requested_shared_bytes = (int)max_of(kernel->requested_shared_bytes, total);
  leave(emulator);
  return (DeviceKernel *)kernel;
}

static char *allocate(Device *device, size_t bytes, const char *purpose, Failure *failure) {
  Emulator *emulator = enter_from_run(device);
  uint64_t address = global_memory_allocate(&emulator->memory, bytes);
  leave_to_run(emulator);
  if (!address) failure_out_of_memory(failure, bytes, purpose);
  return (char *)(uintptr_t)address;  // NOLINT(performance-no-int-to-ptr): the host never follows it.
}

static void free_memory(Device *device, char *memory) {
  Emulator *emulator = enter_from_run(device);
  global_memory_free(&emulator->memory, (uintptr_t)memory);
  leave_to_run(emulator);
}

static bool expect_within(const PtxKernel *kernel, const char *what, int64_t found, int64_t least, int64_t most,
                          Failure *failure) {
  if (found >= least && found <= most) return true;
  failure_report(failure, "kernel %s: expected %" PRId64, kernel->name, least);
  if (most != least) failure_append(failure, " to %" PRId64, most);
  failure_append(failure, " %s, found %" PRId64, what, found);
  return false;
}

static bool check_launch(const DeviceLimits *limits, const DeviceLaunch *launch, Failure *failure) {
  const PtxKernel *kernel = (const PtxKernel *)launch->kernel;
  int64_t threads = launch->threads, required = kernel->required_threads;
  int64_t shared_bytes = (int64_t)kernel->static_shared_bytes + launch->shared_bytes;
  return expect_within(kernel, "blocks", launch->blocks, 1, limits->max_grid_blocks, failure) &&
         expect_within(kernel, "threads", threads, 1, limits->max_block_threads, failure) &&
         (!kernel->max_threads ||
          expect_within(kernel, "threads (.maxntid)", threads, 1, kernel->max_threads, failure)) &&
         (!required || expect_within(kernel, "threads (.reqntid)", threads, required, required, failure)) &&
         expect_within(kernel, "bytes of shared memory", shared_bytes, 0,
                       max_of(DEFAULT_SHARED_BYTES, kernel->requested_shared_bytes), failure) &&
         expect_within(kernel, "parameters", launch->parameter_count, kernel->parameters.count,
                       kernel->parameters.count, failure);
}

// The allocation that holds one side of a copy.
static Region *region_for(const Emulator *emulator, const DeviceCopy *copy, const char *start, size_t stride,
                          Failure *failure) {
  uint64_t address = (uintptr_t)start;
  Region *region = global_memory_region(&emulator->memory, address);
  unsigned __int128 end = (unsigned __int128)(copy->runs - 1) * stride + copy->bytes + window_offset(address);
  if (region && end <= region->bytes) return region;
  failure_report(failure, "out of range: a copy of %zu runs of %zu bytes at global address 0x%" PRIx64, copy->runs,
                 copy->bytes, address);
  return NULL;
}

static bool run_copy(const Emulator *emulator, DeviceCommandKind kind, const DeviceCopy *copy, Failure *failure) {
  Region *target = NULL, *source = NULL;
  if (kind != COMMAND_DOWNLOAD && !(target = region_for(emulator, copy, copy->target, copy->target_stride, failure)))
    return false;
  if (kind != COMMAND_UPLOAD && !(source = region_for(emulator, copy, copy->source, copy->source_stride, failure)))
    return false;
  for (size_t run = 0; run < copy->runs; run++) {
    char *to = copy->target + run * copy->target_stride;
    const char *from = copy->source + run * copy->source_stride;
    uint64_t to_offset = window_offset((uintptr_t)to), from_offset = window_offset((uintptr_t)from);
    if (target && source) {
      region_copy(target, to_offset, source, from_offset, copy->bytes);
    } else if (target) {
      memcpy(target->data + to_offset, from, copy->bytes);
      region_set_written(target, to_offset, copy->bytes, true);
    } else {
      region_download(to, source, from_offset, copy->bytes);
    }
  }
  return true;
}

static bool submit(Device *device, DeviceStream *stream, const DeviceCommand *command, DeviceCounters *counters,
                   Failure *failure) {
  (void)stream;
  Emulator *emulator = enter_from_run(device);
  bool is_done = command->kind != COMMAND_LAUNCH
                     ? run_copy(emulator, command->kind, &command->copy, failure)
                     : check_launch(&device->limits, &command->launch, failure) &&
                           launch_run(&command->launch, &emulator->memory, &emulator->registers, counters, failure);
  leave_to_run(emulator);
  return is_done;
}

// Those of the smaller chips of the A100's time, of an A100, and of an H100.
static DeviceLimits limits_of(int architecture) {
  int multiprocessors = 84, shared_kib = 99;
  if (architecture == 80 || architecture == 87) multiprocessors = 108, shared_kib = 163;
  if (architecture == 90 || architecture == 100) multiprocessors = 132, shared_kib = 227;
  return (DeviceLimits){.architecture = architecture,
                        .multiprocessors = multiprocessors,
                        .max_block_threads = MAX_BLOCK_THREADS,
                        .max_shared_bytes = shared_kib << 10,
                        .max_grid_blocks = INT32_MAX};
}

Device *emulator_open(int architecture, Failure *failure) {
  static const DeviceMethods methods = {.close = close_emulator,
                                        .load = load,
                                        .unload = unload,
                                        .find = find,
                                        .allocate = allocate,
                                        .free = free_memory,
                                        .submit = submit};
  Emulator *emulator = calloc(1, sizeof(Emulator));
  if (!emulator) return failure_out_of_memory(failure, sizeof(Emulator), "the emulator"), NULL;
  emulator->device = (Device){.methods = &methods, .limits = limits_of(architecture), .has_counters = true};
  pthread_mutex_init(&emulator->lock, NULL);
  return &emulator->device;
}
