// Loads, stores, atomic operations and asynchronous copies.
#include <stdlib.h>

#include "runtime/emulator/access.h"
#include "runtime/emulator/opcodes.h"
#include "runtime/emulator/reals.h"

static int access_bytes(const Instruction *op) { return ptx_type_bytes(op->types[0]) * op->vector; }

VECTORIZED static void load(Warp *warp, const Instruction *op, LaneMask lanes) {
  Access access;
  Payload payload;
  access_start(&access, warp, op, 0, op->space, lanes, access_bytes(op));
  // A loop around `atom.cas` starts with a plain load, and corrects whatever that gives.
  if (warp->launch->kernel->has_compare_and_swap && op->space != SPACE_PARAM) access.marks |= STAMP_STRONG;
  LaneMask written = access_read(&access, &payload);
  access_count(&access);
  PtxType type = op->types[0];
  for (uint64_t i = 0, start = 0; i < op->result_count; i++, start += type.bits) {
    Row element;
    FOR_ALL_LANES (lane) element.lanes[lane] = extended(type, payload.halves[start / 64].lanes[lane] >> start % 64);
    warp_set(warp, op->results[i], lanes, &element, written);
  }
}

VECTORIZED static void store(Warp *warp, const Instruction *op, LaneMask lanes) {
  Access access;
  Payload payload = {0};
  access_start(&access, warp, op, 0, op->space, lanes, access_bytes(op));
  LaneMask any_written = 0;
  for (uint64_t i = 1, start = 0, bits = op->types[0].bits; i < op->source_count; i++, start += bits) {
    int row = op->sources[i];
    const Row *element = warp_use(warp, op, row, op->space == SPACE_LOCAL ? 0 : lanes);
    FOR_ALL_LANES (lane)
      payload.halves[start / 64].lanes[lane] |= (element->lanes[lane] & low_bits(bits)) << start % 64;
    any_written |= warp->written[row];
  }
  // Storing an unwritten register to local memory, as a compiler may, leaves it as it was.
  access.lanes &= any_written;
  access_write(&access, &payload);
  access_count(&access);
}

static const char *prepare_transfer(Instruction *op, const PtxKernel *kernel) {
  (void)kernel;
  if (op->result_count + op->source_count - 1 != op->vector) return "expected a register for each element";
  return access_bytes(op) > MAX_ACCESS_BYTES ? "expected at most 128 bits" : NULL;
}

typedef enum {
  ATOM_ADD,
  ATOM_MIN,
  ATOM_MAX,
  ATOM_AND,
  ATOM_OR,
  ATOM_XOR,
  ATOM_INC,
  ATOM_DEC,
  ATOM_EXCHANGE,
  ATOM_CAS
} AtomicOperation;

// In global memory, f32 is flushed to zero.
static uint64_t float_sum(PtxType type, bool is_global, uint64_t a, uint64_t b) {
  int flags = type.bits == 32 && is_global ? FLAG_FLUSH : 0;
  Row terms = {{a, b}}, sum = {0};
  for (int part = 0; part < type.count; part++) {
    Reals reals;
    reals_unpack(&terms, type, part, flags, &reals);
    reals.lanes[0] += reals.lanes[1];
    reals_pack(&reals, type, part, TO_NEAREST_EVEN, flags, &sum);
  }
  return sum.lanes[0];
}

static uint64_t combined(const Instruction *op, bool is_global, uint64_t old, uint64_t b, uint64_t c) {
  PtxType type = op->types[0];
  int64_t old_key = order_key(type, old), b_key = order_key(type, b);
  switch (op->variant) {
    case ATOM_ADD: return type.kind == PTX_FLOAT ? float_sum(type, is_global, old, b) : old + b;
    case ATOM_MIN: return old_key < b_key ? old : b;
    case ATOM_MAX: return old_key > b_key ? old : b;
    case ATOM_AND: return old & b;
    case ATOM_OR: return old | b;
    case ATOM_XOR: return old ^ b;
    case ATOM_INC: return old_key >= b_key ? 0 : old + 1;
    case ATOM_DEC: return !extended(type, old) || old_key > b_key ? b : old - 1;
    case ATOM_CAS: return old_key == b_key ? c : old;
    default: return b;
  }
}

static void update_atomically(Warp *warp, const Instruction *op, LaneMask lanes) {
  const Row *b = warp_use(warp, op, op->sources[1], lanes), *c = warp_use(warp, op, op->sources[2], lanes);
  Access access;
  access_start(&access, warp, op, 0, op->space, lanes, access_bytes(op));
  access.marks = STAMP_STRONG;
  access_count(&access);
  Payload old = {0}, updated = {0};
  FOR_EACH_LANE (lane, lanes) {
    bool is_global = access.addresses.lanes[lane] >> WINDOW_SHIFT != SPACE_SHARED;
    access.lanes = 1U << lane;
    access_read(&access, &old);
    updated.halves[0].lanes[lane] = combined(op, is_global, old.halves[0].lanes[lane], b->lanes[lane], c->lanes[lane]);
    access_write(&access, &updated);
  }
  if (op->result_count) warp_set(warp, op->results[0], lanes, &old.halves[0], ALL_LANES);
}

// How many bytes a lane takes from the source; the rest are zeros. The operand is that count, or says to take none.
static uint32_t source_bytes(const Access *source, int lane) {
  const Warp *warp = source->warp;
  const Instruction *op = source->op;
  if (op->source_count < 4) return source->bytes;
  uint32_t operand = warp_use(warp, op, op->sources[3], 1U << lane)->lanes[lane];
  if (warp->launch->kernel->rows.items[op->sources[3]].bits == 1) return operand & 1 ? 0 : source->bytes;
  if (operand > (uint32_t)source->bytes)
    warp_stop(warp, op, lane, "out of range: a source size of %u in a copy of %d bytes", operand, source->bytes);
  return operand;
}

static void read_prefix(const Access *source, int lane, uint32_t bytes, Payload *payload) {
  Access access = *source;
  access.lanes = 1U << lane;
  access.bytes = 1;
  for (uint32_t i = 0; i < bytes; i++, access.addresses.lanes[lane]++) {
    Payload byte;
    access_read(&access, &byte);
    payload->halves[i / 8].lanes[lane] |= (byte.halves[0].lanes[lane] & 255) << i % 8 * 8;
  }
}

static void read_copy_source(Access *source, Payload *payload) {
  LaneMask whole = 0, partial = 0;
  FOR_EACH_LANE (lane, source->lanes) {
    int bytes = (int)source_bytes(source, lane);
    *(bytes == source->bytes ? &whole : &partial) |= (LaneMask)(bytes > 0) << lane;
  }
  source->lanes = whole | partial;
  access_check_alignment(source);
  access_count(source);
  FOR_EACH_LANE (lane, partial) read_prefix(source, lane, source_bytes(source, lane), payload);
  source->lanes = whole;
  access_read(source, payload);
}

static PendingCopy *add_pending_copy(Warp *warp) {
  if (warp->copy_count == warp->copy_capacity) {
    int capacity = 2 * warp->copy_capacity + 16;
    PendingCopy *copies = realloc(warp->copies, capacity * sizeof(PendingCopy));
    if (!copies) launch_stop_out_of_memory(warp->launch);
    warp->copies = copies;
    warp->copy_capacity = capacity;
  }
  return &warp->copies[warp->copy_count++];
}

// The bytes move at once: nobody can tell, since any access to them before the wait ends the launch.
static void start_copy(Warp *warp, const Instruction *op, LaneMask lanes) {
  int bytes = (int)warp->rows[op->sources[2]].lanes[0];
  Access target, source;
  Payload payload = {0};
  access_start(&source, warp, op, 1, SPACE_GLOBAL, lanes, bytes);
  read_copy_source(&source, &payload);
  access_start(&target, warp, op, 0, SPACE_SHARED, lanes, bytes);
  target.marks = STAMP_IN_FLIGHT;
  access_write(&target, &payload);
  access_count(&target);

  PendingCopy *copy = add_pending_copy(warp);
  copy->lanes = lanes;
  copy->bytes = bytes;
  memcpy(copy->groups, warp->committed_groups, sizeof(copy->groups));
  FOR_ALL_LANES (lane) copy->offsets[lane] = (uint32_t)target.addresses.lanes[lane];
}

// `variant` is the least size.
static const char *prepare_copy(Instruction *op, const PtxKernel *kernel) {
  uint64_t bytes = kernel->rows.items[op->sources[2]].value;
  return (bytes == 4 || bytes == 8 || bytes == 16) && bytes >= op->variant ? NULL
                                                                           : "expected 16 bytes, or with .ca 4 or 8";
}

static void commit_copies(Warp *warp, const Instruction *op, LaneMask lanes) {
  (void)op;
  FOR_EACH_LANE (lane, lanes) warp->committed_groups[lane]++;
}

static void await_copies(Warp *warp, const Instruction *op, LaneMask lanes) {
  uint64_t newest_left = warp->rows[op->sources[0]].lanes[0];
  int kept = 0;
  for (PendingCopy *copy = warp->copies; copy < warp->copies + warp->copy_count; copy++) {
    FOR_EACH_LANE (lane, lanes & copy->lanes) {
      if (warp->committed_groups[lane] - copy->groups[lane] <= newest_left) continue;
      access_land(warp, lane, copy->offsets[lane], copy->bytes);
      copy->lanes &= ~(1U << lane);
    }
    if (copy->lanes) warp->copies[kept++] = *copy;
  }
  warp->copy_count = kept;
}

static void await_all_copies(Warp *warp, const Instruction *op, LaneMask lanes) {
  commit_copies(warp, op, lanes);
  await_copies(warp, op, lanes);
}

#define SPACES " global shared shared::cta "
#define SCOPES " relaxed acquire release cta gpu sys "
#define PREFETCH_SIZES " L2::64B L2::128B L2::256B "
#define TRANSFER                                                           \
  BIT_TYPES INTEGER_TYPES SPACES SCOPES                                    \
      "b8 u8 s8 f32 f64 v2 v4 local weak volatile cg cs L1::evict_normal " \
      "L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate "
#define ATOMIC(name, types, operation)                                                                        \
  {"atom." name, SPACES SCOPES "acq_rel " types, 1, "das", .act = update_atomically, .variant = operation}, { \
    "red." name, SPACES SCOPES types, 1, "as", .act = update_atomically, .variant = operation                 \
  }

const PtxOpcode access_opcodes[] = {
    {"ld", TRANSFER PREFETCH_SIZES "param param::entry const nc ca lu cv", 1, "Da", .act = load,
     .prepare = prepare_transfer},
    {"ldu", TRANSFER, 1, "Da", .act = load, .prepare = prepare_transfer},
    {"st", TRANSFER "wb wt", 1, "aS", .act = store, .prepare = prepare_transfer},
    ATOMIC("add", FLOAT_TYPES "noftz u32 s32 u64", ATOM_ADD),
    ATOMIC("min", "u32 s32 u64 s64", ATOM_MIN),
    ATOMIC("max", "u32 s32 u64 s64", ATOM_MAX),
    ATOMIC("and", "b32 b64", ATOM_AND),
    ATOMIC("or", "b32 b64", ATOM_OR),
    ATOMIC("xor", "b32 b64", ATOM_XOR),
    ATOMIC("inc", "u32", ATOM_INC),
    ATOMIC("dec", "u32", ATOM_DEC),
    {"atom.exch", SPACES SCOPES "acq_rel b32 b64", 1, "das", .act = update_atomically, .variant = ATOM_EXCHANGE},
    {"atom.cas", SPACES SCOPES "acq_rel" BIT_TYPES, 1, "dass", .act = update_atomically, .variant = ATOM_CAS},
    {"cp.async.ca", SPACES PREFETCH_SIZES, 0, "aan?s", .act = start_copy, .variant = 4, .prepare = prepare_copy},
    {"cp.async.cg", SPACES PREFETCH_SIZES, 0, "aan?s", .act = start_copy, .variant = 16, .prepare = prepare_copy},
    {"cp.async.commit_group", "", 0, "", .act = commit_copies},
    {"cp.async.wait_group", "", 0, "n", .act = await_copies},
    {"cp.async.wait_all", "", 0, "", .act = await_all_copies},
    {0},
};
