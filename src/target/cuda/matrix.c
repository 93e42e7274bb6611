#include "target/cuda/matrix.h"

#include "support/integers.h"
#include "transform/common/generic.h"

enum { ROW_VARIABLE = LANE_VARIABLE - 2 };

Expr *matrix_variable(Context *context, int axis, Expr *extent) {
  return expr_variable(context, ROW_VARIABLE + axis, extent);
}

static Expr *vector_count(Context *context, Expr *extent, int width) {
  return expr_divide(context, extent, expr_constant(context, width));
}

// Has the variable of the vectors' axis count whole vectors.
static Rewriter count_in_vectors(Context *context, Expr *const extents[2], MatrixVectors vectors) {
  Rewriter rewriter = {.context = context};
  Expr *number = matrix_variable(context, vectors.axis, vector_count(context, extents[vectors.axis], vectors.width));
  rewriter.variables[ROW_VARIABLE + vectors.axis] =
      expr_add(context, expr_scale(context, number, vectors.width), vector_lane(context, vectors.width));
  return rewriter;
}

static bool has_vectors(Context *context, Expr *const extents[2], Expr *offset, Expr *mask, MatrixVectors vectors) {
  if (!is_multiple(extents[vectors.axis], vectors.width)) return false;
  Rewriter rewriter = count_in_vectors(context, extents, vectors);
  Expr *start = expr_subtract(context, rewrite_expr(&rewriter, offset), vector_lane(context, vectors.width));
  return !expr_uses(start, LANE_VARIABLE) && is_multiple(start, vectors.width) &&
         !(mask && expr_uses(rewrite_expr(&rewriter, mask), LANE_VARIABLE));
}

MatrixVectors matrix_find_vectors(Context *context, Expr *const extents[2], Expr *offset, Expr *mask, int most) {
  for (int width = most; width > 1; width /= 2) {
    for (int axis = 0; axis < 2; axis++) {
      if (has_vectors(context, extents, offset, mask, (MatrixVectors){axis, width}))
        return (MatrixVectors){axis, width};
    }
  }
  int64_t down = typical_stride(context, offset, ROW_VARIABLE),
          across = typical_stride(context, offset, ROW_VARIABLE + 1);
  return (MatrixVectors){!down || (across && across <= down), 1};
}

Layout matrix_coalesced_layout(MatrixVectors vectors, const int64_t shape[2], int threads) {
  int along = vectors.axis, other = !along;
  int64_t in_line = shape[along] / vectors.width, per_thread[2] = {1, 1}, lanes[2], warps[2];
  per_thread[along] = vectors.width;
  lanes[along] = min_of(in_line, WARP_THREADS);
  lanes[other] = WARP_THREADS / lanes[along];
  warps[along] = min_of(in_line / lanes[along], threads / WARP_THREADS);
  warps[other] = threads / WARP_THREADS / warps[along];
  return layout_blocked(2, shape, per_thread, lanes, warps, (int[]){along, other});
}

Expr *matrix_is_owner(const Threads *threads, const Layout *layout) {
  return tile_is_first(threads,
                       layout_free_mask(layout, LAYOUT_LANE) | layout_free_mask(layout, LAYOUT_WARP) * WARP_THREADS);
}

MatrixPlace matrix_place(const Threads *threads, Expr *const extents[2], MatrixVectors vectors, const Layout *layout,
                         int64_t slot, Expr *const origin[2], const bool is_clamped[2]) {
  Context *context = threads->builder.context;
  MatrixPlace place = {.rewriter = NEW(&context->scratch, Rewriter)};
  place.rewriter->context = context;
  for (int axis = 0; axis < 2; axis++) {
    int width = axis == vectors.axis ? vectors.width : 1;
    Expr *first = expr_add(context, origin[axis], tile_index(threads, layout, slot, layout_dim(axis)));
    Expr *number = vector_count(context, first, width), *count = vector_count(context, extents[axis], width);
    place.is_inside[axis] = expr_condition_less(context, number, count);
    if (is_clamped[axis]) number = expr_min(context, number, expr_offset(context, count, -1));
    place.rewriter->variables[ROW_VARIABLE + axis] =
        expr_add(context, expr_scale(context, number, width), vector_lane(context, width));
  }
  return place;
}
