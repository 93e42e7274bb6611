// The plans of src/layout say what each thread does, so this only writes them out. Naming a register costs nothing, and
// LLVM drops the values that no one reads.
#include "target/cuda/convert.h"

#include <assert.h>

#include "target/cuda/tile.h"

TransferOptions tile_transfer_options(ElementType type) {
  int bits = 8 * type_bytes(type);
  // ldmatrix fills registers with bytes as they are in memory, which a narrower type does not keep.
  return (TransferOptions){.element_bits = bits, .may_load_matrix = type_bits(type) == bits};
}

static Scalar **new_tile(Context *context, int64_t count) { return NEW_ARRAY(&context->scratch, Scalar *, count); }

Expr *tile_lane(Context *context, const Value *packed) {
  return expr_variable(context, LANE_VARIABLE, packed->shape.extents[0]);
}

Scalar *tile_vector(Context *context, Value *packed) {
  return scalar_read(context, packed, (Expr *[]){tile_lane(context, packed)});
}

// Whether the values are neighbouring elements of one register.
static bool is_run(Scalar *const *values, int count) {
  for (int i = 0; i < count; i++) {
    const Value *source = values[i]->tensor;
    if (!source || source != values[0]->tensor || !value_is(source, OP_REGISTER) || values[i]->expr ||
        !expr_is(values[i]->indices[0], values[0]->indices[0]->value + i))
      return false;
  }
  return true;
}

Value *tile_pack(Threads *threads, Scalar *const *values, int count) {
  Context *context = threads->builder.context;
  Value *packed = build_register(&threads->builder, values[0]->type, count);
  Op *assign = build_op(&threads->builder, OP_ASSIGN);
  if (is_run(values, count)) {
    Expr *lane = tile_lane(context, packed), *source = expr_add(context, values[0]->indices[0], lane);
    op_add_store(context, assign, packed, lane, scalar_read(context, values[0]->tensor, &source), NULL);
    return packed;
  }
  for (int i = 0; i < count; i++) op_add_store(context, assign, packed, expr_constant(context, i), values[i], NULL);
  return packed;
}

void tile_unpack(Context *context, Value *packed, Scalar **values) {
  for (int64_t i = 0; i < packed->shape.extents[0]->value; i++)
    values[i] = scalar_read(context, packed, (Expr *[]){expr_constant(context, i)});
}

// The tile whose value i is values[map(i)].
static Scalar **renamed(Context *context, const Layout *map, Scalar *const *values) {
  Scalar **result = new_tile(context, map->inputs.items[0].size);
  for (int64_t i = 0; i < map->inputs.items[0].size; i++) result[i] = values[layout_apply(map, (uint64_t)i)];
  return result;
}

static Scalar **kept(Threads *threads, Scalar *const *values, int64_t count) {
  Scalar **result = new_tile(threads->builder.context, count);
  for (int64_t i = 0; i < count; i++) result[i] = threads_keep(threads, values[i]);
  return result;
}

// A map from `input` and the thread, at one value of that input.
static Expr *thread_index(const Threads *threads, const Layout *map, const char *input, int64_t value) {
  Context *context = threads->builder.context;
  const char *output = map->outputs.items[0].name;
  return expr_xor(context, tile_index(threads, map, 0, output),
                  expr_constant(context, layout_apply_one(map, input, value, output)));
}

static Expr *shared_offset(const Threads *threads, const SharedAccess *access, Expr *base, int64_t instruction,
                           int64_t block) {
  Context *context = threads->builder.context;
  int64_t moved = layout_apply_one(&access->address, LAYOUT_INSTRUCTION, instruction, LAYOUT_OFFSET) ^
                  layout_apply_one(&access->address, LAYOUT_BLOCK, block, LAYOUT_OFFSET);
  return expr_add(
      context, base,
      expr_xor(context, tile_index(threads, &access->address, 0, LAYOUT_OFFSET), expr_constant(context, moved)));
}

static void store_round(Threads threads, const SharedAccess *access, Value *buffer, Expr *base, Scalar *const *slots) {
  Context *context = threads.builder.context;
  assert(access->kind == ACCESS_VECTOR);
  threads_enter_if(&threads, tile_is_first(&threads, access->idle_lanes | access->idle_warps * WARP_THREADS));
  for (int64_t i = 0; i < access->count; i++) {
    Value *packed = tile_pack(&threads, slots + i * access->width, access->width);
    Expr *offset = expr_add(context, shared_offset(&threads, access, base, i, 0), tile_lane(context, packed));
    threads_assign(&threads, buffer, offset, tile_vector(context, packed));
  }
}

static void load_round(Threads *threads, const SharedAccess *access, Value *buffer, Expr *base, int64_t block,
                       Scalar **slots) {
  Context *context = threads->builder.context;
  for (int64_t i = 0; i < access->count; i++) {
    Value *packed = build_register(&threads->builder, buffer->type, access->width);
    Expr *offset = shared_offset(threads, access, base, i, block), *element = tile_lane(context, packed);
    if (access->kind == ACCESS_VECTOR) {
      Scalar *read = scalar_read(context, buffer, (Expr *[]){expr_add(context, offset, element)});
      threads_assign(threads, packed, element, read);
    } else {
      Op *load = build_op(&threads->builder, access->kind == ACCESS_MATRIX ? OP_LOAD_MATRIX : OP_LOAD_TRANSPOSED);
      load->expr = offset;
      LIST_PUSH(&context->arena, &load->operands, buffer);
      LIST_PUSH(&context->arena, &load->operands, packed);
    }
    tile_unpack(context, packed, slots + i * access->width);
  }
}

static int64_t slots_in_round(const SharedAccess *access) { return access->count * access->width; }

Scalar **tile_load_block(Threads *threads, const SharedAccess *access, Value *buffer, Expr *base, int64_t block) {
  Scalar **slots = new_tile(threads->builder.context, slots_in_round(access));
  load_round(threads, access, buffer, base, block, slots);
  return renamed(threads->builder.context, &access->slots, slots);
}

static Scalar **pass_through_shared(Threads *threads, const Swizzle *swizzle, Scalar *const *values) {
  Context *context = threads->builder.context;
  assert(!swizzle->crosses_blocks);
  ElementType type = values[0]->type;
  Expr *size = expr_constant(context, swizzle->buffer_bytes / type_bytes(type)), *zero = expr_constant(context, 0);
  Value *buffer = build_buffer(&threads->builder, type, &(Shape){1, {size}});
  Scalar **stored = renamed(context, &swizzle->store.registers, values),
         **loaded = new_tile(context, slots_in_round(&swizzle->load) * swizzle->round_count);
  for (int64_t round = 0; round < swizzle->round_count; round++) {
    store_round(*threads, &swizzle->store, buffer, zero, stored + round * slots_in_round(&swizzle->store));
    threads_barrier(threads);
    load_round(threads, &swizzle->load, buffer, zero, 0, loaded + round * slots_in_round(&swizzle->load));
    threads_barrier(threads);
  }
  return renamed(context, &swizzle->load.slots, loaded);
}

// Whether this thread's lane has an odd number of the bits of `mask`.
static Scalar *lane_parity(const Threads *threads, int mask) {
  Context *context = threads->builder.context;
  Layout parity = layout_zeros(WARP_THREADS, LAYOUT_LANE, "parity", 2);
  for (int bit = 0; bit < WARP_LANE_BITS; bit++) parity.bases[bit] = mask >> bit & 1;
  return scalar_truth(context, expr_offset(context, tile_index(threads, &parity, 0, "parity"), -1));
}

static Scalar **move_registers(Threads *threads, const RegisterMove *move, Scalar *const *values) {
  Context *context = threads->builder.context;
  int64_t count = move->rename.outputs.items[0].size;
  for (const LaneSwap *swap = move->swaps; swap < move->swaps + move->swap_count; swap++) {
    Scalar *is_swapped = lane_parity(threads, swap->lane_mask), **swapped = new_tile(context, count);
    for (int64_t i = 0; i < count; i++)
      swapped[i] = threads_keep(threads, scalar_select(context, is_swapped, values[i ^ swap->flip], values[i]));
    values = swapped;
  }
  return renamed(context, &move->rename, values);
}

static Scalar **pass_through_shuffles(Threads *threads, const Shuffles *shuffles, Scalar *const *values) {
  Context *context = threads->builder.context;
  Scalar **sent = move_registers(threads, &shuffles->send, values);
  for (int64_t i = 0; i < tile_register_count(&shuffles->source_lane); i += shuffles->pack) {
    Value *packed = tile_pack(threads, sent + i, shuffles->pack);
    if (!shuffles_value_stays(shuffles, i)) {
      Op *shuffle = build_op(&threads->builder, OP_SHUFFLE);
      shuffle->expr = thread_index(threads, &shuffles->source_lane, LAYOUT_REGISTER, i);
      op_add_store(context, shuffle, packed, tile_lane(context, packed), tile_vector(context, packed), NULL);
    }
    tile_unpack(context, packed, sent + i);
  }
  return move_registers(threads, &shuffles->receive, sent);
}

Scalar **tile_follow(Threads *threads, const Conversion *conversion, Scalar *const *values) {
  assert(conversion->method != CONVERSION_FAILED);
  if (conversion->method == CONVERSION_SHARED) return pass_through_shared(threads, &conversion->swizzle, values);
  if (conversion->method == CONVERSION_SHUFFLES) return pass_through_shuffles(threads, &conversion->shuffles, values);
  return kept(threads, renamed(threads->builder.context, &conversion->rename, values),
              conversion->rename.inputs.items[0].size);
}

Scalar **tile_convert(Threads *threads, Layout source, Layout target, Scalar *const *values) {
  // Each round costs two barriers, so a buffer is split only where its size would keep other blocks from running.
  enum { BUFFER_BYTES = 16 << 10 };
  TransferOptions options = tile_transfer_options(values[0]->type);
  options.buffer_bytes = BUFFER_BYTES;
  Conversion conversion = conversion_plan(source, target, &options);
  return tile_follow(threads, &conversion, values);
}
