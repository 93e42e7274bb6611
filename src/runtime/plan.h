// A compiled model as plain, read-only data: a signature, and a list of steps over numbered kernels and memory regions.
#pragma once

#include "runtime/device.h"
#include "runtime/signature.h"

// Runs one task. `scratch` belongs to the calling thread, and `upcoming` is where that thread's next task will
// probably start to read weights. It is only ever prefetched. The task may end early once `*cancel` is set.
typedef void KernelFunction(char *const *arguments, const int64_t *symbols, char *scratch, int64_t task,
                            const char *upcoming, const bool *cancel);

// Each input and then each output is a region of its own, counting from REGION_PORTS. The growing regions follow:
// they hold the buffers whose sizes are only known as the plan runs.
enum { REGION_WEIGHTS, REGION_WORKSPACE, REGION_PORTS };

typedef struct {
  int region;
  Slot offset_bytes;
} Address;

// Task t moves by t / `repeats` % `period` * `stride_bytes`.
typedef struct {
  Slot repeats, period;
  int64_t stride_bytes;
} StreamMove;

// Where in the weights the tasks of a launch start to read. It is a hint, whose slots may not have their values yet.
typedef struct {
  bool exists;
  Slot task_count;
  int64_t offset_bytes;
  StreamMove moves[3];  // Unused ones have no stride.
} Stream;

typedef enum {
  STEP_LAUNCH,   // Runs `count` tasks of `kernel` on `arguments` and the values of `symbols`.
  STEP_LOOP,     // Runs the next `body_length` steps `count` times, with `symbol` counting; but only while the byte at
                 // its argument, if it has one, is not zero.
  STEP_CHECK,    // Fails with `message` if the byte at its one argument is zero.
  STEP_REQUIRE,  // Fails with `message`, and the values of `symbols`, if `count` is negative.
  STEP_BIND,     // Sets `symbol` to the i64 at its one argument. Fails with `message` unless least <= it <= greatest.
  STEP_SIZES,    // Runs `instructions`. Fails with `message` if one overflows.
  STEP_GROW,     // Has `region` hold `count` bytes. `message` says what for.
  STEP_SCRATCH,  // Likewise for the scratch area of each thread.
} StepKind;

typedef struct {
  StepKind kind;
  Slot count, symbol, flops;
  int kernel, body_length, argument_count, region, instruction_count, symbol_count;
  const Address *arguments;
  const SizeInstruction *instructions;
  const Slot *symbols;
  Stream stream, next_stream;  // The second is that of the next launch that has one.
  int64_t least, greatest;
  bool flag_lasts;  // Of a check: nothing writes its byte again, and it lies with the others of which that is so.
  const char *message;
  // For profiles: the name of the kernel, and the nodes of the model that it computes.
  const char *name, *const *nodes;
  int node_count;
} Step;

typedef struct {
  Signature signature;
  int step_count, max_argument_count, growing_region_count;
  const Step *steps;
  Slot workspace_bytes;
  Slot scratch_bytes;  // For each thread.
  KernelFunction *const *kernels;
  // Instead of those: the device that holds all of the plan's memory, and a launch for each kernel, less its blocks and
  // its parameters.
  Device *device;
  const DeviceLaunch *launches;
  const char *weights;
} Plan;
