// Layouts as layouts of tensors, whose outputs are dim0, dim1, ... See layout.h for how failures pass through.
#pragma once

#include "layout/algebra.h"
#include "layout/arrange.h"

// The product of identities from `input`, order[0] fastest. The outputs are listed in `order`.
Layout layout_identity_nd(const char *input, int rank, const int64_t *shape, const int *order);

// In these `shape` names every output, or is empty and changes nothing.
// Takes each larger output modulo its size in `shape`. Registers whose bases thereby become zero hold copies, or are
// deleted if `broadcast_registers` is false.
Layout layout_shrink(Layout layout, LayoutDims shape, bool broadcast_registers);
// Repeats the layout along each smaller output, in the layout's order, with new bases of its first input, which must be
// register or offset.
Layout layout_grow(Layout layout, LayoutDims shape);
// Grows, shrinks, and lists the outputs as dim0, dim1, ...
Layout layout_fit(Layout tile, int rank, const int64_t *shape);

// In these, outputs named dim0, dim1, ... are those axes wherever they are listed. Others are axes in the order listed.
// Lists the outputs by axis.
Layout layout_sort_axes(Layout layout);
// The layout of the tensor after a row-major reshape.
Layout layout_reshape(Layout layout, int rank, const int64_t *shape);
// The layout of the transposed tensor: its axis k is the old axis order[k].
Layout layout_transpose(Layout layout, int rank, const int *order);

typedef enum { SQUARE_OTHER, SQUARE_PERMUTATION, SQUARE_IDENTITY, SQUARE_MISSING_DIM } SquareKind;

// What the block from `dims` to `dims` does to their bits, matched by name. Coupling to other dimensions is ignored.
// The identity is a permutation too.
SquareKind layout_square_kind(const Layout *layout, LayoutNames dims);
