// What the shared passes know of a target. It describes hardware only, never a thread count, so that results do not
// depend on how a model is run.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// What a product of f32 tensors may round its factors to.
typedef enum { PRECISION_DECLARED, PRECISION_TF32, PRECISION_BF16 } Precision;

typedef struct {
  int vector_bytes;
  int vector_registers;
  int cores;
  Precision precision;         // The one thing that the user chooses.
  int64_t l1_bytes, l2_bytes;  // Data caches, for each core.
  int64_t block_bytes;         // The shared memory that one block of a GPU may have.
  bool multiplies_bytes;       // SCALAR_FMA_QUADS is one instruction.
  bool needs_signed_bytes;     // Then it is SCALAR_FMA_SIGNED instead.
  bool packs_bytes;            // Vectors of floats are rounded and saturated to bytes in a few instructions.
  bool multiplies_bf16;        // SCALAR_FMA_BF16 is one instruction, and faster than two multiply-adds.
  bool emulates_bf16;          // It only pretends so, and that op is expanded.
  bool converts_bf16;          // Rounding an f32 to bf16 is one instruction.
  bool computes_halves;        // Sums and products of 16-bit floats are instructions.
  bool overlaps_kernels;       // A kernel may start before the last one has ended.
} Machine;
