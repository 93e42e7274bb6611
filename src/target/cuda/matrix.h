// Matrices in global memory, given as formulas of two variables, and how threads cover their tiles with vectors.
#pragma once

#include "ir/rewrite.h"
#include "target/cuda/tile.h"

// Stands for the row (axis 0) or the column in a formula. No loop has its number.
Expr *matrix_variable(Context *context, int axis, Expr *extent);

// Each thread takes `width` neighbours along `axis`, and neighbouring threads take neighbouring vectors.
typedef struct {
  int axis, width;
} MatrixVectors;

// The widest vectors, of at most `most` elements, that are aligned and contiguous at `offset`, that the extents have
// whole numbers of, and within which no mask (optional) changes.
MatrixVectors matrix_find_vectors(Context *context, Expr *const extents[2], Expr *offset, Expr *mask, int most);
// The first registers of the layout are one vector.
Layout matrix_coalesced_layout(MatrixVectors vectors, const int64_t shape[2], int threads);
// The condition that this thread is the first of those that hold the same elements.
Expr *matrix_is_owner(const Threads *threads, const Layout *layout);

// One vector of a tile.
typedef struct {
  Rewriter *rewriter;  // Moves a formula to its elements, which are the lanes.
  Expr *is_inside[2];
} MatrixPlace;

// The vector that starts at this thread's register `slot`, in the tile at `origin`. Along an axis that `is_clamped`, a
// vector past the end moves back to the last one.
MatrixPlace matrix_place(const Threads *threads, Expr *const extents[2], MatrixVectors vectors, const Layout *layout,
                         int64_t slot, Expr *const origin[2], const bool is_clamped[2]);
