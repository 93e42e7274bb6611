#include "target/cuda/tile.h"

#include "layout/banks.h"

// The exclusive or of the images of the set bits of `value`. Bits that move by the same distance move together.
static Expr *apply_images(Context *context, const int64_t *images, int count, Expr *value) {
  Expr *result = expr_constant(context, 0);
  for (int shift = 1 - count; shift < WORD_BITS - 1; shift++) {
    int64_t moved = 0;
    for (int bit = shift < 0 ? -shift : 0; bit < count && bit + shift < WORD_BITS - 1; bit++)
      moved |= (images[bit] >> (bit + shift) & 1) << bit;
    if (!moved) continue;
    int low = lowest_bit((uint64_t)moved);
    Expr *field = expr_divide(context, value, expr_constant(context, (int64_t)1 << low));
    field = expr_and(context, field, expr_constant(context, moved >> low));
    result = expr_xor(context, result, expr_scale(context, field, (int64_t)1 << (low + shift)));
  }
  return result;
}

static int find_images(const Layout *layout, const char *input, const char *output, int64_t *images) {
  int count = layout_input_bits(layout, input);
  for (int bit = 0; bit < count; bit++) images[bit] = layout_basis(layout, input, bit, output);
  return count;
}

static int find_thread_images(const Layout *layout, const char *output, int64_t *images) {
  find_images(layout, LAYOUT_LANE, output, images);
  return WARP_LANE_BITS + find_images(layout, LAYOUT_WARP, output, images + WARP_LANE_BITS);
}

Expr *tile_index(const Threads *threads, const Layout *layout, int64_t slot, const char *output) {
  Context *context = threads->builder.context;
  int64_t images[WORD_BITS] = {0};
  Expr *own = apply_images(context, images, find_thread_images(layout, output, images), threads->thread);
  return expr_xor(context, own, expr_constant(context, layout_apply_one(layout, LAYOUT_REGISTER, slot, output)));
}

int64_t tile_thread_bits(const Layout *layout, const char *output) {
  int64_t images[WORD_BITS] = {0}, bits = 0;
  for (int bit = find_thread_images(layout, output, images); bit-- > 0;) bits |= (int64_t)(images[bit] != 0) << bit;
  return bits;
}

static Expr *thread_bits(const Threads *threads, int64_t bits) {
  return expr_and(threads->builder.context, threads->thread, expr_constant(threads->builder.context, bits));
}

Expr *tile_is_first(const Threads *threads, int64_t bits) {
  return expr_scale(threads->builder.context, thread_bits(threads, bits), -1);
}

static void combine_lanes(Threads *threads, int64_t bit, ScalarOpcode combiner, int count, Scalar **values) {
  Context *context = threads->builder.context;
  Expr *zero = expr_constant(context, 0);
  Value **received = NEW_ARRAY(&context->scratch, Value *, count);
  for (int i = 0; i < count; i++) received[i] = build_register(&threads->builder, values[i]->type, 1);
  Op *shuffle = build_op(&threads->builder, OP_SHUFFLE);
  shuffle->expr = expr_xor(context, thread_bits(threads, WARP_THREADS - 1), expr_constant(context, bit));
  for (int i = 0; i < count; i++) op_add_store(context, shuffle, received[i], zero, values[i], NULL);
  for (int i = 0; i < count; i++)
    values[i] =
        threads_keep(threads, scalar_binary(context, combiner, values[i], scalar_read(context, received[i], &zero)));
}

static void combine_warps(Threads *threads, int64_t bits, ScalarOpcode combiner, int count, Scalar **values) {
  Context *context = threads->builder.context;
  Value **shared = NEW_ARRAY(&context->scratch, Value *, count);
  for (int i = 0; i < count; i++)
    shared[i] = build_buffer(&threads->builder, values[i]->type, &(Shape){1, {expr_constant(context, threads->count)}});
  Op *publish = build_op(&threads->builder, OP_ASSIGN);
  for (int i = 0; i < count; i++) op_add_store(context, publish, shared[i], threads->thread, values[i], NULL);
  threads_barrier(threads);
  for (int i = 0; i < count; i++) {
    Scalar *total = NULL;
    for (int64_t warp = 0; warp <= bits; warp += WARP_THREADS) {
      if (warp & ~bits) continue;
      Expr *source = expr_offset(context, thread_bits(threads, ~bits), warp);
      Scalar *part = scalar_read(context, shared[i], &source);
      total = total ? scalar_binary(context, combiner, total, part) : part;
    }
    values[i] = threads_keep(threads, total);
  }
  // The memory is free for the next use only once every thread has read it.
  threads_barrier(threads);
}

void tile_combine(Threads *threads, int64_t bits, ScalarOpcode combiner, int count, Scalar **values) {
  for (int64_t bit = 1; bit < WARP_THREADS; bit *= 2) {
    if (bits & bit) combine_lanes(threads, bit, combiner, count, values);
  }
  if (bits >= WARP_THREADS) combine_warps(threads, bits & -WARP_THREADS, combiner, count, values);
}
