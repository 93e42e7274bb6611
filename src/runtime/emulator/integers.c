// Integer, bit and predicate instructions, and moves. One function serves every width.
#include "runtime/emulator/lanes.h"
#include "runtime/emulator/opcodes.h"

static ALWAYS_INLINE uint64_t at_most(uint64_t value, uint64_t limit) { return value < limit ? value : limit; }
static ALWAYS_INLINE uint64_t lesser(PtxType type, uint64_t a, uint64_t b) {
  return order_key(type, a) < order_key(type, b) ? a : b;
}
static ALWAYS_INLINE uint64_t greater(PtxType type, uint64_t a, uint64_t b) {
  return order_key(type, a) > order_key(type, b) ? a : b;
}
static ALWAYS_INLINE uint64_t pair(uint64_t low, uint64_t high, int bits) {
  return (low & low_bits(bits)) | high << bits;
}

// `.relu` turns a negative value to zero.
static ALWAYS_INLINE uint64_t rectified(const Instruction *op, uint64_t value) {
  return value & sign_bit(op->types[0]) & -(uint64_t)!!(op->flags & FLAG_RELU) ? 0 : value;
}

// Of a shift or a width: `.clamp` limits it to 32, and `.wrap` takes it modulo 32.
static ALWAYS_INLINE uint64_t limited(const Instruction *op, uint32_t amount) {
  return op->flags & FLAG_CLAMP ? at_most(amount, 32) : amount & 31;
}

static uint64_t high_product(PtxType type, uint64_t a, uint64_t b) {
  if (type.kind == PTX_SIGNED) return (uint64_t)((__int128)(int64_t)a * (int64_t)b >> 64);
  return (uint64_t)((unsigned __int128)a * b >> 64);
}

// The manual leaves division by zero to the machine.
static uint64_t quotient(PtxType type, uint64_t a, uint64_t b) {
  if (!b) return UINT64_MAX;
  if (type.kind != PTX_SIGNED) return a / b;
  return b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
}

static uint64_t modulus(PtxType type, uint64_t a, uint64_t b) { return b ? a - quotient(type, a, b) * b : UINT64_MAX; }

static ALWAYS_INLINE uint64_t shifted_right(PtxType type, uint64_t a, uint64_t amount) {
  uint64_t value = extended(type, a), fill = -(value >> 63 & (type.kind == PTX_SIGNED));
  return (((value ^ fill) >> (amount & 63)) & -(uint64_t)(amount < 64)) ^ fill;
}

static ALWAYS_INLINE uint64_t funnel(const Instruction *op, uint64_t low, uint64_t high, uint64_t amount) {
  return op->flags & FLAG_RIGHT ? pair(low, high, 32) >> amount : pair(low, high, 32) << amount >> 32;
}

static ALWAYS_INLINE uint64_t field_of(PtxType type, uint64_t a, uint64_t start, uint64_t length) {
  uint64_t spare = 64 - at_most(length, 64), value = shifted_right(type, a, start) << (spare & 63);
  uint64_t fill = -(value >> 63 & (type.kind == PTX_SIGNED));
  return (((value ^ fill) >> (spare & 63)) ^ fill) & -(uint64_t)(length != 0);
}

static uint64_t with_field(uint64_t field, uint64_t base, uint64_t start, uint64_t length) {
  if (!length || start > 63) return base;
  uint64_t mask = low_bits(at_most(length, 64)) << start;
  return (base & ~mask) | (field << start & mask);
}

static ALWAYS_INLINE uint64_t permuted(uint64_t bytes, uint64_t selectors) {
  uint64_t result = 0;
  for (int i = 0; i < 4; i++, selectors >>= 4) {
    uint64_t byte = bytes >> (selectors & 7) * 8 & 255;
    result |= (selectors & 8 ? -(byte >> 7) & 255 : byte) << i * 8;
  }
  return result;
}

static ALWAYS_INLINE uint64_t looked_up(uint64_t a, uint64_t b, uint64_t c, uint64_t table) {
  uint64_t result = 0;
  for (int i = 0; i < 8; i++) result |= -(table >> i & 1) & (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c);
  return result;
}

static uint64_t reversed(uint64_t a, int bits) {
  uint64_t result = 0;
  for (int i = 0; i < bits; i++) result = result << 1 | (a >> i & 1);
  return result;
}

static int bit_length(uint64_t a) { return a ? 64 - __builtin_clzll(a) : 0; }

static uint64_t top_bit(const Instruction *op, uint64_t value) {
  PtxType type = op->types[0];
  int length = bit_length(type.kind == PTX_SIGNED && (int64_t)value < 0 ? ~value : value);
  return length && op->flags & FLAG_SHIFT_AMOUNT ? type.bits - length : length - 1;
}

// dp4a and dp2a: `count` parts of `a` times as many bytes of `b`.
static ALWAYS_INLINE uint64_t dot(const Instruction *op, uint64_t a, uint64_t b, int count) {
  PtxType left = {.kind = op->types[0].kind, .bits = 32 / count}, right = {.kind = op->types[1].kind, .bits = 8};
  uint64_t sum = 0;
  for (int i = 0; i < count; i++) sum += extended(left, a >> i * left.bits) * extended(right, b >> i * 8);
  return sum;
}

static uint64_t saturated(int64_t value) {
  return value < INT32_MIN ? INT32_MIN : value > INT32_MAX ? INT32_MAX : value;
}

static ALWAYS_INLINE uint64_t holds(const Instruction *op, uint64_t a, uint64_t b) {
  int64_t left = order_key(op->types[0], a), right = order_key(op->types[0], b);
  return (uint64_t)op->comparison >> ((uint64_t)(left >= right) + (uint64_t)(left > right)) & 1;
}

LANEWISE(add, a + b)
LANEWISE(subtract, a - b)
LANEWISE(add_saturating, saturated((int64_t)(int32_t)a + (int32_t)b))
LANEWISE(subtract_saturating, saturated((int64_t)(int32_t)a - (int32_t)b))
LANEWISE(multiply_low, (a * b) + c)
LANEWISE(multiply_wide, extended(type, a) * extended(type, b) + c)
LANEWISE(multiply_high, (extended(type, a) * extended(type, b) >> type.bits) + c)
LANEWISE(multiply_high_64, high_product(type, a, b) + c)
LANEWISE(divide, quotient(type, extended(type, a), extended(type, b)))
LANEWISE(take_remainder, modulus(type, extended(type, a), extended(type, b)))
LANEWISE(negate, -a)
LANEWISE(absolute, (a & sign_bit(type)) ? -a : a)
LANEWISE(add_distance, greater(type, a, b) - lesser(type, a, b) + c)
LANEWISE(minimum, rectified(&op, lesser(type, a, b)))
LANEWISE(maximum, rectified(&op, greater(type, a, b)))
LANEWISE(add_pairs, pair(a + b, (a >> 16) + (b >> 16), 16))
LANEWISE(minimum_pairs, pair(rectified(&op, lesser(type, a, b)), rectified(&op, lesser(type, a >> 16, b >> 16)), 16))
LANEWISE(maximum_pairs, pair(rectified(&op, greater(type, a, b)), rectified(&op, greater(type, a >> 16, b >> 16)), 16))
LANEWISE(bitwise_and, (a & b))
LANEWISE(bitwise_or, a | b)
LANEWISE(bitwise_xor, a ^ b)
LANEWISE(bitwise_not, ~a)
LANEWISE(logical_not, !extended(type, a))
LANEWISE(look_up, looked_up(a, b, c, d))
LANEWISE(shift_left, (a << (b & 63)) & -(uint64_t)((b & UINT32_MAX) < 64))
LANEWISE(shift_right, shifted_right(type, a, (uint32_t)b))
LANEWISE(shift_funnel, funnel(&op, a, b, limited(&op, c)))
LANEWISE(extract_field, field_of(type, a, b & 255, c & 255))
LANEWISE(insert_field, with_field(a, b, c & 255, d & 255))
LANEWISE(extend_field, field_of(type, a, 0, limited(&op, b)))
LANEWISE(make_mask, with_field(UINT64_MAX, 0, limited(&op, a), limited(&op, b)))
LANEWISE(permute, permuted(pair(a, b, 32), c))
LANEWISE(count_ones, __builtin_popcountll(extended(type, a)))
LANEWISE(count_leading_zeros, type.bits - bit_length(extended(type, a)))
LANEWISE(find_top_bit, top_bit(&op, extended(type, a)))
LANEWISE(reverse_bits, reversed(a, type.bits))
LANEWISE(dot_4, dot(&op, a, b, 4) + c)
LANEWISE(dot_2, dot(&op, a, (op.flags & FLAG_HIGH) ? b >> 16 : b, 2) + c)
LANEWISE(compare, holds(&op, a, b))
LANEWISE(choose, c & 1 ? a : b)
LANEWISE(move, a)
LANEWISE(pack_2, pair(a, b, type.bits / 2))
LANEWISE(pack_4, pair(pair(a, b, type.bits / 4), pair(c, d, type.bits / 4), type.bits / 2))
LANEWISE(to_generic, a + space_base(op.space))
LANEWISE(from_generic, a - space_base(op.space))

static void compare_and_join(const Instruction *op, const Row *rows, Row *results) {
  FOR_ALL_LANES (lane) {
    uint64_t outcome = holds(op, rows[op->sources[0]].lanes[lane], rows[op->sources[1]].lanes[lane]);
    uint64_t other = rows[op->sources[2]].lanes[lane];
    for (int i = 0; i < op->result_count; i++) results[i].lanes[lane] = joined(op, outcome ^ i, other);
  }
}

VECTORIZED static void unpack(const Instruction *op, const Row *rows, Row *results) {
  const Row *whole = &rows[op->sources[0]];
  for (uint64_t i = 0, bits = op->types[0].bits / op->result_count; i < op->result_count; i++)
    FOR_ALL_LANES (lane) results[i].lanes[lane] = whole->lanes[lane] >> i * bits;
}

static const char *prepare_comparison(Instruction *op, const PtxKernel *kernel) {
  (void)kernel;
  if (op->join || op->result_count > 1) op->compute = compare_and_join;
  return NULL;
}

static const char *prepare_move(Instruction *op, const PtxKernel *kernel) {
  (void)kernel;
  int parts = op->result_count * op->source_count;
  if (parts == 1) return NULL;
  if ((parts != 2 && parts != 4) || (op->result_count > 1 && op->source_count > 1)) return "expected 2 or 4 parts";
  if (op->types[0].bits < 8 * parts) return "expected parts of at least 8 bits";
  op->compute = op->result_count > 1 ? unpack : parts == 2 ? pack_2 : pack_4;
  if (op->source_count > 1) op->needs = NEEDS_ANY;
  return NULL;
}

#define NARROW_TYPES " u16 u32 s16 s32 "
#define PAIR_TYPES " u16x2 s16x2 "
#define ADDRESS_WORDS " u64 global shared shared::cta local const param "

const PtxOpcode integer_opcodes[] = {
    {"add", INTEGER_TYPES, 1, "dss", .compute = add},
    {"add", PAIR_TYPES, 1, "dss", .compute = add_pairs},
    {"add.sat", "s32", 1, "dss", .compute = add_saturating},
    {"sub", INTEGER_TYPES, 1, "dss", .compute = subtract},
    {"sub.sat", "s32", 1, "dss", .compute = subtract_saturating},
    {"mul.lo", INTEGER_TYPES, 1, "dss", .compute = multiply_low},
    {"mad.lo", INTEGER_TYPES, 1, "dsss", .compute = multiply_low},
    {"mul.wide", NARROW_TYPES, 1, "dss", .compute = multiply_wide},
    {"mad.wide", NARROW_TYPES, 1, "dsss", .compute = multiply_wide},
    {"mul.hi", NARROW_TYPES, 1, "dss", .compute = multiply_high},
    {"mad.hi", NARROW_TYPES, 1, "dsss", .compute = multiply_high},
    {"mul.hi", "u64 s64", 1, "dss", .compute = multiply_high_64},
    {"mad.hi", "u64 s64", 1, "dsss", .compute = multiply_high_64},
    {"div", INTEGER_TYPES, 1, "dss", .compute = divide},
    {"rem", INTEGER_TYPES, 1, "dss", .compute = take_remainder},
    {"neg", "s16 s32 s64", 1, "ds", .compute = negate},
    {"abs", "s16 s32 s64", 1, "ds", .compute = absolute},
    {"sad", INTEGER_TYPES, 1, "dsss", .compute = add_distance},
    {"min", INTEGER_TYPES "relu", 1, "dss", .compute = minimum},
    {"max", INTEGER_TYPES "relu", 1, "dss", .compute = maximum},
    {"min", PAIR_TYPES "relu", 1, "dss", .compute = minimum_pairs},
    {"max", PAIR_TYPES "relu", 1, "dss", .compute = maximum_pairs},
    {"and", BIT_TYPES "pred", 1, "dss", .compute = bitwise_and, .variant = 0, .needs = NEEDS_DECIDING},
    {"or", BIT_TYPES "pred", 1, "dss", .compute = bitwise_or, .variant = 1, .needs = NEEDS_DECIDING},
    {"xor", BIT_TYPES "pred", 1, "dss", .compute = bitwise_xor},
    {"not", BIT_TYPES "pred", 1, "ds", .compute = bitwise_not},
    {"cnot", BIT_TYPES, 1, "ds", .compute = logical_not},
    {"lop3", "b32", 1, "dsssn", .compute = look_up},
    {"shl", BIT_TYPES, 1, "dss", .compute = shift_left},
    {"shr", BIT_TYPES INTEGER_TYPES, 1, "dss", .compute = shift_right},
    {"shf", "l r wrap clamp b32", 1, "dsss", .compute = shift_funnel},
    {"bfe", "u32 u64 s32 s64", 1, "dsss", .compute = extract_field},
    {"bfi", "b32 b64", 1, "dssss", .compute = insert_field, .variant = 2, .needs = NEEDS_ANY},
    {"szext", "wrap clamp u32 s32", 1, "dss", .compute = extend_field},
    {"bmsk", "wrap clamp b32", 1, "dss", .compute = make_mask},
    {"prmt", "b32", 1, "dsss", .compute = permute, .variant = 1, .needs = NEEDS_ANY},
    {"popc", "b32 b64", 1, "ds", .compute = count_ones},
    {"clz", "b32 b64", 1, "ds", .compute = count_leading_zeros},
    {"bfind", "shiftamt u32 u64 s32 s64", 1, "ds", .compute = find_top_bit},
    {"brev", "b32 b64", 1, "ds", .compute = reverse_bits},
    {"dp4a", "u32 s32", 2, "dsss", .compute = dot_4},
    {"dp2a", "lo hi u32 s32", 2, "dsss", .compute = dot_2},
    {"setp", BIT_TYPES INTEGER_TYPES "eq ne lt le gt ge lo ls hi hs and or xor", 1, "qss?p", .compute = compare,
     .prepare = prepare_comparison},
    {"selp", BIT_TYPES INTEGER_TYPES "f32 f64", 1, "dsss", .compute = choose, .needs = NEEDS_SELECTED},
    {"mov", BIT_TYPES INTEGER_TYPES "f32 f64 pred", 1, "DS", .compute = move, .prepare = prepare_move},
    {"cvta", ADDRESS_WORDS, 1, "ds", .compute = to_generic},
    {"cvta.to", ADDRESS_WORDS, 1, "ds", .compute = from_generic},
    {0},
};
