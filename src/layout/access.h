// How threads move their registers to or from shared memory: the best instruction for two given layouts, and the
// registers and address of each use of it. A thread does this, where slot = element + width * (instruction + count *
// round):
//
//   for each instruction below `count`:
//     move `width` elements, those of the slots, at offset address(instruction, lane, warp, block)
//
// A store takes slot s from register registers(s). After all loads, register r gets slot slots(r).
#pragma once

#include "layout/distributed.h"

#define LAYOUT_SLOT "slot"
#define LAYOUT_INSTRUCTION "instruction"

typedef enum {
  ACCESS_VECTOR,  // ld.shared or st.shared of `width` consecutive elements.
  // ldmatrix or stmatrix, of width * element_bits / 32 matrices. Each fills one word of consecutive slots, and the
  // address is that of the row that the lane names.
  ACCESS_MATRIX,
  ACCESS_MATRIX_TRANSPOSED,  // The same with .trans.
} AccessKind;

typedef struct {
  AccessKind kind;
  int width;
  int64_t count;     // Instructions in a round.
  Layout address;    // instruction, lane, warp, block -> offset, in elements. Fails if there is no plan, saying why.
  Layout registers;  // slot -> register. Registers that hold copies have no slot of their own.
  Layout slots;      // register -> slot.
  // A thread with any of these bits set holds only copies, and must skip its stores. Zero for loads.
  int64_t idle_lanes, idle_warps, idle_blocks;
  int conflicts;   // The extra passes of each group of lanes.
  int64_t passes;  // All that one warp takes in a round.
} SharedAccess;

// `shared` has the input offset. With block too, each block has the part that it needs; without, all reach one memory.
// The tensor passes through in `round_count` rounds, usually 1, which are the top bits of the offset and must be
// selected by registers alone.
SharedAccess access_plan(Layout distributed, Layout shared, bool is_store, int64_t round_count,
                         const TransferOptions *options);

// Fewer conflicts are best, then fewer passes, then fewer instructions.
typedef struct {
  int64_t conflicts, passes, instructions;
} AccessCost;

AccessCost access_cost(const SharedAccess *access);
bool access_cost_is_less(AccessCost a, AccessCost b);

// The lane bits that run along a row of a matrix, after the elements of one word unless it is transposed.
static inline uint64_t access_row_lanes(AccessKind kind) { return kind == ACCESS_MATRIX ? 0x03 : 0x1c; }
// Whether the options and the number of lanes allow that kind of instruction.
bool access_is_allowed(AccessKind kind, const Layout *distributed, bool is_store, const TransferOptions *options);
