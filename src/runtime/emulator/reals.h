// Floats of every format as doubles, which hold them all exactly, and the way back with one rounding.
#pragma once

#include <math.h>

#include "runtime/emulator/lanes.h"

typedef struct {
  _Alignas(64) double lanes[WARP_LANES];
} Reals;

// PTX's arithmetic gives one NaN, which has every bit but the sign.
static ALWAYS_INLINE uint32_t canonical(float value) { return isnan(value) ? INT32_MAX : bits_of_f32(value); }

// Element `part` of each lane. FLAG_FLUSH turns subnormals to zero.
void reals_unpack(const Row *row, PtxType type, int part, int flags, Reals *reals);
// Rounds into element `part` of each lane, under FLAG_FLUSH, FLAG_SATURATE, FLAG_RELU and FLAG_FINITE. Part 0 comes
// first. A NaN becomes the canonical one.
void reals_pack(const Reals *reals, PtxType type, int part, PtxRounding rounding, int flags, Row *row);

// Makes the host's arithmetic round that way, until it is called again with TO_NEAREST_EVEN.
void reals_set_host_rounding(PtxRounding rounding);

// Rounding to odd, after which rounding to a narrower format is as good as rounding once: the double on either side of
// `rounded + error` whose last bit is set, unless there is no error.
static ALWAYS_INLINE double rounded_to_odd(double rounded, double error) {
  uint64_t bits = bits_of_f64(rounded), is_inexact = (error < 0) | (error > 0);
  uint64_t went_outward = (bits ^ bits_of_f64(error)) >> 63 & is_inexact;
  return f64_of_bits((bits - went_outward) | is_inexact);
}
