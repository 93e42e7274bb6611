// Code that moves a tile between layouts. A tile is one scalar for each register of its layout, all of one type and
// without lanes. What comes back reads registers of its own, so it keeps its value until its block ends. Every thread
// of the block takes part, and the layouts have as many lanes and warps as the block.
#pragma once

#include "layout/conversion.h"
#include "target/cuda/threads.h"

// The instructions that a plan may use for elements of `type`.
TransferOptions tile_transfer_options(ElementType type);

// Follows a plan of one round, for the part that the layout gives to one value of its input `block`. The tile's offset
// 0 is element `base` of `buffer`, on a boundary of 16 bytes. The barriers around it are the caller's.
Scalar **tile_load_block(Threads *threads, const SharedAccess *access, Value *buffer, Expr *base, int64_t block);

// Follows a plan that has not failed. If that is through shared memory it declares the buffer, and has all the barriers
// that it needs, within a loop too.
Scalar **tile_follow(Threads *threads, const Conversion *conversion, Scalar *const *values);
// The same tile in the `target` layout, by the cheapest means.
Scalar **tile_convert(Threads *threads, Layout source, Layout target, Scalar *const *values);

// One register that holds `count` values, at most 16 bytes of them: an operand of mma, or a vector to store.
Value *tile_pack(Threads *threads, Scalar *const *values, int count);
// Reads each element of a register into `values`.
void tile_unpack(Context *context, Value *packed, Scalar **values);
// LANE_VARIABLE over the elements of a register, and the read of them all.
Expr *tile_lane(Context *context, const Value *packed);
Scalar *tile_vector(Context *context, Value *packed);
