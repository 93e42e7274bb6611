#include "transform/loop_nest.h"

#include "support/integers.h"

void nest_strip(LoopNest *nest, int loop, int64_t size) {
  Context *context = nest->builder.context;
  const Domain *domain = &nest->generic->domain;
  Expr *extent = domain->extents[loop], *length = expr_constant(context, size);
  // Where only a proof shows it, this also narrows the extent's bounds, from which scratch is sized.
  bool fits = expr_min(context, extent, length) == extent;
  if (fits && (size > 1 || expr_is_constant(extent))) return;
  // Tasks form a box, so a strip of a strip may be empty.
  bool is_ragged = nest->kernel && extent->variables;
  Expr *count = expr_ceil_divide(context, is_ragged ? expr_constant(context, extent->bounds.max) : extent, length);
  if (nest->kernel) {
    Domain *tasks = &nest->kernel->domain;
    tasks->extents[tasks->count++] = count;
    tasks->parallel_count = tasks->count;
  } else {
    nest->builder = build_for(&nest->builder, domain->first, count);
  }
  Expr *starts[MAX_LOOPS] = {0}, *extents[MAX_LOOPS] = {0};
  starts[loop] = expr_scale(context, expr_variable(context, domain->first, count), size);
  Expr *rest = expr_subtract(context, extent, starts[loop]);
  if (is_ragged) rest = expr_max(context, rest, expr_constant(context, 0));
  extents[loop] = size == 1 && !is_ragged ? length : expr_min(context, length, rest);
  nest->generic = generic_slice(context, nest->generic, domain->first + 1, starts, extents);
}

void nest_add(LoopNest *nest, Op *generic) { LIST_PUSH(&nest->builder.context->arena, nest->builder.block, generic); }

int64_t even_strip(const Expr *extent, int64_t limit, int64_t multiple) {
  limit = max_of(limit, multiple);
  if (!expr_is_constant(extent)) return limit / multiple * multiple;
  if (extent->value <= limit) return limit;
  int64_t fewest = ceil_divide(extent->value, limit);
  for (int64_t count = fewest; count <= min_of(fewest + fewest / 2 + 1, fewest + 64); count++) {
    int64_t size = extent->value / count;
    if (extent->value % count == 0 && (size % multiple == 0 || size >= 4 * multiple)) return size;
  }
  return round_up(ceil_divide(extent->value, fewest), multiple);
}
