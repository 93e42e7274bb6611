#include "transform/common/outline.h"

#include "support/integers.h"

typedef struct {
  Context *context;
  Shape shape;
  Expr *indices[MAX_RANK];  // In the generic's variables.
} Dimensions;

// Gives the new dimension's variable.
static Expr *add_dimension(Dimensions *dimensions, Expr *extent, Expr *index) {
  int number = dimensions->shape.rank++;
  dimensions->shape.extents[number] = extent;
  dimensions->indices[number] = index;
  return expr_variable(dimensions->context, number, extent);
}

static void add_loops(Dimensions *dimensions, Rewriter *rewriter, const Op *generic, VariableSet used, int first,
                      int end) {
  const Domain *domain = &generic->domain;
  for (int loop = first; loop < end; loop++) {
    if (!uses_loop(used, generic, loop)) continue;
    rewriter->variables[loop] =
        add_dimension(dimensions, domain->extents[loop], domain_variable(dimensions->context, domain, loop));
  }
}

Scalar *outline(Builder *builder, const Op *generic, Scalar *part, int64_t panel) {
  if (part->opcode == SCALAR_CONSTANT || __builtin_popcountll(part->variables) >= MAX_RANK) return part;
  Context *context = builder->context;
  const Domain *domain = &generic->domain;
  int vector = generic_vector_loop(generic);
  Dimensions dimensions = {.context = context};
  Rewriter rewriter = {.context = context};
  add_loops(&dimensions, &rewriter, generic, part->variables, 0, vector);
  if (!panel) {
    add_loops(&dimensions, &rewriter, generic, part->variables, domain->parallel_count, domain->count);
    if (vector >= 0) add_loops(&dimensions, &rewriter, generic, part->variables, vector, vector + 1);
    return scalar_read(context, build_map(builder, &dimensions.shape, rewrite_scalar(&rewriter, part)),
                       dimensions.indices);
  }
  Expr *width = expr_constant(context, panel), *column = domain_variable(context, domain, vector);
  Expr *number = add_dimension(&dimensions, expr_ceil_divide(context, domain->extents[vector], width),
                               expr_divide(context, column, width));
  add_loops(&dimensions, &rewriter, generic, part->variables, domain->parallel_count, domain->count);
  Expr *within = add_dimension(&dimensions, width, expr_modulo(context, column, width));
  rewriter.variables[vector] = expr_add(context, expr_scale(context, number, panel), within);
  Scalar *padded =
      scalar_guard(context, expr_condition_less(context, rewriter.variables[vector], domain->extents[vector]),
                   rewrite_scalar(&rewriter, part), scalar_bits(context, part->type, 0));
  return scalar_read(context, build_map(builder, &dimensions.shape, padded), dimensions.indices);
}

Scalar *outline_along_sum(Builder *builder, const Op *generic, Scalar *part) {
  if (part->opcode == SCALAR_CONSTANT || __builtin_popcountll(part->variables) > MAX_RANK) return part;
  Context *context = builder->context;
  Dimensions dimensions = {.context = context};
  Rewriter rewriter = {.context = context};
  add_loops(&dimensions, &rewriter, generic, part->variables, 0, generic->domain.count);
  return scalar_read(context, build_map(builder, &dimensions.shape, rewrite_scalar(&rewriter, part)),
                     dimensions.indices);
}

Scalar *outline_sum(Builder *builder, const Op *generic, Scalar *part) {
  Context *context = builder->context;
  const Domain *domain = &generic->domain;
  Dimensions dimensions = {.context = context};
  Rewriter rewriter = {.context = context};
  add_loops(&dimensions, &rewriter, generic, part->variables, 0, domain->parallel_count);
  int count = domain->count - domain->parallel_count;
  Expr *const *extents = domain->extents + domain->parallel_count;
  for (int i = 0; i < count; i++)
    rewriter.variables[domain->parallel_count + i] = expr_variable(context, dimensions.shape.rank + i, extents[i]);
  Scalar *sum = scalar_accumulator(context, part->type, 0);
  Accumulator accumulator = {scalar_bits(context, part->type, 0),
                             scalar_binary(context, SCALAR_ADD, sum, rewrite_scalar(&rewriter, part))};
  return scalar_read(context, build_reduction(builder, &dimensions.shape, count, extents, 1, &accumulator, sum),
                     dimensions.indices);
}

int64_t outlined_size(const Op *generic, const Scalar *part) {
  int64_t size = 1;
  for (int loop = 0; loop < generic->domain.count; loop++) {
    if (uses_loop(part->variables, generic, loop))
      size = saturating_multiply(size, expr_estimate(generic->domain.extents[loop]));
  }
  return size;
}
