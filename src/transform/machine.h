// What the shared passes know of a target. It describes hardware only, never a thread count, so that results do not
// depend on how a model is run.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
  int vector_bytes;
  int vector_registers;
  int cores;
  int64_t l1_bytes, l2_bytes;  // Data caches, for each core.
  bool multiplies_bytes;       // SCALAR_FMA_QUADS is one instruction.
} Machine;
