// A generator turns a key and a counter into a block of 32-bit words. An element takes one word, or two if it has 64
// bits, and narrower ones take a word's low bits.
#include "ops/random.h"

#include <math.h>

#include "ops/arithmetic.h"
#include "ops/bits.h"
#include "ops/broadcast.h"
#include "ops/check.h"
#include "ops/scan.h"
#include "ops/softmax.h"
#include "support/integers.h"

typedef struct {
  Scalar *words[4];
} Words;

static Scalar *with_constant(Context *context, ScalarOpcode opcode, Scalar *x, int64_t value) {
  return scalar_binary(context, opcode, x, scalar_integer(context, x->type, value));
}

static Scalar *exclusive_or(Context *context, Scalar *x, Scalar *y) { return scalar_binary(context, SCALAR_XOR, x, y); }

static Scalar *low_word(Context *context, Scalar *x) { return scalar_convert(context, TYPE_U32, x); }

static Scalar *high_word(Context *context, Scalar *x) {
  return low_word(context, with_constant(context, SCALAR_SHIFT_RIGHT, x, 32));
}

static Scalar *join_words(Context *context, Scalar *const *words) {
  Scalar *high = with_constant(context, SCALAR_SHIFT_LEFT, scalar_convert(context, TYPE_U64, words[1]), 32);
  return scalar_binary(context, SCALAR_OR, high, scalar_convert(context, TYPE_U64, words[0]));
}

// A bitcast, so that the counter is not taken for an index, whose arithmetic may not wrap.
static Scalar *as_counter(Context *context, Expr *count) {
  return scalar_bitcast(context, TYPE_U64, scalar_index(context, count));
}

// Threefry-2x32 of 20 rounds.
static Words three_fry(Context *context, Scalar *key, Scalar *counter) {
  static const int rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  Scalar *keys[3] = {low_word(context, key), high_word(context, key)};
  keys[2] = with_constant(context, SCALAR_XOR, exclusive_or(context, keys[0], keys[1]), 0x1BD11BDA);
  Math m = {context, TYPE_U32};
  Scalar *x = add(m, low_word(context, counter), keys[0]), *y = add(m, high_word(context, counter), keys[1]);
  for (int round = 0; round < 20; round++) {
    int rotation = rotations[round % COUNT_OF(rotations)], injection = round / 4 + 1;
    x = add(m, x, y);
    y = scalar_binary(context, SCALAR_OR, with_constant(context, SCALAR_SHIFT_LEFT, y, rotation),
                      with_constant(context, SCALAR_SHIFT_RIGHT, y, 32 - rotation));
    y = exclusive_or(context, x, y);
    if (round % 4 != 3) continue;
    x = add(m, x, keys[injection % 3]);
    y = add(m, y, with_constant(context, SCALAR_ADD, keys[(injection + 1) % 3], injection));
  }
  return (Words){{x, y}};
}

// Philox-4x32 of 10 rounds. The counter has two halves.
static Words philox(Context *context, Scalar *key, Scalar *const *counter) {
  static const int64_t multipliers[] = {0xCD9E8D57, 0xD2511F53}, key_steps[] = {0x9E3779B9, 0xBB67AE85};
  Scalar *keys[] = {low_word(context, key), high_word(context, key)};
  Words block = {{low_word(context, counter[0]), high_word(context, counter[0]), low_word(context, counter[1]),
                  high_word(context, counter[1])}};
  for (int round = 0; round < 10; round++) {
    Words before = block;
    for (size_t i = 0; i < 2; i++) {
      Scalar *product = with_constant(context, SCALAR_MULTIPLY,
                                      scalar_convert(context, TYPE_U64, before.words[2 - 2 * i]), multipliers[i]);
      block.words[2 * i] =
          exclusive_or(context, high_word(context, product), exclusive_or(context, before.words[2 * i + 1], keys[i]));
      block.words[2 * i + 1] = low_word(context, product);
      keys[i] = with_constant(context, SCALAR_ADD, keys[i], key_steps[i]);
    }
  }
  return block;
}

// A key, and the halves of a counter.
typedef struct {
  Scalar *key, *counter[2];
} State;

static State advance(Context *context, State state, Expr *block_count) {
  Math m = {context, TYPE_U64};
  Scalar *low = add(m, state.counter[0], as_counter(context, block_count));
  Scalar *carry = scalar_convert(context, TYPE_U64, is_less(m, low, state.counter[0]));
  return (State){state.key, {low, add(m, state.counter[1], carry)}};
}

// Which block an element comes from, its place in that block, and how many blocks there are.
typedef struct {
  Expr *block, *place, *block_count;
} Source;

static Source source_in_order(Context *context, const Shape *shape, int per_block) {
  Expr *size = expr_constant(context, per_block),
       *offset = shape_linearize(context, shape, shape_variables(context, shape));
  return (Source){expr_divide(context, offset, size), expr_modulo(context, offset, size),
                  expr_ceil_divide(context, shape_element_count(context, shape), size)};
}

// The two words of a block are neighbours along `axis`.
static Source source_along(Context *context, Shape shape, int axis) {
  Expr **at = shape_variables(context, &shape), *two = expr_constant(context, 2),
       *place = expr_modulo(context, at[axis], two);
  at[axis] = expr_divide(context, at[axis], two);
  shape.extents[axis] = expr_ceil_divide(context, shape.extents[axis], two);
  return (Source){shape_linearize(context, &shape, at), place, shape_element_count(context, &shape)};
}

// XLA pairs Threefry's words along the first even dimension, or else along the first of the longest.
static Source source_in_pairs(Context *context, const Shape *shape) {
  Expr *longest = expr_constant(context, 0);
  for (int i = 0; i < shape->rank; i++) longest = expr_max(context, longest, shape->extents[i]);
  Source source = source_in_order(context, shape, 2);
  for (int i = 2 * shape->rank - 1; i >= 0; i--) {
    Expr *extent = shape->extents[i % shape->rank];
    Expr *applies = i < shape->rank ? expr_scale(context, expr_modulo(context, extent, expr_constant(context, 2)), -1)
                                    : expr_subtract(context, extent, longest);
    Source along = source_along(context, *shape, i % shape->rank);
    source = (Source){expr_select(context, applies, along.block, source.block),
                      expr_select(context, applies, along.place, source.place),
                      expr_select(context, applies, along.block_count, source.block_count)};
  }
  return source;
}

static Scalar *state_element(Context *context, Value *state, int64_t index) {
  return scalar_read(context, state, (Expr *[]){expr_constant(context, index)});
}

static Scalar *bits_as(Context *context, ElementType type, Scalar *bits) {
  if (!type_is_float(type)) return scalar_convert(context, type, bits);
  ElementType carrier = integer_type_of(KIND_UNSIGNED, 8 * type_bytes(type));
  return scalar_bitcast(context, type, scalar_convert(context, carrier, bits));
}

static bool check_state(Builder *builder, RandomAlgorithm algorithm, const Value *state) {
  const Shape *shape = &state->shape;
  bool may_have_three = algorithm == RANDOM_PHILOX;
  if (!check_type(builder, "the state", state, TYPE_U64)) return false;
  if (shape->rank == 1 && (expr_is(shape->extents[0], 2) || (may_have_three && expr_is(shape->extents[0], 3))))
    return true;
  return REJECT(builder, "expected a state of shape [2]%s, found %s", may_have_three ? " or [3]" : "",
                describe_shape(builder->context, shape));
}

Value *tensor_random_bits(Builder *builder, RandomAlgorithm algorithm, Value *state, ElementType type,
                          const Shape *shape, Value **next_state) {
  Context *context = builder->context;
  if (!check_state(builder, algorithm, state)) return NULL;
  if (type == TYPE_BOOL) return REJECT(builder, "expected integers or floats as the result, found bool");
  // Without a third element the key is the counter's upper half too.
  int length = (int)state->shape.extents[0]->value;
  State first = {state_element(context, state, 0),
                 {state_element(context, state, 1), state_element(context, state, 2 % length)}};
  bool is_wide = type_bytes(type) == 8;
  int per_block = (algorithm == RANDOM_PHILOX ? 4 : 2) >> is_wide;
  Source source = algorithm == RANDOM_THREE_FRY && !is_wide ? source_in_pairs(context, shape)
                                                            : source_in_order(context, shape, per_block);
  State last = advance(context, first, source.block_count), own = advance(context, first, source.block);
  *next_state = build_map(builder, &state->shape,
                          scalar_choose(context, *shape_variables(context, &state->shape), length,
                                        (Scalar *[]){last.key, last.counter[0], last.counter[1]}));
  Words block =
      algorithm == RANDOM_PHILOX ? philox(context, own.key, own.counter) : three_fry(context, own.key, own.counter[0]);
  for (size_t i = 0; is_wide && i < (size_t)per_block; i++) block.words[i] = join_words(context, block.words + 2 * i);
  return build_map(builder, shape,
                   bits_as(context, type, scalar_choose(context, source.place, per_block, block.words)));
}

RandomStream random_stream_for_trip(Context *context, RandomStream stream, Expr *trip) {
  stream.run =
      scalar_fma(context, stream.run, scalar_bits(context, TYPE_U64, 0x9E3779B97F4A7C15), as_counter(context, trip));
  return stream;
}

// For the loops within `block` that are still being built.
static RandomStream for_open_loops(Context *context, const Block *block, RandomStream stream) {
  FOR_EACH (op, *block) {
    if (op->opcode == OP_LOOP && !op->results.count)
      stream = for_open_loops(context, &op->body, random_stream_for_trip(context, stream, op->counter));
  }
  return stream;
}

RandomStream random_fixed_stream(const Builder *builder) {
  Context *context = builder->context;
  // Every draw makes new scalars, so their number is a key that no other has.
  RandomStream stream = {.key = (uint64_t)context->scalars.count};
  stream.run = scalar_bits(context, TYPE_U64, 0);
  return for_open_loops(context, &builder->function->body, stream);
}

static Words block_for_element(Context *context, RandomStream stream, const Shape *shape) {
  Scalar *counter[] = {as_counter(context, shape_linearize(context, shape, shape_variables(context, shape))),
                       stream.run};
  return philox(context, scalar_bits(context, TYPE_U64, stream.key), counter);
}

// In [0, 1), as an f32 from one word or an f64 from two.
static Scalar *fraction_from(Context *context, ElementType type, Scalar *const *words) {
  Scalar *bits = type == TYPE_F64 ? join_words(context, words) : words[0];
  int kept = type_info[type].encoding.fraction_bits + 1;
  Scalar *count =
      scalar_convert(context, type, with_constant(context, SCALAR_SHIFT_RIGHT, bits, type_bits(type) - kept));
  Math m = {context, type};
  return multiply(m, count, number(m, ldexp(1, -kept)));
}

static Scalar *uniform_integer(Context *context, Words block, Scalar *low, Scalar *high) {
  Math m = {context, TYPE_U64};
  Scalar *first = scalar_convert(context, TYPE_U64, low),
         *span = subtract(m, scalar_convert(context, TYPE_U64, high), first);
  Scalar *offset = scalar_binary(context, SCALAR_REMAINDER, join_words(context, block.words), span);
  return choose(m, is_less(m, low, high), scalar_convert(context, low->type, add(m, first, offset)), low);
}

Scalar *random_uniform(Context *context, RandomStream stream, const Shape *shape, Scalar *low, Scalar *high) {
  if (low->type == TYPE_BOOL) return low;
  Words block = block_for_element(context, stream, shape);
  if (!type_is_float(low->type)) return uniform_integer(context, block, low, high);
  ElementType type = type_computed_in(low->type);
  Math m = {context, type};
  Scalar *first = scalar_convert(context, type, low), *span = subtract(m, scalar_convert(context, type, high), first);
  Scalar *value =
      scalar_convert(context, low->type, multiply_add(m, fraction_from(context, type, block.words), span, first));
  // What rounds up to `high` wraps around, and gives `low` the half of a step that rounding leaves it short of.
  return choose(m, is_less(m, value, high), value, low);
}

// Box and Muller's transform.
Scalar *random_normal(Context *context, RandomStream stream, const Shape *shape, Scalar *mean, Scalar *deviation) {
  ElementType type = type_computed_in(mean->type);
  Words block = block_for_element(context, stream, shape);
  Scalar *tail = fraction_from(context, type, block.words), *turn = fraction_from(context, type, block.words + 2);
  Math m = {context, type};
  Scalar *logarithm = scalar_unary(context, SCALAR_LOG, subtract(m, number(m, 1), tail));
  Scalar *radius = root(m, times(m, logarithm, -2));
  Scalar *cosine = scalar_unary(context, SCALAR_COS, times(m, turn, 2 * M_PI));
  Scalar *value = multiply_add(m, multiply(m, radius, cosine), scalar_convert(context, type, deviation),
                               scalar_convert(context, type, mean));
  return scalar_convert(context, mean->type, value);
}

// Each sample is a point below its row's total, and a binary search counts the running totals that do not exceed it.
Value *tensor_random_classes(Builder *builder, RandomStream stream, Value *logits, Expr *count) {
  Context *context = builder->context;
  Expr *classes = logits->shape.extents[1], *last = expr_offset(context, classes, -1);
  Shape shape = {2, {logits->shape.extents[0], count}};
  if (!check_shape(builder, &shape) || !require_that(builder, last, "expected a class to draw, found none"))
    return NULL;
  Value *chances = tensor_softmax(builder, tensor_convert(builder, logits, TYPE_F64), axis_bit(1));
  Value *totals = tensor_accumulate_along(builder, chances, SCALAR_ADD, 1, false);
  Math m = {context, TYPE_F64}, integers = {context, TYPE_I64};
  Expr *row = shape_variables(context, &shape)[0];
  Scalar *total = scalar_read(context, totals, (Expr *[]){row, last});
  Value *points = build_map(builder, &shape, random_uniform(context, stream, &shape, number(m, 0), total));
  Value *found = build_map(builder, &shape, number(integers, 0));
  int bit_count = highest_bit((uint64_t)classes->bounds.max | 1) + 1;
  Op *loop = build_loop(builder, expr_constant(context, bit_count), 1, &found);
  Builder body = builder_within(builder, loop);
  Scalar *stride = binary(m, SCALAR_SHIFT_RIGHT, scalar_bits(context, TYPE_I64, (Bits)1 << (bit_count - 1)),
                          size_of(integers, loop->counter));
  Scalar *here = broadcast_read(context, loop->arguments.items[0], &shape), *further = add(m, here, stride);
  Scalar *passed =
      scalar_read(context, totals, (Expr *[]){row, expr_data(context, plus(integers, further, -1), classes)});
  found = build_map(
      &body, &shape,
      choose(m, binary(m, SCALAR_LESS_EQUAL, passed, broadcast_read(context, points, &shape)), further, here));
  build_loop_finish(builder, loop, 1, &found);
  return loop->results.items[0];
}
