#include "runtime/emulator/reals.h"

#include <fenv.h>

enum { DOUBLE_FRACTION_BITS = 52, DOUBLE_BIAS = 1023 };
#define DOUBLE_SIGN (1ULL << 63)
#define DOUBLE_INFINITY (0x7FFULL << DOUBLE_FRACTION_BITS)

// Of a format without its unused bits.
typedef struct {
  uint64_t fraction_bits, sign_position, bias, infinity, smallest_normal;
} Format;

static ALWAYS_INLINE Format format_of(PtxType type) {
  uint64_t sign_position = type.bits - type.unused_bits - 1, fraction_bits = sign_position - type.exponent_bits;
  return (Format){fraction_bits, sign_position, low_bits(type.exponent_bits - 1),
                  low_bits(type.exponent_bits) << fraction_bits, 1ULL << fraction_bits};
}

VECTORIZED void reals_unpack(const Row *row, PtxType type, int part, int flags, Reals *reals) {
  Format format = format_of(type);
  uint64_t start = part * type.bits + type.unused_bits, smallest = flags & FLAG_FLUSH ? format.smallest_normal : 0;
  double rebias = f64_of_bits((2 * DOUBLE_BIAS - format.bias) << DOUBLE_FRACTION_BITS);
  FOR_ALL_LANES (lane) {
    uint64_t bits = row->lanes[lane] >> start, magnitude = bits & low_bits(format.sign_position);
    uint64_t aligned = (magnitude < smallest ? 0 : magnitude) << (DOUBLE_FRACTION_BITS - format.fraction_bits);
    uint64_t wide = bits_of_f64(f64_of_bits(aligned) * rebias) | (magnitude >= format.infinity ? DOUBLE_INFINITY : 0);
    reals->lanes[lane] = f64_of_bits(wide | bits >> format.sign_position << 63);
  }
}

// What a rounding mode adds before the extra bits are dropped. Each is 0 or all ones.
typedef struct {
  uint64_t is_nearest, is_even, up_if_positive, up_if_negative;
} Increments;

static ALWAYS_INLINE uint64_t round_magnitude(uint64_t wide, Format format, Increments mode, uint64_t largest) {
  uint64_t magnitude = wide & ~DOUBLE_SIGN, exponent = magnitude >> DOUBLE_FRACTION_BITS;
  uint64_t lowest = DOUBLE_BIAS + 1 - format.bias, kept = exponent < lowest ? exponent : lowest;
  uint64_t significand = magnitude - ((kept ? kept - 1 : 0) << DOUBLE_FRACTION_BITS);
  uint64_t dropped = DOUBLE_FRACTION_BITS - format.fraction_bits + lowest - kept;
  dropped = dropped > 62 ? 62 : dropped;
  uint64_t below_one = ~(UINT64_MAX << dropped), is_up = (int64_t)wide < 0 ? mode.up_if_negative : mode.up_if_positive;
  uint64_t below_half = (below_one >> 1) + ((significand >> dropped | ~mode.is_even) & 1);
  uint64_t rounded = (significand + ((below_half & mode.is_nearest) | (below_one & is_up))) >> dropped;
  uint64_t limit = (mode.is_nearest | is_up) || magnitude == DOUBLE_INFINITY ? largest : format.infinity - 1;
  return rounded < limit ? rounded : limit;
}

static void clamp(Reals *reals, int flags) {
  FOR_ALL_LANES (lane) {
    double value = reals->lanes[lane];
    if (flags & FLAG_SATURATE) value = value > 1 ? 1 : value > 0 ? value : 0;
    reals->lanes[lane] = value <= 0 ? 0 : value;
  }
}

VECTORIZED void reals_pack(const Reals *reals, PtxType type, int part, PtxRounding rounding, int flags, Row *row) {
  Reals clamped;
  if (flags & (FLAG_SATURATE | FLAG_RELU)) {
    clamped = *reals;
    clamp(&clamped, flags);
    reals = &clamped;
  }
  if (type.bits == 64) {
    memcpy(row, reals, sizeof(Row));
    return;
  }
  if (type.bits == 32 && !type.unused_bits && rounding == TO_NEAREST_EVEN && !(flags & (FLAG_FLUSH | FLAG_FINITE))) {
    FOR_ALL_LANES (lane) row->lanes[lane] = canonical((float)reals->lanes[lane]);
    return;
  }
  Format format = format_of(type);
  Increments mode = {-(uint64_t)(rounding == TO_NEAREST_EVEN || rounding == TO_NEAREST_AWAY),
                     -(uint64_t)(rounding == TO_NEAREST_EVEN), -(uint64_t)(rounding == TO_POSITIVE),
                     -(uint64_t)(rounding == TO_NEGATIVE)};
  uint64_t largest = format.infinity - !!(flags & FLAG_FINITE),
           smallest = flags & FLAG_FLUSH ? format.smallest_normal : 0;
  uint64_t start = part * type.bits + type.unused_bits, earlier_parts = part ? UINT64_MAX : 0;
  FOR_ALL_LANES (lane) {
    uint64_t wide = bits_of_f64(reals->lanes[lane]), magnitude = round_magnitude(wide, format, mode, largest);
    uint64_t bits = (magnitude < smallest ? 0 : magnitude) | wide >> 63 << format.sign_position;
    bits = (wide & ~DOUBLE_SIGN) > DOUBLE_INFINITY ? low_bits(format.sign_position) : bits;
    row->lanes[lane] = (row->lanes[lane] & earlier_parts) | bits << start;
  }
}

void reals_set_host_rounding(PtxRounding rounding) {
  static const int modes[] = {[TO_NEAREST_EVEN] = FE_TONEAREST,
                              [TO_ZERO] = FE_TOWARDZERO,
                              [TO_NEGATIVE] = FE_DOWNWARD,
                              [TO_POSITIVE] = FE_UPWARD,
                              [TO_NEAREST_AWAY] = FE_TONEAREST};
  fesetround(modes[rounding]);
}
