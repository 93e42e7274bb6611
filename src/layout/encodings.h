// The standard layouts of NVIDIA's GPUs, for a tensor of `shape`, with outputs dim0, dim1, ... Distributed ones have
// the inputs register, lane and warp; shared ones have offset, in elements. An `order` lists the axes, fastest first.
#pragma once

#include "layout/shapes.h"

// Each thread holds `per_thread` neighbours, and `threads` in a warp and then `warps` sit side by side.
Layout layout_blocked(int rank, const int64_t *shape, const int64_t *per_thread, const int64_t *threads,
                      const int64_t *warps, const int *order);
// What is left of `parent` when `axis` is reduced away: later axes move down, and registers that would hold copies go.
Layout layout_slice(Layout parent, int axis);

// How warps share a matrix product. The last two axes are M and N; any before them are batches.
typedef struct {
  int version;  // 2 for mma.sync, 3 for wgmma.
  int rank;
  int64_t warps[LAYOUT_MAX_DIMS];
  int64_t instruction_columns;  // The N of a wgmma. Version 2 always has 8.
} MmaGrid;

typedef enum { MMA_A, MMA_B } MmaOperand;

// The low register bits are those of one instruction, in the order of its operands. Higher ones repeat it along N, then
// along M.
Layout layout_mma_accumulator(const MmaGrid *grid, const int64_t *shape);
// A is M x K and B is K x N. Each thread holds `k_width` consecutive elements along K: 32 bits of them for the plain
// fragments of an instruction. Repeats go along K first. Version 3 has no B in registers.
Layout layout_mma_operand(const MmaGrid *grid, MmaOperand operand, int64_t k_width, const int64_t *shape);

// Row r has its groups of `vector` elements permuted by an exclusive or with (r / per_phase) mod max_phase.
Layout layout_swizzled_shared(int rank, const int64_t *shape, int64_t vector, int64_t per_phase, int64_t max_phase,
                              const int *order);
// The layout of wgmma and TMA for a matrix: panels of rows of `swizzle_bytes` (32, 64 or 128), along dim1, or along
// dim0 if `is_transposed`. It must start on a multiple of 8 * swizzle_bytes.
Layout layout_mma_shared(const int64_t shape[2], int swizzle_bytes, int element_bits, bool is_transposed);

// Spreads a tensor over several blocks, of which `share` lays out the part of one. Along each axis the tensor is cut in
// `splits`, and the further `blocks` hold copies.
Layout layout_over_blocks(Layout share, int rank, const int64_t *blocks, const int64_t *splits, const int *order);
