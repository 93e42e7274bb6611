#include "layout/shapes.h"

#include "support/integers.h"

// Whether `order` lists each of `rank` axes once, for a rank that a layout can have.
static bool is_order(int rank, const int *order) {
  return rank <= LAYOUT_MAX_DIMS && action_is_valid(order, rank, rank);
}

static Layout bad_order(int rank) {
  if (rank < 0 || rank > LAYOUT_MAX_DIMS)
    return layout_failure("expected a rank of at most %d, found %d", LAYOUT_MAX_DIMS, rank);
  return layout_failure("expected an order that lists each axis from 0 to %d once", rank - 1);
}

Layout layout_identity_nd(const char *input, int rank, const int64_t *shape, const int *order) {
  if (!is_order(rank, order)) return bad_order(rank);
  LayoutDims outputs = {.count = rank};
  for (int i = 0; i < rank; i++) outputs.items[i] = (LayoutDim){layout_dim(order[i]), shape[order[i]]};
  Layout checked = layout_new(&(LayoutDims){0}, &outputs);
  if (checked.has_failed) return checked;
  Layout layout = layout_flatten_inputs(layout_identity_on(outputs));
  if (layout.inputs.count) layout.inputs.items[0].name = input;
  return layout;
}

// The layout itself if `shape` is a list of sizes for just its outputs, and otherwise a failure.
static Layout check_shape(const Layout *layout, const LayoutDims *shape) {
  Layout checked = layout_new(&(LayoutDims){0}, shape);
  if (layout->has_failed || checked.has_failed) return layout->has_failed ? *layout : checked;
  FOR_EACH (output, layout->outputs)
    if (dims_find(shape, output.name) < 0) return layout_failure("the shape lacks the output \"%s\"", output.name);
  if (shape->count == layout->outputs.count) return *layout;
  return layout_failure("expected a shape of %d dimensions, found %d", layout->outputs.count, shape->count);
}

Layout layout_shrink(Layout layout, LayoutDims shape, bool broadcast_registers) {
  if (!shape.count || (layout = check_shape(&layout, &shape)).has_failed) return layout;
  LayoutDims outputs = layout.outputs;
  FOR_EACH (output, outputs) outputs.items[output_index].size = min_of(output.size, dims_size(&shape, output.name));
  Layout shrunk = layout_project(&layout, layout.inputs, outputs);
  uint64_t emptied = layout_zero_mask(&shrunk, LAYOUT_REGISTER) & ~layout_zero_mask(&layout, LAYOUT_REGISTER);
  return broadcast_registers || !emptied ? shrunk : layout_remove_bases(shrunk, LAYOUT_REGISTER, emptied);
}

Layout layout_grow(Layout layout, LayoutDims shape) {
  if (!shape.count || (layout = check_shape(&layout, &shape)).has_failed) return layout;
  const char *input = layout.inputs.count ? layout.inputs.items[0].name : "";
  if (!same_name(input, LAYOUT_REGISTER) && !same_name(input, LAYOUT_OFFSET))
    return layout_failure("expected a first input of register or offset to grow, found \"%s\"", input);
  Layout grown = layout;
  FOR_EACH (output, layout.outputs) {
    int64_t repeats = dims_size(&shape, output.name) / output.size;
    if (repeats > 1) grown = layout_product(grown, layout_identity(repeats, input, output.name));
  }
  return grown;
}

Layout layout_fit(Layout tile, int rank, const int64_t *shape) {
  LayoutDims dims = dims_standard(rank, shape);
  return layout_sort_axes(layout_shrink(layout_grow(check_shape(&tile, &dims), dims), dims, true));
}

Layout layout_sort_axes(Layout layout) {
  Layout sorted = layout_transpose_outputs(layout, names_standard(layout.outputs.count));
  return sorted.has_failed ? layout : sorted;
}

Layout layout_reshape(Layout layout, int rank, const int64_t *shape) {
  layout = layout_sort_axes(layout);
  layout = layout_project(&layout, layout.inputs, dims_reversed(&layout.outputs));
  LayoutDims axes = dims_standard(rank, shape);
  return layout_sort_axes(layout_reshape_outputs(layout, dims_reversed(&axes)));
}

Layout layout_transpose(Layout layout, int rank, const int *order) {
  if (layout.has_failed) return layout;
  if (rank != layout.outputs.count || !is_order(rank, order)) return bad_order(layout.outputs.count);
  Layout sorted = layout_sort_axes(layout);
  LayoutDims outputs = sorted.outputs;
  for (int i = 0; i < rank; i++) outputs.items[i] = sorted.outputs.items[order[i]];
  Layout transposed = layout_project(&sorted, sorted.inputs, outputs);
  for (int i = 0; i < rank; i++) transposed.outputs.items[i].name = sorted.outputs.items[i].name;
  return transposed;
}

SquareKind layout_square_kind(const Layout *layout, LayoutNames dims) {
  Layout square = layout_sublayout(*layout, dims, dims);
  if (square.has_failed) return SQUARE_MISSING_DIM;
  FOR_EACH (input, square.inputs)
    if (input.size != layout_output_size(&square, input.name)) return SQUARE_OTHER;
  square = layout_project(&square, square.inputs, square.inputs);
  Layout identity = layout_identity_on(square.inputs);
  if (layout_equal(&square, &identity)) return SQUARE_IDENTITY;
  for (int i = 0; i < dims_bits(&square.inputs); i++)
    if (__builtin_popcountll(square.bases[i]) != 1) return SQUARE_OTHER;
  return layout_is_injective(&square) ? SQUARE_PERMUTATION : SQUARE_OTHER;
}
