#include "transform/tile/loop_nest.h"

// Adds a loop of `count` iterations, or a dimension of the tasks, and gives its variable.
static Expr *add_loop(LoopNest *nest, Expr *count) {
  int number = nest->generic->domain.first;
  if (nest->kernel) {
    Domain *tasks = &nest->kernel->domain;
    tasks->extents[tasks->count++] = count;
    tasks->parallel_count = tasks->count;
  } else {
    nest->builder = build_for(&nest->builder, number, count);
  }
  return expr_variable(nest->builder.context, number, count);
}

static void keep_strip(LoopNest *nest, int loop, Expr *start, Expr *length) {
  Expr *starts[MAX_LOOPS] = {0}, *extents[MAX_LOOPS] = {0};
  starts[loop] = start;
  extents[loop] = length;
  nest->generic = generic_slice(nest->builder.context, nest->generic, nest->generic->domain.first + 1, starts, extents);
}

Expr *nest_strip(LoopNest *nest, int loop, int64_t size) {
  Context *context = nest->builder.context;
  const Domain *domain = &nest->generic->domain;
  Expr *extent = domain->extents[loop], *length = expr_constant(context, size), *zero = expr_constant(context, 0);
  // Where only a proof shows it, this also narrows the extent's bounds, from which scratch is sized.
  bool fits = expr_min(context, extent, length) == extent;
  if (fits && (size > 1 || expr_is_constant(extent))) return zero;
  // Tasks form a box, so a strip of a strip may be empty. So is the one strip of an empty sum, which has a result.
  bool is_ragged = nest->kernel && extent->variables;
  bool is_empty_sum = loop >= domain->parallel_count && extent->bounds.min < 1;
  Expr *count = expr_ceil_divide(context, is_ragged ? expr_constant(context, extent->bounds.max) : extent, length);
  Expr *strip = add_loop(nest, is_empty_sum ? expr_max(context, count, expr_constant(context, 1)) : count);
  Expr *start = expr_scale(context, strip, size), *rest = expr_subtract(context, extent, start);
  bool may_be_empty = is_ragged || is_empty_sum;
  if (may_be_empty) rest = expr_max(context, rest, zero);
  keep_strip(nest, loop, start, size == 1 && !may_be_empty ? length : expr_min(context, length, rest));
  return strip;
}

void nest_split(LoopNest *nest, int loop, Expr *count, int64_t longest) {
  Context *context = nest->builder.context;
  Expr *extent = nest->generic->domain.extents[loop];
  if (expr_is(count, 1) && extent->bounds.max <= longest) return;
  Expr *size = expr_min(context, expr_ceil_divide(context, extent, count), expr_constant(context, longest));
  Expr *start = expr_multiply(context, add_loop(nest, count), size);
  Expr *length = expr_min(context, size, expr_subtract(context, extent, start));
  keep_strip(nest, loop, start, expr_max(context, length, expr_constant(context, 0)));
}

LoopNest nest_if(const LoopNest *nest, Expr *condition, Expr *const *extents) {
  Context *context = nest->builder.context;
  LoopNest inner = *nest;
  int first = nest->generic->domain.first;
  inner.builder = build_if_holds(&inner.builder, first, condition);
  inner.generic = generic_slice(context, nest->generic, first + 1, (Expr *[MAX_LOOPS]){0}, extents);
  return inner;
}

void nest_add(LoopNest *nest, Op *generic) { LIST_PUSH(&nest->builder.context->arena, nest->builder.block, generic); }
