// Loops over a warp's lanes, written without branches so that the C compiler vectorises them.
#pragma once

#include <string.h>

#include "runtime/emulator/kernel.h"

// One build serves every x86 machine, so hot functions come in a version for each vector width. The choice among
// them is made while loading, before a sanitizer is ready.
#if defined(__x86_64__) && defined(__GLIBC__) && __GNUC__ >= 12 && !defined(__SANITIZE_ADDRESS__)
#define VECTORIZED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define VECTORIZED
#endif
#define ALWAYS_INLINE inline __attribute__((always_inline))

// No lane may depend on another.
#ifdef __clang__
#define FOR_ALL_LANES(lane) for (uint64_t lane = 0; lane < WARP_LANES; lane++)
#else
#define FOR_ALL_LANES(lane) _Pragma("GCC ivdep") for (uint64_t lane = 0; lane < WARP_LANES; lane++)
#endif

// Defines a LaneFunction by an expression in the sources `a`, `b`, `c` and `d`, the instruction `op`, and its first
// `type`.
#define LANEWISE(name, ...)                                                                                     \
  VECTORIZED static void name(const Instruction *instruction, const Row *rows, Row *results) {                  \
    const Instruction op = *instruction;                                                                        \
    const PtxType type __attribute__((unused)) = op.types[0];                                                   \
    const Row *first = &rows[op.sources[0]], *second = &rows[op.sources[1]];                                    \
    const Row *third = &rows[op.sources[2]], *fourth = &rows[op.sources[3]];                                    \
    FOR_ALL_LANES (lane) {                                                                                      \
      __attribute__((unused)) uint64_t a = first->lanes[lane], b = second->lanes[lane], c = third->lanes[lane], \
                                       d = fourth->lanes[lane];                                                 \
      results->lanes[lane] = (uint64_t)(__VA_ARGS__);                                                           \
    }                                                                                                           \
  }

// From 1 to 64 of them.
static ALWAYS_INLINE uint64_t low_bits(uint64_t count) { return UINT64_MAX >> (64 - count); }
static ALWAYS_INLINE uint64_t sign_bit(PtxType type) { return 1ULL << (type.bits - 1); }

// The first element of `bits`, extended to 64 bits as its type says.
static ALWAYS_INLINE uint64_t extended(PtxType type, uint64_t bits) {
  uint64_t sign = (uint64_t)(type.kind == PTX_SIGNED) << (type.bits - 1);
  return ((bits & low_bits(type.bits)) ^ sign) - sign;
}

// Orders integers of any type.
static ALWAYS_INLINE int64_t order_key(PtxType type, uint64_t bits) {
  return (int64_t)((bits << (64 - type.bits)) ^ (uint64_t)(type.kind != PTX_SIGNED) << 63);
}

// What `setp` makes of a comparison's outcome and its third source.
static ALWAYS_INLINE uint64_t joined(const Instruction *setp, uint64_t holds, uint64_t other) {
  static const uint8_t truth_tables[] = {[JOIN_NONE] = 0xA, [JOIN_AND] = 0x8, [JOIN_OR] = 0xE, [JOIN_XOR] = 0x6};
  other = (other ^ !!(setp->flags & FLAG_NEGATE_LAST)) & 1;
  return (uint64_t)truth_tables[setp->join] >> (other << 1 | holds) & 1;
}

static ALWAYS_INLINE LaneMask true_lanes(const Row *predicate) {
  uint64_t mask = 0;
  for (uint64_t lane = 0; lane < WARP_LANES; lane++) mask |= (predicate->lanes[lane] & 1) << lane;
  return (LaneMask)mask;
}

#define DEFINE_BIT_CASTS(name, Float, Bits)                  \
  static ALWAYS_INLINE Float name##_of_bits(uint64_t bits) { \
    Bits exact = (Bits)bits;                                 \
    Float value;                                             \
    memcpy(&value, &exact, sizeof(value));                   \
    return value;                                            \
  }                                                          \
  static ALWAYS_INLINE Bits bits_of_##name(Float value) {    \
    Bits bits;                                               \
    memcpy(&bits, &value, sizeof(bits));                     \
    return bits;                                             \
  }
DEFINE_BIT_CASTS(f32, float, uint32_t)
DEFINE_BIT_CASTS(f64, double, uint64_t)
