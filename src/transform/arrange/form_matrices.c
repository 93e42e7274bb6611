// Brings a large product whose dimensions lie in any order, as an einsum's or a gradient's do, into the form that
// register tiles run at the peak. Each copy is paid for by the many rows or columns that then share it.
//
// - Several short loops of columns become one long one, over a copy of that operand.
// - Rows whose sums jump through memory are copied so that each lies in one piece.
#include "support/integers.h"
#include "transform/common/contraction.h"
#include "transform/common/dead_ops.h"
#include "transform/common/outline.h"
#include "transform/common/views.h"
#include "transform/passes.h"

enum {
  MANY_ROWS = 96,
  MANY_COLUMNS = 128,
  FULL_TILE_VECTORS = 3,
  LONG_SUM = 64,
  LONG_RUN = 64,   // Of neighbouring steps, in elements.
  FAR_STEP = 256,  // Steps this far apart compete for a few sets of the cache, and no prefetcher follows them.
};

typedef struct {
  const Machine *machine;
  bool *has_merged;
} Former;

// A plain read that meets no element twice.
static bool is_matrix(Context *context, const Op *op, const Scalar *read) {
  return read->tensor && !read->depth && !read->expr && read->type == TYPE_F32 &&
         outlined_size(op, read) <= typical_size(context, read->tensor);
}

static Shape column_shape(const Op *op, const OuterProduct *product) {
  Shape shape = {0};
  for (int loop = 0; loop < op->domain.parallel_count; loop++) {
    if (outer_product_role(op, product, loop) == ROLE_COLUMN) shape.extents[shape.rank++] = op->domain.extents[loop];
  }
  return shape;
}

static bool has_scattered_sums(Context *context, const Op *op, const Scalar *rows) {
  const Domain *domain = &op->domain;
  Expr *offset = read_offset(context, rows);
  int64_t run = 1;
  for (int loop = domain->count; loop-- > domain->parallel_count && run < LONG_RUN;) {
    if (expr_is(domain->extents[loop], 1)) continue;
    int64_t stride = typical_stride(context, offset, loop);
    if (stride != run) return stride >= FAR_STEP;
    run = saturating_multiply(run, expr_estimate(domain->extents[loop]));
  }
  return false;
}

static bool has_short_columns(Context *context, const Machine *machine, const Op *op, const OuterProduct *product) {
  Shape columns = column_shape(op, product);
  const Scalar *epilogue = generic_store(op)->value;
  // An epilogue that followed the loops would have to take them apart again, lane by lane.
  if (columns.rank < 2 || !shape_is_static(&columns) || epilogue->variables ||
      op->accumulators.items[0].initial->variables || op->domain.count >= MAX_RANK)
    return false;
  return columns.extents[columns.rank - 1]->value < (int64_t)FULL_TILE_VECTORS * machine_lanes(machine, TYPE_F32) &&
         expr_estimate(outer_product_row_count(context, op, product)) >= MANY_ROWS;
}

// Copies the operand with its column loops last, and gives the read that replaces it.
static Scalar *copy_columns(Builder *builder, const Op *op, const OuterProduct *product) {
  Context *context = builder->context;
  Shape shape = {0};
  Rewriter rewriter = {.context = context};
  Expr *indices[MAX_RANK];
  for (int is_last = 0; is_last < 2; is_last++) {
    for (int loop = 0; loop < op->domain.count; loop++) {
      bool is_column = loop < op->domain.parallel_count && outer_product_role(op, product, loop) == ROLE_COLUMN;
      if (is_column != is_last || !uses_loop(product->columns->variables, op, loop)) continue;
      indices[shape.rank] = domain_variable(context, &op->domain, loop);
      rewriter.variables[loop] = expr_variable(context, shape.rank, op->domain.extents[loop]);
      shape.extents[shape.rank++] = op->domain.extents[loop];
    }
  }
  return scalar_read(context, build_map(builder, &shape, rewrite_scalar(&rewriter, product->columns)), indices);
}

// The vector loop takes over the other loops of columns, and the op becomes a view of the new product.
static void merge_columns(Builder *builder, Op *op, const OuterProduct *product) {
  Context *context = builder->context;
  Domain domain = op->domain;
  Shape columns = column_shape(op, product);
  int vector = product->vector_loop;
  domain.extents[vector] = shape_element_count(context, &columns);
  Expr **parts = shape_delinearize(context, &columns, domain_variable(context, &domain, vector));
  Expr **indices = shape_variables(context, &op->result->shape), *places[MAX_RANK];
  Rewriter rewriter = {.context = context};
  for (int loop = 0, count = 0; loop <= vector; loop++) {
    if (outer_product_role(op, product, loop) != ROLE_COLUMN) continue;
    rewriter.variables[loop] = parts[count];
    places[count++] = indices[loop];
    indices[loop] = expr_constant(context, 0);
    if (loop != vector) domain.extents[loop] = expr_constant(context, 1);
  }
  indices[vector] = shape_linearize(context, &columns, places);
  if (!has_unit_stride(context, rewrite_expr(&rewriter, read_offset(context, product->columns)), vector))
    set_contraction_operands(context, op, product->rows, copy_columns(builder, op, product));
  generic_become(op, scalar_read(context, build_generic_over(builder, op, &domain, &rewriter), indices));
}

static void form_product(Builder *builder, Op *op, const void *state) {
  Context *context = builder->context;
  const Former *former = state;
  // Not by `simplify` afterwards, which would take the copies for views too.
  if (*former->has_merged) inline_views(context, op);
  OuterProduct product;
  if (!match_outer_product(op, &product) || value_is_constant(op->result) || !is_matrix(context, op, product.rows) ||
      !is_matrix(context, op, product.columns))
    return;
  Shape columns = column_shape(op, &product);
  if (expr_estimate(shape_element_count(context, &columns)) < MANY_COLUMNS ||
      expr_estimate(generic_step_count(context, op)) < LONG_SUM)
    return;
  if (has_scattered_sums(context, op, product.rows)) {
    product.rows = outline_along_sum(builder, op, product.rows);
    set_contraction_operands(context, op, product.rows, product.columns);
  }
  if (!has_short_columns(context, former->machine, op, &product)) return;
  merge_columns(builder, op, &product);
  *former->has_merged = true;
}

static void form_matrices(Context *context, Function *function, const Machine *machine) {
  bool has_merged = false;
  visit_generics(context, function, form_product, &(Former){machine, &has_merged});
  if (has_merged) remove_dead_ops(context, function);
}

const Pass form_matrices_pass = {"form-matrices", LEVEL_GRAPH, form_matrices};
