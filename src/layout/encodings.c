#include "layout/encodings.h"

#include <inttypes.h>

#include "support/integers.h"

Layout layout_blocked(int rank, const int64_t *shape, const int64_t *per_thread, const int64_t *threads,
                      const int64_t *warps, const int *order) {
  Layout tile = LAYOUT_PRODUCT(layout_identity_nd(LAYOUT_REGISTER, rank, per_thread, order),
                               layout_identity_nd(LAYOUT_LANE, rank, threads, order),
                               layout_identity_nd(LAYOUT_WARP, rank, warps, order));
  return layout_fit(tile, rank, shape);
}

Layout layout_slice(Layout parent, int axis) {
  if (parent.has_failed) return parent;
  if (axis < 0 || axis >= parent.outputs.count)
    return layout_failure("slice: expected an axis below %d, found %d", parent.outputs.count, axis);
  parent = layout_sort_axes(parent);
  LayoutDims kept = dims_filter(&parent.outputs, &LAYOUT_NAMES(parent.outputs.items[axis].name), false);
  Layout slice = layout_project(&parent, parent.inputs, kept);
  for (int i = 0; i < kept.count; i++) slice.outputs.items[i].name = layout_dim(i);
  return layout_zero_mask(&slice, LAYOUT_REGISTER) ? layout_remove_zero_bases(slice, LAYOUT_REGISTER) : slice;
}

// The last two axes as asked, and then the batches from last to first.
static void matrix_order(int rank, bool is_row_major, int *order) {
  for (int i = 0; i < rank; i++) order[i] = rank - 1 - (i < 2 && !is_row_major ? 1 - i : i);
}

// A fragment of `rows` x `columns`, where order[0] is the axis of the columns. A thread holds `width` neighbours, four
// lanes lie along a row and eight down a column, and further registers cover the rest.
static Layout mma_fragment(int rank, const int *order, int64_t width, int64_t rows, int64_t columns) {
  int64_t ones[LAYOUT_MAX_DIMS];
  for (int i = 0; i < rank; i++) ones[i] = 1;
  const char *along = layout_dim(order[0]), *down = layout_dim(order[1]);
  return LAYOUT_PRODUCT(layout_identity_nd(LAYOUT_REGISTER, rank, ones, order),
                        layout_identity(width, LAYOUT_REGISTER, along), layout_identity(4, LAYOUT_LANE, along),
                        layout_identity(8, LAYOUT_LANE, down), layout_identity(rows / 8, LAYOUT_REGISTER, down),
                        layout_identity(columns / width / 4, LAYOUT_REGISTER, along));
}

// Warps along `copied_axis`, if there is one, hold copies.
static Layout spread_over_warps(Layout fragment, const MmaGrid *grid, int copied_axis, const int64_t *shape) {
  int order[LAYOUT_MAX_DIMS];
  matrix_order(grid->rank, grid->version == 2, order);
  for (int i = 0; i < grid->rank; i++) {
    int64_t count = grid->warps[order[i]];
    const char *axis = layout_dim(order[i]);
    if (count < 1) return layout_failure("mma: expected a power of two, found %" PRId64 " warps", count);
    fragment = layout_product(fragment, order[i] == copied_axis ? layout_zeros(count, LAYOUT_WARP, axis, 1)
                                                                : layout_identity(count, LAYOUT_WARP, axis));
  }
  return layout_fit(fragment, grid->rank, shape);
}

static bool is_grid(const MmaGrid *grid) {
  return (grid->version == 2 || grid->version == 3) && grid->rank >= 2 && grid->rank <= LAYOUT_MAX_DIMS;
}

static Layout bad_grid(const MmaGrid *grid) {
  return layout_failure("mma: expected version 2 or 3 and a rank from 2 to %d, found version %d and rank %d",
                        LAYOUT_MAX_DIMS, grid->version, grid->rank);
}

Layout layout_mma_accumulator(const MmaGrid *grid, const int64_t *shape) {
  if (!is_grid(grid)) return bad_grid(grid);
  int64_t columns = grid->version == 2 ? 8 : grid->instruction_columns;
  if (!is_power_of_2(columns) || columns < 8 || columns > 256)
    return layout_failure("mma: expected an instruction N of 8, 16, ... 256, found %" PRId64, columns);
  int order[LAYOUT_MAX_DIMS];
  matrix_order(grid->rank, true, order);
  return spread_over_warps(mma_fragment(grid->rank, order, 2, 16, columns), grid, -1, shape);
}

Layout layout_mma_operand(const MmaGrid *grid, MmaOperand operand, int64_t k_width, const int64_t *shape) {
  if (!is_grid(grid)) return bad_grid(grid);
  if (operand != MMA_A && (operand != MMA_B || grid->version == 3))
    return layout_failure("mma: expected operand 0, or 1 in version 2, found %d", operand);
  if (!is_power_of_2(k_width) || k_width > INT32_MAX)
    return layout_failure("mma: expected a power of two, found a k width of %" PRId64, k_width);
  int order[LAYOUT_MAX_DIMS];
  matrix_order(grid->rank, operand == MMA_A, order);
  Layout fragment = mma_fragment(grid->rank, order, k_width, operand == MMA_A ? 16 : 8, 8 * k_width);
  return spread_over_warps(fragment, grid, order[0], shape);
}

Layout layout_swizzled_shared(int rank, const int64_t *shape, int64_t vector, int64_t per_phase, int64_t max_phase,
                              const int *order) {
  if (!is_power_of_2(vector) || !is_power_of_2(per_phase) || !is_power_of_2(max_phase))
    return layout_failure("swizzle: expected powers of two, found %" PRId64 ", %" PRId64 " and %" PRId64, vector,
                          per_phase, max_phase);
  Layout layout = layout_identity_nd(LAYOUT_OFFSET, rank, shape, order);
  if (layout.has_failed || rank < 2) return layout;
  LayoutDim columns = layout.outputs.items[0], rows = layout.outputs.items[1];
  for (int bit = 0; bit < dim_bits(rows); bit++) {
    uint64_t phase = bit_at(bit) / per_phase % max_phase;
    layout.bases[dim_bits(columns) + bit] |= phase * vector % columns.size;
  }
  return layout_sort_axes(layout);
}

Layout layout_mma_shared(const int64_t shape[2], int swizzle_bytes, int element_bits, bool is_transposed) {
  if (swizzle_bytes != 32 && swizzle_bytes != 64 && swizzle_bytes != 128)
    return layout_failure("mma shared: expected a swizzle of 32, 64 or 128 bytes, found %d", swizzle_bytes);
  if (!is_power_of_2(element_bits) || element_bits < 8 || element_bits > 64)
    return layout_failure("mma shared: expected elements of 8, 16, 32 or 64 bits, found %d", element_bits);
  int along = !is_transposed, down = is_transposed;
  int64_t panel[2];
  panel[along] = swizzle_bytes * 8 / element_bits;
  panel[down] = min_of(max_of(shape[down], 8), 256);  // The most that one TMA copy brings.
  if (shape[0] < panel[0] || shape[1] < panel[1])
    return layout_failure("mma shared: expected at least %" PRId64 "x%" PRId64 ", found %" PRId64 "x%" PRId64, panel[0],
                          panel[1], shape[0], shape[1]);
  Layout tile = layout_swizzled_shared(2, panel, 128 / element_bits, 128 / swizzle_bytes, swizzle_bytes / 16,
                                       (int[]){along, down});
  return layout_fit(tile, 2, shape);
}

Layout layout_over_blocks(Layout share, int rank, const int64_t *blocks, const int64_t *splits, const int *order) {
  Layout spread = layout_identity_nd(LAYOUT_BLOCK, rank, blocks, order);
  spread = layout_sort_axes(layout_shrink(spread, dims_standard(rank, splits), true));
  FOR_EACH (output, spread.outputs)
    if (output.size != splits[output_index])
      return layout_failure("expected at most as many splits as blocks, found %" PRId64 " and %" PRId64,
                            splits[output_index], output.size);
  return layout_product(layout_sort_axes(share), spread);
}
