// PTX as the emulator runs it. Registers, literals and special registers are all numbered rows of 32 lanes, so an
// instruction is a function, some row numbers and its modifiers. Everything here follows NVIDIA's PTX ISA manual and
// nothing else: the emulator checks the compiler, so it shares no code with it.
#pragma once

#include <stdint.h>

#include "runtime/failure.h"
#include "support/list.h"

enum { WARP_LANES = 32, DEFAULT_SHARED_BYTES = 48 << 10 };

typedef uint32_t LaneMask;
#define ALL_LANES UINT32_MAX
#define FOR_EACH_LANE(lane, mask)                                                                     \
  for (LaneMask lane##_rest = (mask), lane; lane##_rest && (lane = __builtin_ctz(lane##_rest), true); \
       lane##_rest &= lane##_rest - 1)

// A value fills the low bits of its lane. The bits above it are arbitrary, so each instruction cuts its sources down.
typedef struct {
  _Alignas(64) uint64_t lanes[WARP_LANES];
} Row;

// ZERO_ROW stands for an absent source, and SINK_ROW for `_`.
enum { ZERO_ROW, SINK_ROW };

typedef enum { PTX_BITS, PTX_UNSIGNED, PTX_SIGNED, PTX_FLOAT, PTX_PREDICATE } PtxKind;

typedef struct {
  uint8_t kind;
  uint8_t bits, count;    // f16x2 is 2 elements of 16 bits.
  uint8_t exponent_bits;  // Of a float.
  uint8_t unused_bits;    // At the bottom of a tf32.
} PtxType;

static inline int ptx_type_bytes(PtxType type) { return type.bits * type.count / 8; }

typedef enum { SPACE_GENERIC, SPACE_SHARED, SPACE_LOCAL, SPACE_PARAM, SPACE_GLOBAL, SPACE_CONST } Space;

// A generic address is a window's number and an offset in it. The first windows are the spaces above, in that order,
// and each allocation has one above the host's addresses. Global and constant addresses are generic ones.
enum { WINDOW_SHIFT = 40, FIRST_ALLOCATION_WINDOW = 256 };

static inline uint64_t space_base(Space space) { return space < SPACE_GLOBAL ? (uint64_t)space << WINDOW_SHIFT : 0; }

typedef enum { TO_NEAREST_EVEN, TO_ZERO, TO_NEGATIVE, TO_POSITIVE, TO_NEAREST_AWAY } PtxRounding;

// A comparison is the set of outcomes for which it holds.
enum { WHEN_LESS = 1, WHEN_EQUAL = 2, WHEN_GREATER = 4, WHEN_UNORDERED = 8 };
// How `setp` joins its comparison to a predicate.
typedef enum { JOIN_NONE, JOIN_AND, JOIN_OR, JOIN_XOR } PredicateJoin;

enum {
  FLAG_FLUSH = 1 << 0,  // .ftz
  FLAG_SATURATE = 1 << 1,
  FLAG_FINITE = 1 << 2,  // .satfinite
  FLAG_RELU = 1 << 3,
  FLAG_NAN = 1 << 4,
  FLAG_INTEGRAL = 1 << 5,  // .rni and its like.
  FLAG_HIGH = 1 << 6,
  FLAG_RIGHT = 1 << 7,
  FLAG_CLAMP = 1 << 8,
  FLAG_SHIFT_AMOUNT = 1 << 9,
  FLAG_STRONG = 1 << 10,        // An access that may meet others like it without a barrier.
  FLAG_NON_COHERENT = 1 << 11,  // .nc
  FLAG_TRANSPOSE = 1 << 12,
  FLAG_NEGATE_LAST = 1 << 13,  // The last source is written `!p`.
};

// Which lanes of a computed result count as written, when not all of its sources do.
typedef enum {
  NEEDS_ALL,
  NEEDS_SELECTED,  // selp
  NEEDS_DECIDING,  // and, or: a source that equals `variant` settles the result.
  NEEDS_ANY,       // Packs all but the last `variant` sources, and later code may use just one of them.
} Needs;

typedef enum {
  FLOW_COMPUTE,  // Each lane's results are a function of its sources.
  FLOW_ACT,      // Touches memory.
  FLOW_GATHER,   // Acts once the lanes that its last source names have arrived.
  FLOW_ALIGNED,  // Acts once the whole warp has arrived.
  FLOW_BARRIER,
  FLOW_BRANCH,
  FLOW_EXIT,
} Flow;

typedef struct Instruction Instruction;
typedef struct Warp Warp;

// Fills all lanes of up to MAX_COMPUTED_RESULTS rows. A single result may be one of the sources.
typedef void LaneFunction(const Instruction *instruction, const Row *rows, Row *results);
typedef void WarpFunction(Warp *warp, const Instruction *instruction, LaneMask lanes);

enum { MAX_COMPUTED_RESULTS = 4, MIN_SOURCE_SLOTS = 4 };

struct Instruction {
  LaneFunction *compute;
  WarpFunction *act;
  const int *results, *sources;  // Rows. `sources` is padded with ZERO_ROW to MIN_SOURCE_SLOTS.
  uint8_t result_count, source_count;
  uint8_t flow, needs;
  uint8_t variant;  // Tells apart the opcodes that share a function.
  bool is_guard_negated, is_in_loop;
  int guard;  // ZERO_ROW if there is none.
  int line;
  int rank;  // Of diverged lanes, those at the lowest rank run first.

  uint8_t space, rounding, comparison, join;
  uint8_t vector;  // .v4 or .x4; else 1.
  uint8_t m, n, k;
  uint8_t layout_count, is_column_major[2];
  uint8_t type_count;
  PtxType types[4];
  uint16_t flags;

  int64_t offsets[2];  // Added to the addresses among the sources.
  int *targets;        // Of a branch: the numbers of instructions.
  int target_count;
};

typedef enum {
  ROW_REGISTER,
  ROW_LITERAL,
  ROW_THREAD,
  ROW_THREAD_COUNT,
  ROW_BLOCK,
  ROW_BLOCK_COUNT,
  ROW_LANE,
  ROW_WARP,
  ROW_LANE_MASK,  // The lanes for which the comparison `value` with this one holds.
  ROW_DYNAMIC_SHARED_START,
  ROW_DYNAMIC_SHARED_BYTES,
} RowKind;

typedef struct {
  RowKind kind;
  int bits;
  uint64_t value;
  const char *name;
} RowInfo;

typedef struct {
  int offset, bytes;
} KernelParameter;

typedef struct {
  const char *name;
  LIST(Instruction) instructions;  // The last is an exit.
  LIST(RowInfo) rows;
  LIST(KernelParameter) parameters;
  int parameter_bytes, local_bytes;
  int static_shared_bytes;                // Padded to where dynamic shared memory starts.
  int requested_shared_bytes;             // Static and dynamic.
  int64_t max_threads, required_threads;  // 0 if not declared.
  bool has_compare_and_swap;
} PtxKernel;

// Sets each instruction's `rank` and `is_in_loop`.
void ptx_order_instructions(Arena *scratch, PtxKernel *kernel);
