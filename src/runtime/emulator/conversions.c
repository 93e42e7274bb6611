// `cvt`. An integer result is extended to the whole lane, since its register may be wider than its type.
#include <math.h>

#include "runtime/emulator/opcodes.h"
#include "runtime/emulator/reals.h"

static uint64_t least_of(PtxType type) { return type.kind == PTX_SIGNED ? -sign_bit(type) : 0; }
static uint64_t greatest_of(PtxType type) { return low_bits(type.bits - (type.kind == PTX_SIGNED)); }

static uint64_t saturated(PtxType to, PtxType from, uint64_t value) {
  if (from.kind == PTX_SIGNED && (int64_t)value < 0)
    return (int64_t)value < (int64_t)least_of(to) ? least_of(to) : value;
  return value > greatest_of(to) ? greatest_of(to) : value;
}

LANEWISE(resize, extended(type, extended(op.types[1], a)))
LANEWISE(resize_saturating, saturated(type, op.types[1], extended(op.types[1], a)))

// `.ftz` concerns only the f32 side.
static int flags_for(const Instruction *op, PtxType type) {
  return type.bits == 32 ? op->flags : op->flags & ~FLAG_FLUSH;
}

VECTORIZED static void round_to_integers(Reals *reals, PtxRounding rounding) {
  double *values = reals->lanes;
  switch (rounding) {
    case TO_ZERO:
      FOR_ALL_LANES (lane) values[lane] = trunc(values[lane]);
      break;
    case TO_NEGATIVE:
      FOR_ALL_LANES (lane) values[lane] = floor(values[lane]);
      break;
    case TO_POSITIVE:
      FOR_ALL_LANES (lane) values[lane] = ceil(values[lane]);
      break;
    default: FOR_ALL_LANES (lane) values[lane] = nearbyint(values[lane]);
  }
}

static void unpack_source(const Instruction *op, const Row *rows, int source, Reals *reals) {
  reals_unpack(&rows[op->sources[source]], op->types[1], 0, flags_for(op, op->types[1]), reals);
  if (op->flags & FLAG_INTEGRAL) round_to_integers(reals, op->rounding);
}

// Of two sources, the first becomes the upper half.
static void float_to_float(const Instruction *op, const Row *rows, Row *results) {
  Reals reals[2];
  PtxType type = op->types[0];
  for (int part = 0; part < type.count; part++) unpack_source(op, rows, type.count - 1 - part, &reals[part]);
  for (int part = 0; part < type.count; part++)
    reals_pack(&reals[part], type, part, op->rounding, flags_for(op, type), results);
}

static void float_to_integer(const Instruction *op, const Row *rows, Row *results) {
  PtxType type = op->types[0];
  uint64_t least = least_of(type), greatest = greatest_of(type);
  uint64_t for_nan = type.bits == 64 || op->types[1].bits == 64 ? extended(type, sign_bit(type)) : 0;
  Reals reals;
  unpack_source(op, rows, 0, &reals);
  FOR_ALL_LANES (lane) {
    double value = reals.lanes[lane];
    results->lanes[lane] = isnan(value)                      ? for_nan
                           : value <= (double)(int64_t)least ? least
                           : value >= (double)greatest       ? greatest
                           : value < 0                       ? (uint64_t)(int64_t)value
                                                             : (uint64_t)value;
  }
}

// Both halves of an integer are exact as doubles, so adding them is the only rounding, and its error is known.
VECTORIZED static void integers_as_reals(const Row *row, PtxType type, bool rounds_to_odd, Reals *reals) {
  FOR_ALL_LANES (lane) {
    uint64_t value = extended(type, row->lanes[lane]);
    double high = (type.kind == PTX_SIGNED ? (double)(int32_t)(value >> 32) : (double)(uint32_t)(value >> 32)) * 0x1p32;
    double low = (uint32_t)value, sum = high + low;
    reals->lanes[lane] = rounded_to_odd(sum, rounds_to_odd ? low - (sum - high) : 0);
  }
}

static void integer_to_float(const Instruction *op, const Row *rows, Row *results) {
  bool is_narrow = op->types[0].bits < 64, host_rounds = !is_narrow && op->rounding;
  Reals reals;
  if (host_rounds) reals_set_host_rounding(op->rounding);
  integers_as_reals(&rows[op->sources[0]], op->types[1], is_narrow, &reals);
  if (host_rounds) reals_set_host_rounding(TO_NEAREST_EVEN);
  reals_pack(&reals, op->types[0], 0, op->rounding, op->flags & ~FLAG_FLUSH, results);
}

static const char *prepare_conversion(Instruction *op, const PtxKernel *kernel) {
  (void)kernel;
  bool to_float = op->types[0].kind == PTX_FLOAT, from_float = op->types[1].kind == PTX_FLOAT;
  if (op->source_count != op->types[0].count || op->types[1].count != 1) return "expected a source for each element";
  if (from_float && !to_float && !(op->flags & FLAG_INTEGRAL)) return "expected .rni, .rzi, .rmi or .rpi";
  if (from_float) {
    op->compute = to_float ? float_to_float : float_to_integer;
  } else {
    op->compute = to_float ? integer_to_float : op->flags & FLAG_SATURATE ? resize_saturating : resize;
  }
  return NULL;
}

const PtxOpcode conversion_opcodes[] = {
    {"cvt", INTEGER_TYPES FLOAT_TYPES ROUNDINGS "u8 s8 tf32 rna rni rzi rmi rpi ftz sat relu satfinite", 2, "ds?s",
     .prepare = prepare_conversion},
    {0},
};
