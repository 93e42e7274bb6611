// Everything here is in terms of `offsets`, the map from a thread's register to its place in shared memory. An
// instruction fits if its tile divides that map on the left, once the registers are put in a suitable order. That
// order is free, since it is only a choice of names, so the test is on the span of the registers' offsets.
#include "layout/access.h"

#include "layout/algebra.h"
#include "layout/arrange.h"
#include "support/integers.h"

typedef struct {
  Layout offsets;  // register, lane, warp, block -> offset.
  Span registers;  // Of their offsets, tagged with the register.
  int buffer_bits, element_bytes;
  bool is_store;
} Transfer;

// A list of independent offsets, each reached by some register.
typedef struct {
  uint64_t offsets[WORD_BITS];
  int count;
  Span span;
} Slots;

static void add_slot(Slots *slots, uint64_t offset) {
  if (span_add(&slots->span, offset, bit_at(slots->count))) slots->offsets[slots->count++] = offset;
}

// The offset bits that any thread bit changes, leaving out some of the lanes.
static uint64_t thread_offset_bits(const Layout *offsets, uint64_t ignored_lanes) {
  uint64_t touched = 0;
  for (int first = layout_input_bits(offsets, LAYOUT_REGISTER), i = first; i < dims_bits(&offsets->inputs); i++)
    if (!(ignored_lanes >> (i - first) & 1)) touched |= offsets->bases[i];
  return touched;
}

// How many of the lowest offset bits, up to `limit`, are selected by registers alone.
static int contiguous_bits(const Transfer *transfer, int limit) {
  uint64_t touched = thread_offset_bits(&transfer->offsets, 0);
  int bits = 0;
  while (bits < min_of(limit, transfer->buffer_bits) && !(touched >> bits & 1) &&
         span_holds(&transfer->registers, bit_at(bits), NULL))
    bits++;
  return bits;
}

// The slots of one round: the lowest offset bits first, and then the other registers in their own order.
static Slots order_slots(const Transfer *transfer, int contiguous) {
  Slots slots = {0};
  for (int bit = 0; bit < contiguous; bit++) add_slot(&slots, bit_at(bit));
  for (int bit = 0; bit < layout_input_bits(&transfer->offsets, LAYOUT_REGISTER); bit++)
    add_slot(&slots, transfer->offsets.bases[bit] & low_bits(transfer->buffer_bits) & ~low_bits(contiguous));
  return slots;
}

// Fills in the maps of an access whose first `width_bits` slot bits are within one instruction.
static SharedAccess assemble(const Transfer *transfer, AccessKind kind, Slots *slots, int width_bits,
                             const uint64_t *lane_offsets) {
  const Layout *offsets = &transfer->offsets;
  SharedAccess access = {.kind = kind, .width = 1 << width_bits, .count = bit_at(slots->count - width_bits)};
  LayoutDims inputs = offsets->inputs;
  inputs.items[0] = (LayoutDim){LAYOUT_INSTRUCTION, access.count};
  access.address = layout_project(offsets, inputs, LAYOUT_DIMS({LAYOUT_OFFSET, bit_at(transfer->buffer_bits)}));
  uint64_t *next = access.address.bases;
  for (int bit = width_bits; bit < slots->count; bit++) *next++ = slots->offsets[bit];
  for (int bit = 0; bit < layout_input_bits(offsets, LAYOUT_LANE); bit++) *next++ = lane_offsets[bit];

  for (int bit = transfer->buffer_bits; bit < dims_bits(&offsets->outputs); bit++) add_slot(slots, bit_at(bit));
  LayoutDim registers = offsets->inputs.items[0];
  access.registers = layout_zeros(bit_at(slots->count), LAYOUT_SLOT, LAYOUT_REGISTER, registers.size);
  access.slots = layout_zeros(registers.size, LAYOUT_REGISTER, LAYOUT_SLOT, bit_at(slots->count));
  for (int bit = 0; bit < slots->count; bit++)
    span_holds(&transfer->registers, slots->offsets[bit], &access.registers.bases[bit]);
  for (int bit = 0; bit < dim_bits(registers); bit++)
    span_holds(&slots->span, offsets->bases[bit], &access.slots.bases[bit]);
  if (transfer->is_store) {
    access.idle_lanes = layout_free_mask(offsets, LAYOUT_LANE);
    access.idle_warps = layout_free_mask(offsets, LAYOUT_WARP);
    access.idle_blocks = layout_free_mask(offsets, LAYOUT_BLOCK);
  }
  return access;
}

// `lane_bits` is for the lanes that give an address.
static void count_passes(SharedAccess *access, int lane_bits, int element_bytes, int access_bytes) {
  uint64_t active[WARP_LANE_BITS] = {0};
  for (int bit = 0; bit < lane_bits; bit++)
    active[bit] = access->idle_lanes >> bit & 1 ? 0 : layout_bases(&access->address, LAYOUT_LANE)[bit];
  access->conflicts = bank_conflicts(active, lane_bits, element_bytes, access_bytes);
  uint64_t group_lanes = low_bits(lane_bits) & ~low_bits(bank_group_bits(access_bytes)) & ~access->idle_lanes;
  access->passes = access->count * (access->conflicts + 1) << __builtin_popcountll(group_lanes);
}

// The widest vector never has more conflicts or passes than a narrower one, since its groups are parts of theirs.
static SharedAccess plan_vectors(const Transfer *transfer, int limit_bits) {
  int bits = contiguous_bits(transfer, limit_bits);
  Slots slots = order_slots(transfer, bits);
  SharedAccess access = assemble(transfer, ACCESS_VECTOR, &slots, bits, layout_bases(&transfer->offsets, LAYOUT_LANE));
  count_passes(&access, layout_input_bits(&transfer->offsets, LAYOUT_LANE), transfer->element_bytes,
               transfer->element_bytes << bits);
  return access;
}

// A matrix is 8 rows of 16 bytes. Plain, lane l holds word l % 4 of row l / 4. Transposed, it holds element l / 4 of
// rows 2 * (l % 4) and the next. Either way lane 8 * m + r gives the address of row r of matrix m.
static bool plan_matrices(const Transfer *transfer, AccessKind kind, SharedAccess *access) {
  const uint64_t *lanes = layout_bases(&transfer->offsets, LAYOUT_LANE), row_lanes = access_row_lanes(kind);
  int word_bits = lowest_bit(BANK_BYTES / transfer->element_bytes), contiguous = kind == ACCESS_MATRIX ? word_bits : 0;
  if (contiguous_bits(transfer, contiguous) < contiguous) return false;
  Slots slots = order_slots(transfer, contiguous);
  if (slots.count < word_bits) return false;

  uint64_t rows[WARP_LANE_BITS] = {0}, touched = thread_offset_bits(&transfer->offsets, row_lanes);
  int row_count = 0, column_bits = contiguous, width_bits = min_of(slots.count, word_bits + 2);
  for (int bit = contiguous; bit < word_bits; bit++) rows[row_count++] = slots.offsets[bit];
  for (int bit = 0; bit < WARP_LANE_BITS; bit++) {
    if (!(row_lanes >> bit & 1))
      rows[row_count++] = lanes[bit];
    else if (lanes[bit] != bit_at(column_bits++))
      return false;
  }
  for (int bit = word_bits; bit < width_bits; bit++) rows[row_count++] = slots.offsets[bit];
  for (int bit = contiguous; bit < slots.count; bit++) touched |= slots.offsets[bit];
  if (touched & low_bits(column_bits)) return false;

  *access = assemble(transfer, kind, &slots, width_bits, rows);
  count_passes(access, row_count, transfer->element_bytes, WIDEST_ACCESS_BYTES);
  return !access->idle_lanes;
}

bool access_is_allowed(AccessKind kind, const Layout *distributed, bool is_store, const TransferOptions *options) {
  if (kind == ACCESS_VECTOR) return true;
  if (!(is_store ? options->may_store_matrix : options->may_load_matrix)) return false;
  if (layout_input_bits(distributed, LAYOUT_LANE) != WARP_LANE_BITS) return false;
  return kind == ACCESS_MATRIX ? options->element_bits <= 32 : options->element_bits == 16;
}

static Layout find_offsets(Layout distributed, const Layout *shared) {
  if (distributed.has_failed || shared->has_failed) return distributed.has_failed ? distributed : *shared;
  LayoutDims others = dims_filter(&shared->inputs, &LAYOUT_NAMES(LAYOUT_OFFSET, LAYOUT_BLOCK), false);
  if (others.count)
    return layout_failure("expected a shared layout with the inputs offset and block, found \"%s\"",
                          others.items[0].name);
  if (dims_bits(&shared->inputs) > MAX_DISTRIBUTED_BITS)
    return layout_failure("expected at most 2^%d offsets, found 2^%d", MAX_DISTRIBUTED_BITS,
                          dims_bits(&shared->inputs));
  Layout places = layout_invert_and_compose(distributed, *shared);
  if (places.has_failed)
    return layout_failure("expected a shared layout with the same outputs that holds every element: %s", places.error);
  if (layout_input_size(shared, LAYOUT_BLOCK) > 1) {
    places = layout_quotient(places, LAYOUT_NAMES(LAYOUT_BLOCK));
    if (places.has_failed) return layout_failure("a block needs an element from another block's shared memory");
    distributed.inputs.items[dims_find(&distributed.inputs, LAYOUT_BLOCK)].size = 1;
  }
  return layout_project(&places, distributed.inputs,
                        LAYOUT_DIMS({LAYOUT_OFFSET, layout_input_size(shared, LAYOUT_OFFSET)}));
}

static bool has_rounds(const Transfer *transfer) {
  if (thread_offset_bits(&transfer->offsets, 0) & ~low_bits(transfer->buffer_bits)) return false;
  for (int bit = transfer->buffer_bits; bit < dims_bits(&transfer->offsets.outputs); bit++)
    if (!span_holds(&transfer->registers, bit_at(bit), NULL)) return false;
  return true;
}

SharedAccess access_plan(Layout distributed, Layout shared, bool is_store, int64_t round_count,
                         const TransferOptions *options) {
  Transfer transfer = {.offsets = find_offsets(distributed_form(&distributed, options), &shared), .is_store = is_store};
  if (transfer.offsets.has_failed) return (SharedAccess){.address = transfer.offsets};
  transfer.registers = distributed_span(&transfer.offsets, LAYOUT_REGISTER);
  transfer.element_bytes = options->element_bits / 8;
  transfer.buffer_bits =
      is_power_of_2(round_count) ? dims_bits(&transfer.offsets.outputs) - lowest_bit(round_count) : -1;
  if (transfer.buffer_bits < 0 || !has_rounds(&transfer))
    return (SharedAccess){.address = layout_failure("the rounds are not selected by registers alone")};

  SharedAccess best = plan_vectors(&transfer, transfer_vector_bits(options)), other;
  for (AccessKind kind = ACCESS_MATRIX; kind <= ACCESS_MATRIX_TRANSPOSED; kind++)
    if (access_is_allowed(kind, &distributed, is_store, options) && plan_matrices(&transfer, kind, &other) &&
        access_cost_is_less(access_cost(&other), access_cost(&best)))
      best = other;
  return best;
}

AccessCost access_cost(const SharedAccess *access) {
  return (AccessCost){access->conflicts, access->passes, access->count};
}

bool access_cost_is_less(AccessCost a, AccessCost b) {
  if (a.conflicts != b.conflicts) return a.conflicts < b.conflicts;
  return a.passes != b.passes ? a.passes < b.passes : a.instructions < b.instructions;
}
