// Seeded random layout conversions, as PTX that runs under the emulator.
#pragma once

#include "ir_fixture.h"
#include "layout/conversion.h"
#include "runtime/device.h"

enum { TRIAL_ARCHITECTURE = 80 };

typedef struct {
  Layout source, target;  // register, lane, warp -> the axes of one tensor.
  ElementType type;
  int64_t buffer_bytes;
} Trial;

// Blocked, sliced, accumulator and operand layouts, and permutations of bits, with copies; 8 to 64 bits; 1 to 8 warps.
Trial trial_random(uint64_t seed);
Conversion trial_plan(const Trial *trial);

// A kernel whose first parameter is its input and whose second is its output. Further parameters are given as 0.
typedef struct {
  const char *ptx, *name;
  uint32_t threads, shared_bytes;
  int parameter_count;
  // From a place in the input, and in the output, to the element there. Block b has the bth run of such places.
  Layout input, output;
} TrialKernel;

// Each thread reads its registers in order, converts them, and writes all of them in order, copies too.
TrialKernel trial_compile(Context *context, const Trial *trial);
// Fails on a fault, or if an element is not where it belongs. `counters` are those of one block.
MUST_USE bool trial_run(Context *context, const TrialKernel *kernel, ElementType type, DeviceCounters *counters,
                        Failure *failure);
