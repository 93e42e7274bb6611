// In one shfl every lane sends one value and takes one. Lane l takes the element of its register 0 with some registers
// `kept(l)` flipped, from a lane `source(l)`, which must then send its register `sent(source(l))`. All three are
// linear, so they are settled one lane bit at a time, cheapest first; the only constraint is that a lane cannot send
// two values. When both layouts hold the same elements a choice always remains, by a count of dimensions. Other
// shuffles then differ from the first by constants, so there is one for each distinct register of the target, and no
// more.
#include "layout/shuffles.h"

#include <limits.h>

#include "layout/algebra.h"
#include "layout/arrange.h"
#include "support/integers.h"

typedef struct {
  const Layout *source, *target;
  int lane_bits;
  Span source_registers;
  uint64_t values[WORD_BITS];  // The elements that the bits of a value's index stand for.
  int value_bits;
  Span senders;  // Source lanes that are settled, tagged with the register that they send.
} Routing;

typedef struct {
  int bit, cost;
  uint64_t kept, source, sent;
} Route;

// The target's distinct registers, with up to `pack_bits` that need not change lanes first. Returns how many those are.
static int order_values(Routing *routing, int pack_bits) {
  Span taken = {0};
  int packed = 0;
  for (int is_packing = 1; is_packing >= 0; is_packing--)
    for (int bit = 0; bit < layout_input_bits(routing->target, LAYOUT_REGISTER); bit++) {
      uint64_t element = routing->target->bases[bit];
      if (is_packing && (packed == pack_bits || !span_holds(&routing->source_registers, element, NULL))) continue;
      if (!span_add(&taken, element, 0)) continue;
      routing->values[routing->value_bits++] = element;
      packed += is_packing;
    }
  return packed;
}

// Whether `lane` holds `element`, and in which register.
static bool lane_holds(const Routing *routing, uint64_t lane, uint64_t element, uint64_t *source_register) {
  uint64_t first = combine_vectors(layout_bases(routing->source, LAYOUT_LANE), lane);
  return span_holds(&routing->source_registers, element ^ first, source_register);
}

// Selects cost most. A lane that reads from itself may need no shfl for some values.
static void consider_routes(const Routing *routing, int bit, uint64_t kept, Route *best) {
  uint64_t element = layout_bases(routing->target, LAYOUT_LANE)[bit] ^ combine_vectors(routing->values, kept);
  for (uint64_t lane = 0; lane < bit_at(routing->lane_bits); lane++) {
    uint64_t sent, settled;
    if (!lane_holds(routing, lane, element, &sent)) continue;
    if (span_holds(&routing->senders, lane, &settled) && settled != sent) continue;
    int cost = 2 * (kept != 0) + 2 * (sent != 0) + (lane != bit_at(bit));
    if (cost < best->cost) *best = (Route){bit, cost, kept, lane, sent};
  }
}

static bool route_lanes(Routing *routing, uint64_t *kept, uint64_t *sources) {
  for (uint64_t open = low_bits(routing->lane_bits); open;) {
    Route best = {.cost = INT_MAX};
    for (uint64_t rest = open; rest; rest &= rest - 1)
      for (int i = -1; i < routing->value_bits; i++)
        consider_routes(routing, lowest_bit(rest), i < 0 ? 0 : bit_at(i), &best);
    if (best.cost == INT_MAX) return false;
    kept[best.bit] = best.kept;
    sources[best.bit] = best.source;
    span_add(&routing->senders, best.source, best.sent);
    open &= ~bit_at(best.bit);
  }
  return true;
}

// Factors the map from lane bits to flips into as few swaps as its rank.
static void factor_swaps(const uint64_t *flips, int lane_bits, RegisterMove *move) {
  Span seen = {0};
  for (int bit = 0; bit < lane_bits; bit++) {
    if (span_add(&seen, flips[bit], bit_at(move->swap_count))) move->swaps[move->swap_count++].flip = flips[bit];
    uint64_t swaps;
    span_holds(&seen, flips[bit], &swaps);
    for (; swaps; swaps &= swaps - 1) move->swaps[lowest_bit(swaps)].lane_mask |= 1 << bit;
  }
}

// Only the values that something later reads.
static int64_t count_selects(const RegisterMove *move) {
  Span live = span_of(move->rename.bases, dims_bits(&move->rename.inputs));
  int64_t count = 0;
  for (int i = move->swap_count - 1; i >= 0; i--) {
    count += bit_at(span_rank(&live));
    span_add(&live, move->swaps[i].flip, 0);
  }
  return count;
}

static bool lanes_read_themselves(const Shuffles *shuffles) {
  for (int bit = 0; bit < layout_input_bits(&shuffles->source_lane, LAYOUT_LANE); bit++)
    if (layout_bases(&shuffles->source_lane, LAYOUT_LANE)[bit] != bit_at(bit)) return false;
  return true;
}

bool shuffles_value_stays(const Shuffles *shuffles, int64_t value) {
  return lanes_read_themselves(shuffles) &&
         !layout_apply_one(&shuffles->source_lane, LAYOUT_REGISTER, value, LAYOUT_LANE);
}

static void count_instructions(Shuffles *shuffles, int element_bits) {
  const RegisterMove *send = &shuffles->send, *receive = &shuffles->receive;
  Span moving = distributed_span(&shuffles->source_lane, LAYOUT_REGISTER);
  int64_t values = layout_input_size(&shuffles->source_lane, LAYOUT_REGISTER), words = ceil_divide(element_bits, 32);
  int64_t staying = lanes_read_themselves(shuffles) ? values >> span_rank(&moving) : 0;
  shuffles->shuffle_count = (values - staying) / shuffles->pack * words;
  // A value that stays passes through two selects on one condition, and those fold into one.
  bool do_fold =
      send->swap_count == 1 && receive->swap_count == 1 && send->swaps[0].lane_mask == receive->swaps[0].lane_mask;
  shuffles->select_count = (count_selects(send) + count_selects(receive) - (do_fold ? staying : 0)) * words;
}

bool shuffles_plan(const Layout *source, const Layout *target, int element_bits, Shuffles *shuffles) {
  Routing routing = {.source = source,
                     .target = target,
                     .lane_bits = layout_input_bits(source, LAYOUT_LANE),
                     .source_registers = distributed_span(source, LAYOUT_REGISTER)};
  *shuffles = (Shuffles){.pack = 1 << order_values(&routing, lowest_bit(max_of(32 / element_bits, 1)))};
  LayoutDim lanes = {LAYOUT_LANE, bit_at(routing.lane_bits)}, values = {LAYOUT_REGISTER, bit_at(routing.value_bits)};
  shuffles->source_lane = layout_new(&LAYOUT_DIMS(values, lanes), &LAYOUT_DIMS(lanes));
  uint64_t kept[WARP_LANE_BITS] = {0}, sent[WARP_LANE_BITS] = {0}, *sources = shuffles->source_lane.bases;
  if (!route_lanes(&routing, kept, sources + routing.value_bits)) return false;
  for (int bit = 0; bit < routing.lane_bits; bit++) {
    span_add(&routing.senders, bit_at(bit), 0);
    span_holds(&routing.senders, bit_at(bit), &sent[bit]);
  }

  Layout *send = &shuffles->send.rename, *receive = &shuffles->receive.rename;
  *send = layout_new(&LAYOUT_DIMS(values), &LAYOUT_DIMS(source->inputs.items[0]));
  for (int bit = 0; bit < routing.value_bits; bit++) {
    while (!lane_holds(&routing, sources[bit], routing.values[bit], &send->bases[bit])) sources[bit]++;
    send->bases[bit] ^= combine_vectors(sent, sources[bit]);
  }
  *receive = layout_new(&LAYOUT_DIMS(target->inputs.items[0]), &LAYOUT_DIMS(values));
  Span value_span = span_of(routing.values, routing.value_bits);
  for (int bit = 0; bit < dims_bits(&receive->inputs); bit++)
    span_holds(&value_span, target->bases[bit], &receive->bases[bit]);
  factor_swaps(sent, routing.lane_bits, &shuffles->send);
  factor_swaps(kept, routing.lane_bits, &shuffles->receive);
  count_instructions(shuffles, element_bits);
  return true;
}
