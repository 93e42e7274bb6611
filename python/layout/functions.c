// The module's utilities and standard encodings.
#include "binding.h"

#define FUNCTION(name) static PyObject *name(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords)

static PyObject *square_is_at_least(tegula_square_kind least, PyObject *arguments, PyObject *keywords) {
  const tegula_layout *layout;
  WITH_NAMES Names dims = {0};
  tegula_square_kind kind;
  if (!PARSE("O&O&", KEYWORDS("layout", "dim_names"), read_layout, &layout, read_names, &dims)) return NULL;
  return succeeds(tegula_layout_square_kind(layout, &dims.names, &kind)) ? PyBool_FromLong(kind >= least) : NULL;
}

FUNCTION(square_sublayout_is_identity) { return square_is_at_least(TEGULA_SQUARE_IDENTITY, arguments, keywords); }

FUNCTION(square_sublayout_is_permutation) { return square_is_at_least(TEGULA_SQUARE_PERMUTATION, arguments, keywords); }

FUNCTION(ensure_layout_not_larger_than) {
  const tegula_layout *layout;
  WITH_NAMES Names shape = {0};
  int broadcast = true;
  if (!PARSE("O&O&|p", KEYWORDS("layout", "shape", "broadcast_registers"), read_layout, &layout, read_dims, &shape,
             &broadcast))
    return NULL;
  RETURN_LAYOUT(tegula_layout_shrink, layout, &shape.dims, broadcast);
}

FUNCTION(ensure_layout_not_smaller_than) {
  const tegula_layout *layout;
  WITH_NAMES Names shape = {0};
  if (!PARSE("O&O&", KEYWORDS("layout", "shape"), read_layout, &layout, read_dims, &shape)) return NULL;
  RETURN_LAYOUT(tegula_layout_grow, layout, &shape.dims);
}

static PyObject *standard_dims(const tegula_layout_axes *shape, bool has_sizes) {
  tegula_layout_dims dims;
  return succeeds(tegula_layout_standard_dims(shape, &dims)) ? list_of_dims(&dims, has_sizes) : NULL;
}

FUNCTION(standard_out_dim_names) {
  tegula_layout_axes shape = {0};
  return PARSE("i", KEYWORDS("rank"), &shape.count) ? standard_dims(&shape, false) : NULL;
}

FUNCTION(standard_out_dim_pairs) {
  tegula_layout_axes shape;
  return PARSE("O&", KEYWORDS("shape"), read_axes, &shape) ? standard_dims(&shape, true) : NULL;
}

FUNCTION(identity_standard_nd) {
  const char *input;
  tegula_layout_axes shape, order;
  if (!PARSE("sO&O&", KEYWORDS("in_dim", "shape", "order"), &input, read_axes, &shape, read_axes, &order)) return NULL;
  RETURN_LAYOUT(tegula_layout_identity_nd, input, &shape, &order);
}

FUNCTION(supremum) {
  WITH_NAMES Names x = {0};
  WITH_NAMES Names y = {0};
  tegula_layout_names merged;
  if (!PARSE("O&O&", KEYWORDS("x", "y"), read_names, &x, read_names, &y) ||
      !succeeds(tegula_layout_supremum(&x.names, &y.names, &merged)))
    return NULL;
  PyObject *list = PyList_New(0);
  for (int i = 0; list && i < merged.count; i++) append(&list, PyUnicode_FromString(merged.items[i]));
  return list;
}

FUNCTION(reshape_layout) {
  const tegula_layout *layout;
  tegula_layout_axes shape;
  if (!PARSE("O&O&", KEYWORDS("layout", "shape"), read_layout, &layout, read_axes, &shape)) return NULL;
  RETURN_LAYOUT(tegula_layout_reshape, layout, &shape);
}

FUNCTION(transpose_linear_layout) {
  const tegula_layout *layout;
  tegula_layout_axes order;
  if (!PARSE("O&O&", KEYWORDS("layout", "order"), read_layout, &layout, read_axes, &order)) return NULL;
  RETURN_LAYOUT(tegula_layout_transpose, layout, &order);
}

FUNCTION(select_values) {
  Action action;
  PyObject *values;
  if (!PARSE("OO&", KEYWORDS("values", "action"), &values, read_action, &action)) return NULL;
  int64_t source;
  Py_ssize_t count = PySequence_Size(values);
  if (count < 0 || !succeeds(tegula_layout_action_source(action.bits, action.count, -1, &source))) return NULL;
  if (source >= count) return refuse("expected more than %lld values, found %zd", (long long)source, count);
  PyObject *selected = PyList_New(0);
  for (int64_t i = 0; selected && i < (int64_t)1 << action.count; i++)
    append(&selected, succeeds(tegula_layout_action_source(action.bits, action.count, i, &source))
                          ? PySequence_GetItem(values, source)
                          : NULL);
  return selected;
}

FUNCTION(blocked) {
  tegula_layout_axes shape, per_thread, threads, warps, order;
  if (!PARSE("O&O&O&O&O&", KEYWORDS("shape", "size_per_thread", "threads_per_warp", "warps", "order"), read_axes,
             &shape, read_axes, &per_thread, read_axes, &threads, read_axes, &warps, read_axes, &order))
    return NULL;
  RETURN_LAYOUT(tegula_layout_blocked, &shape, &per_thread, &threads, &warps, &order);
}

FUNCTION(sliced) {
  const tegula_layout *parent;
  int axis;
  if (!PARSE("O&i", KEYWORDS("parent", "axis"), read_layout, &parent, &axis)) return NULL;
  RETURN_LAYOUT(tegula_layout_slice, parent, axis);
}

FUNCTION(mma_accumulator) {
  tegula_layout_axes shape;
  tegula_mma_grid grid = {.version = 2, .instruction_columns = 8};
  if (!PARSE("O&O&|iO&", KEYWORDS("shape", "warps", "version", "instruction_columns"), read_axes, &shape, read_axes,
             &grid.warps, &grid.version, read_integer, &grid.instruction_columns))
    return NULL;
  RETURN_LAYOUT(tegula_layout_mma_accumulator, &shape, &grid);
}

FUNCTION(mma_operand) {
  tegula_layout_axes shape;
  tegula_mma_grid grid = {.version = 2};
  int operand;
  int64_t k_width;
  if (!PARSE("O&O&iO&|i", KEYWORDS("shape", "warps", "operand", "k_width", "version"), read_axes, &shape, read_axes,
             &grid.warps, &operand, read_integer, &k_width, &grid.version))
    return NULL;
  RETURN_LAYOUT(tegula_layout_mma_operand, &shape, &grid, operand, k_width);
}

FUNCTION(swizzled_shared) {
  tegula_layout_axes shape, order;
  int64_t vector, per_phase, max_phase;
  if (!PARSE("O&O&O&O&O&", KEYWORDS("shape", "vec", "per_phase", "max_phase", "order"), read_axes, &shape, read_integer,
             &vector, read_integer, &per_phase, read_integer, &max_phase, read_axes, &order))
    return NULL;
  RETURN_LAYOUT(tegula_layout_swizzled_shared, &shape, vector, per_phase, max_phase, &order);
}

FUNCTION(mma_shared) {
  tegula_layout_axes shape;
  int swizzle_bytes, element_bits, is_transposed = false;
  if (!PARSE("O&ii|p", KEYWORDS("shape", "swizzle_bytes", "element_bits", "transposed"), read_axes, &shape,
             &swizzle_bytes, &element_bits, &is_transposed))
    return NULL;
  RETURN_LAYOUT(tegula_layout_mma_shared, &shape, swizzle_bytes, element_bits, is_transposed);
}

FUNCTION(over_blocks) {
  const tegula_layout *share;
  tegula_layout_axes blocks, splits, order;
  if (!PARSE("O&O&O&O&", KEYWORDS("share", "blocks", "splits", "order"), read_layout, &share, read_axes, &blocks,
             read_axes, &splits, read_axes, &order))
    return NULL;
  RETURN_LAYOUT(tegula_layout_over_blocks, share, &blocks, &splits, &order);
}

#define ENTRY(name, description) {#name, WITH_KEYWORDS(name), description}

PyMethodDef tensor_functions[] = {
    ENTRY(square_sublayout_is_identity, "Whether each bit of these inputs maps to the same bit of these outputs."),
    ENTRY(square_sublayout_is_permutation, "Whether the bits of these inputs map to distinct bits of these outputs."),
    ENTRY(ensure_layout_not_larger_than, "Takes each larger output modulo its size in the shape."),
    ENTRY(ensure_layout_not_smaller_than, "Repeats the layout along each smaller output, by its first input."),
    ENTRY(standard_out_dim_names, "dim0, dim1, ..."),
    ENTRY(standard_out_dim_pairs, "dim0, dim1, ..., with their sizes."),
    ENTRY(identity_standard_nd, "The product of identities onto dim0, dim1, ..., with order[0] fastest."),
    ENTRY(supremum, "Merges two lists of names, keeping both orders."),
    ENTRY(reshape_layout, "The layout of the tensor after a row-major reshape."),
    ENTRY(transpose_linear_layout, "The layout of the tensor whose axis k is the old axis order[k]."),
    ENTRY(select_values, "Reorders an input's values as LinearLayout.select_bases reorders its bases."),
    ENTRY(blocked, "Each thread holds neighbours, and threads and then warps sit side by side."),
    ENTRY(sliced, "What is left of a layout when an axis is reduced away."),
    ENTRY(mma_accumulator, "The result of mma.sync (version 2) or wgmma (version 3)."),
    ENTRY(mma_operand, "Operand 0 (M x K) or 1 (K x N) of mma.sync, or operand 0 of wgmma."),
    ENTRY(swizzled_shared, "Shared memory whose rows have their vectors permuted."),
    ENTRY(mma_shared, "A matrix in shared memory for wgmma and TMA."),
    ENTRY(over_blocks, "Adds the input block to the layout of one block's share."),
    {0},
};
