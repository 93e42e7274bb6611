// The search for a layout of shared memory that one distributed layout writes and another reads. The result has no bank
// conflicts on either side, and among such layouts takes few passes and few instructions.
#pragma once

#include "layout/access.h"

// For each round: store, barrier, load, and another barrier before the buffer is written again.
typedef struct {
  // offset, block -> the tensor. From its low bits, an offset is a place in a vector, a bank, a segment (a row of 128
  // bytes) and a round. Fails if the layouts do not go together, saying why.
  Layout shared;
  int vector_bits, bank_bits, segment_bits;
  int64_t round_count;
  int64_t buffer_bytes;  // Aligned to 128 bytes, or to its size if that is less.
  bool crosses_blocks;   // If so there is one buffer, which every block must reach. Otherwise each has its own.
  SharedAccess store, load;
} Swizzle;

// For a tile that stays whole in shared memory, set the options' `buffer_bytes` to INT64_MAX, which rules out rounds.
// If it is copied there from global memory, set `keeps_writer_vector`; only then may conflicts remain.
Swizzle swizzle_search(Layout writer, Layout reader, const TransferOptions *options);
