// Layouts of tensors: shapes, and the standard encodings.
#include <string.h>

#include "api/layout/handle.h"
#include "layout/encodings.h"

#define BAD_AXES "expected lists of at most 16 numbers, with one for each axis in all of them"
#define SAME_RANK(...) \
  have_same_rank((const tegula_layout_axes *[]){__VA_ARGS__}, COUNT_OF(((const void *[]){__VA_ARGS__})))

static bool have_same_rank(const tegula_layout_axes *const *lists, int count) {
  for (int i = 0; i < count; i++)
    if (!lists[i] || lists[i]->count != lists[0]->count) return false;
  return lists[0]->count >= 0 && lists[0]->count <= LAYOUT_MAX_DIMS;
}

typedef struct {
  int axes[LAYOUT_MAX_DIMS];
} Order;

// An axis out of range stays so.
static Order read_order(const tegula_layout_axes *given) {
  Order order = {0};
  FOR_EACH (axis, *given) order.axes[axis_index] = axis >= 0 && axis < LAYOUT_MAX_DIMS ? axis : -1;
  return order;
}

tegula_status *tegula_layout_standard_dims(const tegula_layout_axes *shape, tegula_layout_dims *result) {
  if (!SAME_RANK(shape)) return handle_refuse(BAD_AXES, NULL);
  LayoutDims dims = dims_standard(shape->count, shape->items);
  *result = handle_write_dims(&dims);
  return NULL;
}

tegula_status *tegula_layout_identity_nd(const char *input, const tegula_layout_axes *shape,
                                         const tegula_layout_axes *order, tegula_layout **result) {
  if (!input || !SAME_RANK(shape, order)) return handle_refuse(input ? BAD_AXES : BAD_NAME, result);
  return handle_publish(layout_identity_nd(input, shape->count, shape->items, read_order(order).axes), result);
}

tegula_status *tegula_layout_shrink(const tegula_layout *layout, const tegula_layout_dims *shape,
                                    bool broadcast_registers, tegula_layout **result) {
  LayoutDims dims;
  if (!handle_read_dims(shape, &dims)) return handle_refuse(BAD_LIST, result);
  return handle_publish(layout_shrink(handle_value(layout), dims, broadcast_registers), result);
}

tegula_status *tegula_layout_grow(const tegula_layout *layout, const tegula_layout_dims *shape,
                                  tegula_layout **result) {
  LayoutDims dims;
  if (!handle_read_dims(shape, &dims)) return handle_refuse(BAD_LIST, result);
  return handle_publish(layout_grow(handle_value(layout), dims), result);
}

tegula_status *tegula_layout_reshape(const tegula_layout *layout, const tegula_layout_axes *shape,
                                     tegula_layout **result) {
  if (!SAME_RANK(shape)) return handle_refuse(BAD_AXES, result);
  return handle_publish(layout_reshape(handle_value(layout), shape->count, shape->items), result);
}

tegula_status *tegula_layout_transpose(const tegula_layout *layout, const tegula_layout_axes *order,
                                       tegula_layout **result) {
  if (!SAME_RANK(order)) return handle_refuse(BAD_AXES, result);
  return handle_publish(layout_transpose(handle_value(layout), order->count, read_order(order).axes), result);
}

tegula_status *tegula_layout_blocked(const tegula_layout_axes *shape, const tegula_layout_axes *per_thread,
                                     const tegula_layout_axes *threads, const tegula_layout_axes *warps,
                                     const tegula_layout_axes *order, tegula_layout **result) {
  if (!SAME_RANK(shape, per_thread, threads, warps, order)) return handle_refuse(BAD_AXES, result);
  return handle_publish(layout_blocked(shape->count, shape->items, per_thread->items, threads->items, warps->items,
                                       read_order(order).axes),
                        result);
}

tegula_status *tegula_layout_slice(const tegula_layout *parent, int axis, tegula_layout **result) {
  return handle_publish(layout_slice(handle_value(parent), axis), result);
}

static bool read_grid(const tegula_layout_axes *shape, const tegula_mma_grid *given, MmaGrid *grid) {
  if (!given || !SAME_RANK(shape, &given->warps)) return false;
  *grid = (MmaGrid){given->version, shape->count, .instruction_columns = given->instruction_columns};
  memcpy(grid->warps, given->warps.items, shape->count * sizeof(int64_t));
  return true;
}

tegula_status *tegula_layout_mma_accumulator(const tegula_layout_axes *shape, const tegula_mma_grid *grid,
                                             tegula_layout **result) {
  MmaGrid warps;
  if (!read_grid(shape, grid, &warps)) return handle_refuse(BAD_AXES, result);
  return handle_publish(layout_mma_accumulator(&warps, shape->items), result);
}

tegula_status *tegula_layout_mma_operand(const tegula_layout_axes *shape, const tegula_mma_grid *grid, int operand,
                                         int64_t k_width, tegula_layout **result) {
  MmaGrid warps;
  if (!read_grid(shape, grid, &warps)) return handle_refuse(BAD_AXES, result);
  return handle_publish(layout_mma_operand(&warps, operand, k_width, shape->items), result);
}

tegula_status *tegula_layout_swizzled_shared(const tegula_layout_axes *shape, int64_t vector, int64_t per_phase,
                                             int64_t max_phase, const tegula_layout_axes *order,
                                             tegula_layout **result) {
  if (!SAME_RANK(shape, order)) return handle_refuse(BAD_AXES, result);
  return handle_publish(
      layout_swizzled_shared(shape->count, shape->items, vector, per_phase, max_phase, read_order(order).axes), result);
}

tegula_status *tegula_layout_mma_shared(const tegula_layout_axes *shape, int swizzle_bytes, int element_bits,
                                        bool is_transposed, tegula_layout **result) {
  if (!shape || shape->count != 2) return handle_refuse("mma shared: expected the shape of a matrix", result);
  return handle_publish(layout_mma_shared(shape->items, swizzle_bytes, element_bits, is_transposed), result);
}

tegula_status *tegula_layout_over_blocks(const tegula_layout *share, const tegula_layout_axes *blocks,
                                         const tegula_layout_axes *splits, const tegula_layout_axes *order,
                                         tegula_layout **result) {
  if (!SAME_RANK(blocks, splits, order)) return handle_refuse(BAD_AXES, result);
  return handle_publish(
      layout_over_blocks(handle_value(share), blocks->count, blocks->items, splits->items, read_order(order).axes),
      result);
}
