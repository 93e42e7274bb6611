#include "target/cuda/mma.h"

#include <assert.h>

#include "support/integers.h"
#include "target/cuda/convert.h"

enum {
  WORD_BYTES = 4,
  MMA_DEPTH_BYTES = 32,
  MMA_SUMS = 4,
  // For multiply-adds a warp is 4 by 8 threads, and each reads vectors of up to 4 elements, in either direction.
  LANE_ROWS = 4,
  LANE_COLUMNS = 8,
  NEIGHBOURS = 4,
};

ElementType multiplier_sum_type(const Multiplier *multiplier) {
  if (!multiplier->uses_tensor_cores) return multiplier->types[0];
  return type_is_float(multiplier->types[0]) ? TYPE_F32 : TYPE_I32;
}

int multiplier_threads(const Multiplier *multiplier) {
  return (int)(WARP_THREADS * multiplier->warps[0] * multiplier->warps[1] * multiplier->slices);
}

static int64_t instruction_depth(const Multiplier *multiplier) {
  return multiplier->uses_tensor_cores ? MMA_DEPTH_BYTES / type_bytes(multiplier->types[0]) : 1;
}

int64_t multiplier_depth(const Multiplier *multiplier) {
  return multiplier->slices * max_of(instruction_depth(multiplier), NEIGHBOURS);
}

static MmaGrid mma_grid(const Multiplier *multiplier) {
  return (MmaGrid){.version = 2, .rank = 2, .warps = {multiplier->warps[0], multiplier->warps[1]}};
}

static Layout sums_of_one_slice(const Multiplier *multiplier) {
  MmaGrid grid = mma_grid(multiplier);
  if (multiplier->uses_tensor_cores) return layout_mma_accumulator(&grid, multiplier->shape);
  int64_t lanes[2] = {LANE_ROWS, LANE_COLUMNS}, per_thread[2];
  for (int axis = 0; axis < 2; axis++)
    per_thread[axis] = min_of(multiplier->shape[axis] / multiplier->warps[axis] / lanes[axis], NEIGHBOURS);
  return layout_blocked(2, multiplier->shape, per_thread, lanes, multiplier->warps, (int[]){1, 0});
}

static Layout over_slices(const Multiplier *multiplier, Layout layout, int axis) {
  if (multiplier->slices == 1) return layout;
  return layout_product(layout, layout_identity(multiplier->slices, LAYOUT_WARP, layout_dim(axis)));
}

Layout multiplier_sum_layout(const Multiplier *multiplier) {
  return over_slices(multiplier, sums_of_one_slice(multiplier), 2);
}

static int depth_axis(MmaOperand operand) { return operand == MMA_A; }

static Layout operand_of_one_slice(const Multiplier *multiplier, MmaOperand operand, int64_t depth) {
  int axis = depth_axis(operand);
  if (multiplier->uses_tensor_cores) {
    MmaGrid grid = mma_grid(multiplier);
    int64_t shape[2] = {multiplier->shape[0], multiplier->shape[1]};
    shape[axis] = depth;
    return layout_mma_operand(&grid, operand, WORD_BYTES / type_bytes(multiplier->types[operand]), shape);
  }
  // A thread holds every step for the rows, or the columns, of its sums.
  Layout lines = layout_sort_axes(layout_product(layout_identity(depth, LAYOUT_REGISTER, layout_dim(1)),
                                                 layout_slice(sums_of_one_slice(multiplier), axis)));
  return operand == MMA_A ? lines : layout_transpose(lines, 2, (int[]){1, 0});
}

Layout multiplier_operand_layout(const Multiplier *multiplier, MmaOperand operand, int64_t depth) {
  return over_slices(multiplier, operand_of_one_slice(multiplier, operand, depth / multiplier->slices),
                     depth_axis(operand));
}

static Scalar **new_values(Context *context, const Layout *layout) {
  return NEW_ARRAY(&context->scratch, Scalar *, tile_register_count(layout));
}

static Fragments pack_fragments(Threads *threads, Layout layout, int group, Scalar *const *values) {
  Fragments fragments = {.layout = layout, .group = group};
  for (int64_t i = 0; i < tile_register_count(&layout); i += group)
    LIST_PUSH(&threads->builder.context->scratch, &fragments.registers, tile_pack(threads, values + i, group));
  return fragments;
}

Fragments fragments_of_sums(Threads *threads, const Multiplier *multiplier) {
  Context *context = threads->builder.context;
  Layout layout = multiplier_sum_layout(multiplier);
  Scalar **initial = new_values(context, &layout);
  for (int64_t i = 0; i < tile_register_count(&layout); i++)
    initial[i] = scalar_bits(context, multiplier_sum_type(multiplier), 0);
  return pack_fragments(threads, layout, multiplier->uses_tensor_cores ? MMA_SUMS : 1, initial);
}

// Tensor cores cut a tf32 short, which would shrink every layer's results a little. Half of the last place that they
// keep makes that a rounding. Adding it as a float keeps infinities and NaN what they are.
static Scalar *round_for_tf32(Context *context, Scalar *value) {
  Scalar *sign_and_exponent = scalar_binary(context, SCALAR_AND, scalar_bitcast(context, TYPE_U32, value),
                                            scalar_bits(context, TYPE_U32, 0xFF800000));
  return scalar_fma(context, scalar_bitcast(context, TYPE_F32, sign_and_exponent),
                    scalar_number(context, TYPE_F32, 0x1p-11), value);
}

Fragments fragments_of_operand(Threads *threads, const Multiplier *multiplier, MmaOperand operand, int64_t depth,
                               Scalar *const *values) {
  Context *context = threads->builder.context;
  Layout layout = multiplier_operand_layout(multiplier, operand, depth);
  if (!multiplier->uses_tensor_cores) return pack_fragments(threads, layout, 1, values);
  ElementType type = multiplier->types[operand];
  Scalar **factors = new_values(context, &layout);
  for (int64_t i = 0; i < tile_register_count(&layout); i++)
    factors[i] = type == TYPE_F32 ? round_for_tf32(context, values[i]) : values[i];
  return pack_fragments(threads, layout, (operand == MMA_A ? 4 : 2) * WORD_BYTES / type_bytes(type), factors);
}

Fragments fragments_load(Threads *threads, const Multiplier *multiplier, MmaOperand operand, const Stage *stage,
                         Expr *slot, int64_t first, int64_t depth) {
  int64_t origin[2] = {0, 0};
  origin[depth_axis(operand)] = first;
  Scalar **values = stage_load(threads, stage, multiplier_operand_layout(multiplier, operand, depth), origin, slot);
  return fragments_of_operand(threads, multiplier, operand, depth, values);
}

Scalar **fragments_values(Context *context, const Fragments *fragments) {
  Scalar **values = new_values(context, &fragments->layout);
  FOR_EACH (packed, fragments->registers)
    tile_unpack(context, packed, values + (int64_t)packed_index * fragments->group);
  return values;
}

void fragments_assign(Threads *threads, const Fragments *fragments, Scalar *const *values) {
  Fragments packed = pack_fragments(threads, fragments->layout, fragments->group, values);
  fragments_copy(threads, fragments, &packed);
}

void fragments_copy(Threads *threads, const Fragments *target, const Fragments *source) {
  Context *context = threads->builder.context;
  Expr *lane = vector_lane(context, target->group);
  FOR_EACH (packed, source->registers) {
    threads_assign(threads, target->registers.items[packed_index], lane, scalar_read(context, packed, &lane));
  }
}

// The register whose first element lies so far from the thread's own first one.
static Value *register_at(const Fragments *fragments, int64_t row, int64_t column) {
  const Layout *layout = &fragments->layout;
  Span registers = span_of(layout_bases(layout, LAYOUT_REGISTER), layout_input_bits(layout, LAYOUT_REGISTER));
  uint64_t number = 0;
  span_holds(&registers, dims_pack(&layout->outputs, (int64_t[]){row, column}), &number);
  return fragments->registers.items[number / (uint64_t)fragments->group];
}

static void multiply_add(Threads *threads, const Multiplier *multiplier, Value *sum, Value *a, Value *b) {
  Context *context = threads->builder.context;
  if (multiplier->uses_tensor_cores) {
    Op *mma = build_op(&threads->builder, OP_MMA);
    Value *operands[] = {sum, a, b};
    for (int i = 0; i < COUNT_OF(operands); i++) LIST_PUSH(&context->arena, &mma->operands, operands[i]);
    return;
  }
  Expr *zero = expr_constant(context, 0);
  Scalar *next = scalar_fma(context, scalar_read(context, a, &zero), scalar_read(context, b, &zero),
                            scalar_read(context, sum, &zero));
  threads_assign(threads, sum, zero, next);
}

void fragments_multiply(Threads *threads, const Multiplier *multiplier, const Fragments *sums, const Fragments *a,
                        const Fragments *b) {
  int64_t depth = layout_output_size(&a->layout, layout_dim(1));
  assert(depth == layout_output_size(&b->layout, layout_dim(0)));
  for (int64_t step = 0; step < depth / multiplier->slices; step += instruction_depth(multiplier)) {
    FOR_EACH (sum, sums->registers) {
      int64_t first = (int64_t)sum_index * sums->group,
              row = layout_apply_one(&sums->layout, LAYOUT_REGISTER, first, layout_dim(0)),
              column = layout_apply_one(&sums->layout, LAYOUT_REGISTER, first, layout_dim(1));
      multiply_add(threads, multiplier, sum, register_at(a, row, step), register_at(b, step, column));
    }
  }
}
