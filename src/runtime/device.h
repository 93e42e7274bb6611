// A device that runs PTX: a GPU behind NVIDIA's driver, or the emulator. Work is a sequence of plain commands, which a
// stream runs in order, some time after they are submitted. A sequence that will recur can be recorded as a graph.
//
// Any thread may call any method, but a stream serves one thread at a time. Nothing may be freed while work that uses
// it is pending. A fault in a kernel is reported by `submit`, `replay` or the next `synchronize`.
#pragma once

#include <stdint.h>

#include "runtime/failure.h"

typedef struct Device Device;
// Each implementation casts these to types of its own.
typedef struct DeviceModule DeviceModule;
typedef struct DeviceKernel DeviceKernel;
typedef struct DeviceStream DeviceStream;
typedef struct DeviceGraph DeviceGraph;

// Memory is named by `char *`, so that addresses within it are computed as on the host. The host must not follow one.
enum { DEVICE_ALIGNMENT = 256 };
enum { DEVICE_MAX_PARAMETERS = 512 };

typedef struct {
  int architecture;  // The compute capability: 90 for sm_90.
  int multiprocessors, max_block_threads;
  int max_shared_bytes;  // For one block.
  int64_t max_grid_blocks;
} DeviceLimits;

// A grid and its blocks have one dimension. Every parameter has 64 bits.
typedef struct {
  DeviceKernel *kernel;
  uint32_t blocks, threads;  // At least 1 each.
  uint32_t shared_bytes;     // Dynamic shared memory.
  uint16_t parameter_count;
  uint16_t starts_early;  // Whether it waits by itself for earlier kernels. A bool would leave padding to compare.
  const uint64_t *parameters;
} DeviceLaunch;

// `runs` runs of `bytes` each, both at least 1. The strides matter only for several runs, and are at least `bytes`.
// The two ranges do not overlap. The source need not have been written.
typedef struct {
  char *target;
  const char *source;
  size_t bytes, runs, target_stride, source_stride;
} DeviceCopy;

typedef enum { COMMAND_LAUNCH, COMMAND_UPLOAD, COMMAND_DOWNLOAD, COMMAND_COPY } DeviceCommandKind;

typedef struct {
  DeviceCommandKind kind;
  union {
    DeviceLaunch launch;
    DeviceCopy copy;  // From the host, to the host, or within the device.
  };
} DeviceCommand;

// What a launch did, summed over its warps. An access is one instruction of one warp.
typedef struct {
  int64_t nanoseconds;  // Only from a device with streams.
  int64_t instructions;
  int64_t shared_accesses, bank_conflicts;       // A conflict is a pass beyond the fewest that an access's width needs.
  int64_t global_accesses, global_transactions;  // A transaction is one 32-byte sector.
  int64_t loop_bank_conflicts;                   // Those of instructions that lie in a loop of the PTX.
  int64_t global_bytes;                          // That the threads asked for.
} DeviceCounters;

// Methods that fail leave nothing to free. Those that free accept NULL.
typedef struct {
  void (*close)(Device *device);

  // The text need not outlive the call. A kernel lives as long as its module, and may be launched with up to
  // `shared_bytes`.
  DeviceModule *(*load)(Device *device, const char *ptx, Failure *failure);
  void (*unload)(Device *device, DeviceModule *module);
  DeviceKernel *(*find)(Device *device, DeviceModule *module, const char *name, uint32_t shared_bytes,
                        Failure *failure);

  // At least 1 byte, unwritten, aligned to DEVICE_ALIGNMENT. `purpose` is for `failure_out_of_memory`.
  char *(*allocate)(Device *device, size_t bytes, const char *purpose, Failure *failure);
  void (*free)(Device *device, char *memory);

  // The command and its parameters need not outlive the call; host memory must last until the stream is synchronised.
  // A launch adds what the device counts to `counters`, unless that is NULL.
  bool (*submit)(Device *device, DeviceStream *stream, const DeviceCommand *command, DeviceCounters *counters,
                 Failure *failure);

  // The rest are NULL for a device that finishes each command within `submit`, whose stream is NULL.
  DeviceStream *(*stream_create)(Device *device, Failure *failure);
  void (*stream_destroy)(Device *device, DeviceStream *stream);
  bool (*synchronize)(Device *device, DeviceStream *stream, Failure *failure);

  // Host memory that the device reaches without the host's help.
  char *(*pin)(Device *device, size_t bytes, const char *purpose, Failure *failure);
  void (*unpin)(Device *device, char *memory);

  // Runs nothing. All host memory that the commands name is pinned.
  DeviceGraph *(*record)(Device *device, DeviceStream *stream, const DeviceCommand *commands, int count,
                         Failure *failure);
  bool (*replay)(Device *device, DeviceStream *stream, DeviceGraph *graph, Failure *failure);
  void (*graph_destroy)(Device *device, DeviceGraph *graph);

  // For memory that others own or use. Memory on another device is a failure.
  bool (*locate)(Device *device, const void *memory, bool *is_on_device, Failure *failure);
  bool (*synchronize_all)(Device *device, Failure *failure);
} DeviceMethods;

// The start of each implementation's own structure.
struct Device {
  const DeviceMethods *methods;
  DeviceLimits limits;
  bool has_counters;  // Beyond the time.
};

// The GPU with that number. NULL if there is no driver or no such device.
Device *driver_open(int ordinal, Failure *failure);
// A new device with memory of its own, and the limits of that architecture.
Device *emulator_open(int architecture, Failure *failure);

// In these a NULL device stands for the host. `bytes` may be 0.
char *device_allocate(Device *device, size_t bytes, const char *purpose, Failure *failure);
void device_free(Device *device, char *memory);
MUST_USE bool device_locate(Device *device, const void *memory, bool *is_on_device, Failure *failure);

// Waits for bytes from memory that was located on the device.
MUST_USE bool device_read(Device *device, void *target, const void *source, size_t bytes, Failure *failure);
