// Prefetches are spread evenly over the steps of the sum. A burst of them takes the buffers through which the panel
// comes from the second-level cache, and stalls the product for longer than the misses would.
#include "transform/vector/prefetch.h"

#include "support/integers.h"
#include "transform/common/cost.h"

enum {
  MIN_RUN_STEPS = 8,
  MIN_UNROLLED_SUM = 128,
  STEPS_AT_ONCE = 4,
  MAX_STEP_ELEMENTS = 4,  // Of a row, in one word.
  MAX_STREAMS = 16,
  MIN_STREAM_BYTES = 8 << 10,
  // Past these, the miss is a smaller part of the time than the prefetches would be.
  MAX_STEPS_FOR_RESULTS = 512,
  MAX_PANELS_FOR_ROWS = 4,
};

static int64_t line_elements(ElementType type) { return CACHE_LINE_BYTES / type_bytes(type); }
static int64_t tile_width(const Schedule *schedule) {
  return (int64_t)schedule->unroll[schedule->vector_loop] * schedule->lanes;
}
// 0 if it is not a constant.
static int64_t stride_along(Context *context, const Op *op, Expr *offset, int loop) {
  Expr *stride = offset->has_data ? NULL : expr_stride(context, offset, op->domain.first + loop);
  return stride && expr_is_constant(stride) ? stride->value : 0;
}

// The first of the innermost reduction loops that together take `steps` steps, or -1.
static int first_loop_of(Context *context, const Op *op, int64_t steps) {
  for (int loop = op->domain.parallel_count; loop < op->domain.count; loop++) {
    if (expr_is(domain_size(context, &op->domain, loop, op->domain.count), steps)) return loop;
  }
  return -1;
}

// Rows are prefetched if they lie end to end and only a few panels use them. Only the first of those waits for them.
static void find_passing_rows(Context *context, const Machine *machine, Prefetches *prefetches, const Map *shared) {
  const Op *op = prefetches->op;
  const Schedule *schedule = &prefetches->schedule;
  OuterProduct product;
  Scalar *rows = match_outer_product(op, &product) ? largest_plain_read(context, product.rows) : NULL;
  if (!rows || !schedule->panels || !map_get(shared, rows->tensor)) return;
  int64_t length = stride_along(context, op, rows->indices[0], schedule->row_loop),
          step = stride_along(context, op, rows->indices[0], op->domain.count - 1);
  int loop = length > 0 && step > 0 && step <= MAX_STEP_ELEMENTS && length % step == 0
                 ? first_loop_of(context, op, length / step)
                 : -1;
  int64_t panels = expr_estimate(schedule->panels->tensor->shape.extents[0]) /
                   max_of(expr_estimate(generic_step_count(context, op)), 1) / tile_width(schedule);
  bool cores_share_rows = !(rows->variables & (variable_bit(op->domain.first) - 1));
  if (loop < 0 || panels > (int64_t)MAX_PANELS_FOR_ROWS * (cores_share_rows ? machine->cores : 1)) return;
  prefetches->rows = rows;
  prefetches->first_row_step_loop = loop;
}

static void find_large_results(Context *context, const Machine *machine, Prefetches *prefetches, const Map *shared) {
  const Op *op = prefetches->op;
  const Store *store = generic_store(op);
  ScalarList reads = scalar_reads(context, store->value);
  for (int i = 0; i <= reads.count; i++) {
    Access access = i < reads.count ? (Access){reads.items[i]->tensor, reads.items[i]->indices[0]}
                                    : (Access){store->target, store->indices[0]};
    if (map_get(shared, access.buffer) &&
        expr_estimate(access.buffer->shape.extents[0]) >= machine->l2_bytes / 2 / type_bytes(access.buffer->type) &&
        stride_along(context, op, access.offset, prefetches->schedule.vector_loop) == 1 &&
        stride_along(context, op, access.offset, prefetches->schedule.row_loop) > 0)
      LIST_PUSH(&context->scratch, &prefetches->results, access);
  }
}

// A length of run that divides the last loop; 0 if there is none.
static int64_t choose_run(Context *context, const Op *op, const Schedule *schedule) {
  int last = op->domain.count - 1;
  const Expr *extent = op->domain.extents[last];
  if (op->domain.count == MAX_LOOPS || !expr_is_constant(extent) ||
      generic_step_count(context, op)->bounds.max > MAX_STEPS_FOR_RESULTS)
    return 0;
  for (int64_t run = 2 * (int64_t)MIN_RUN_STEPS; run >= MIN_RUN_STEPS; run--) {
    if (extent->value % run == 0 && extent->value > run && run % schedule->unroll[last] == 0) return run;
  }
  return 0;
}

// Makes two loops of the last. The inner one has `length` steps, which are neighbours or else as far apart as can be.
static void split_last_loop(Context *context, Prefetches *prefetches, int64_t length, bool are_neighbours) {
  Domain domain = prefetches->op->domain;
  int last = domain.count++ - 1;
  int64_t count = domain.extents[last]->value / length;
  domain.extents[last] = expr_constant(context, count);
  domain.extents[last + 1] = expr_constant(context, length);
  Rewriter rewriter = {.context = context};
  rewriter.variables[domain.first + last] =
      expr_add(context, expr_scale(context, domain_variable(context, &domain, last), are_neighbours ? length : 1),
               expr_scale(context, domain_variable(context, &domain, last + 1), are_neighbours ? 1 : count));
  prefetches->op = generic_over(prefetches->op, &domain, &rewriter);
  Schedule *schedule = &prefetches->schedule;
  schedule->unroll[last + 1] = schedule->unroll[last];
  schedule->unroll[last] = 1;
  OuterProduct product;
  match_outer_product(prefetches->op, &product);
  schedule->columns = product.columns;
  schedule->panels = largest_plain_read(context, product.columns);
}

// A single row only waits for memory, and the hardware asks for more lines at once if several pages are being read.
static void read_in_streams(Context *context, const Machine *machine, Prefetches *prefetches) {
  const Op *op = prefetches->op;
  const Scalar *panels = prefetches->schedule.panels;
  int last = op->domain.count - 1;
  const Expr *extent = op->domain.extents[last];
  if (!comes_from_memory(machine, panels) || !expr_is_constant(extent) || prefetches->schedule.unroll[last] > 1 ||
      op->domain.count == MAX_LOOPS)
    return;
  int64_t element_bytes = type_bytes(panels->type);
  int64_t bytes =
      saturating_multiply(stride_along(context, op, panels->indices[0], last) * element_bytes, extent->value);
  for (int64_t streams = MAX_STREAMS; streams > 1; streams /= 2) {
    if (extent->value % streams || extent->value / streams <= MIN_RUN_STEPS || bytes / streams < MIN_STREAM_BYTES)
      continue;
    split_last_loop(context, prefetches, streams, false);
    return;
  }
}

// A prefetch takes the place of a load, so steps share them. Symbolic rows have more kinds of tile to compile.
static void unroll_steps(Context *context, const Machine *machine, const Op *op, Schedule *schedule) {
  int last = op->domain.count - 1;
  const Expr *extent = op->domain.extents[last];
  if (schedule->unroll[last] > 1 || !expr_is_constant(extent) ||
      generic_step_count(context, op)->bounds.max < MIN_UNROLLED_SUM)
    return;
  // LLVM would regroup the additions of several such steps, and then spill the sums.
  if (op->accumulators.items[0].update->opcode == SCALAR_FMA_PAIRS) return;
  bool is_symbolic = op->domain.extents[schedule->row_loop]->is_dynamic;
  int most = is_symbolic ? STEPS_AT_ONCE / 2 : STEPS_AT_ONCE;
  for (int unroll = 2; unroll <= most && extent->value % unroll == 0; unroll *= 2) schedule->unroll[last] = unroll;
  if (schedule->unroll[last] == 1 || !is_symbolic) return;
  // LLVM overlaps the two steps, and spills half of a tile that leaves it no registers for that.
  int *rows = &schedule->unroll[schedule->row_loop];
  *rows = (int)min_of(*rows, max_of(machine->vector_registers * 3 / 4 / schedule->unroll[schedule->vector_loop], 1));
}

Prefetches plan_prefetches(Context *context, const Machine *machine, const Op *op, Value *upcoming, const Map *shared) {
  Prefetches prefetches = {.op = op, .schedule = choose_schedule(context, machine, op)};
  Schedule *schedule = &prefetches.schedule;
  if (!schedule->columns || op->domain.count == op->domain.parallel_count) return prefetches;
  if (schedule->row_loop < 0) {
    read_in_streams(context, machine, &prefetches);
    return prefetches;
  }
  if (upcoming) unroll_steps(context, machine, op, schedule);
  int64_t run = choose_run(context, op, schedule);
  if (run) find_large_results(context, machine, &prefetches, shared);
  if (prefetches.results.count) split_last_loop(context, &prefetches, run, true);
  prefetches.upcoming = schedule->panels ? upcoming : NULL;
  find_passing_rows(context, machine, &prefetches, shared);
  return prefetches;
}

static void prefetch_lines(Builder *builder, Value *buffer, Expr *offset, int64_t elements) {
  for (int64_t i = 0; i < elements; i += line_elements(buffer->type))
    build_prefetch(builder, buffer, expr_offset(builder->context, offset, i));
}

typedef struct {
  Expr *done, *total;
} Progress;

// Of the reduction loops in `variables`, up to `end`.
static Progress measure_progress(const Tile *tile, const Op *op, VariableSet variables, int end) {
  Context *context = tile->builder.context;
  Progress progress = {expr_constant(context, 0), expr_constant(context, 1)};
  for (int loop = op->domain.parallel_count; loop < end; loop++) {
    if (!uses_loop(variables, op, loop)) continue;
    progress.done =
        expr_add(context, expr_multiply(context, progress.done, op->domain.extents[loop]), tile->starts[loop]);
    progress.total = expr_multiply(context, progress.total, op->domain.extents[loop]);
  }
  return progress;
}

// At the tile's first point, with the loops from `end` on at their starts.
static Expr *corner_offset(const Tile *tile, const Op *op, Expr *offset, int end) {
  Rewriter corner = {.context = tile->builder.context};
  for (int loop = 0; loop < op->domain.count; loop++) {
    corner.variables[op->domain.first + loop] = loop < end ? tile->starts[loop] : expr_constant(corner.context, 0);
  }
  return rewrite_expr(&corner, offset);
}

// Each tile fetches the share of the next panel that its rows are of all the rows.
static void prefetch_next_panel(Tile *tile, const Prefetches *prefetches) {
  Context *context = tile->builder.context;
  const Op *op = prefetches->op;
  const Schedule *schedule = &prefetches->schedule;
  int last = op->domain.count - 1;
  int64_t width = tile_width(schedule), share = width * tile->unroll[schedule->row_loop];
  Expr *rows = op->domain.extents[schedule->row_loop];
  Progress steps = measure_progress(tile, op, schedule->panels->variables, op->domain.count);
  Expr *size = expr_scale(context, steps.total, width);
  Expr *fetched = expr_divide(context, expr_multiply(context, tile->starts[schedule->row_loop], size), rows);
  Expr *pace = expr_ceil_divide(context, expr_constant(context, share), rows);
  int64_t elements = min_of(ceil_divide(share, max_of(rows->bounds.min, 1)), width);
  if (uses_loop(schedule->panels->variables, op, last)) elements *= tile->unroll[last];
  if (rows->is_dynamic) elements = min_of(elements, 2 * line_elements(prefetches->upcoming->type));
  prefetch_lines(&tile->builder, prefetches->upcoming,
                 expr_add(context, fetched, expr_multiply(context, steps.done, pace)), elements);
}

static void prefetch_next_rows(Tile *tile, const Prefetches *prefetches) {
  Context *context = tile->builder.context;
  const Op *op = prefetches->op;
  int first = prefetches->first_row_step_loop, last = op->domain.count - 1;
  Expr *offset = prefetches->rows->indices[0];
  int64_t pace = tile->unroll[prefetches->schedule.row_loop] * stride_along(context, op, offset, last);
  Progress steps = measure_progress(tile, op, -variable_bit(op->domain.first + first), op->domain.count);
  Expr *ahead = expr_scale(context, expr_add(context, steps.total, steps.done), pace);
  prefetch_lines(&tile->builder, prefetches->rows->tensor,
                 expr_add(context, corner_offset(tile, op, offset, first), ahead), pace * tile->unroll[last]);
}

// Each of the first runs fetches a few of the tile's rows.
static void prefetch_results(Tile tile, const Prefetches *prefetches) {
  Context *context = tile.builder.context;
  const Op *op = prefetches->op;
  const Schedule *schedule = &prefetches->schedule;
  Progress runs = measure_progress(&tile, op, ~(VariableSet)0, op->domain.count - 1);
  int64_t height = tile.unroll[schedule->row_loop], count = ceil_divide(height, max_of(runs.total->bounds.min, 1));
  Expr *first = expr_scale(context, runs.done, count);
  tile.builder =
      build_if_holds(&tile.builder, tile.depth, expr_condition_less(context, first, expr_constant(context, height)));
  FOR_EACH (access, prefetches->results) {
    Expr *corner = corner_offset(&tile, op, access.offset, op->domain.parallel_count);
    int64_t stride = stride_along(context, op, access.offset, schedule->row_loop);
    for (int64_t row = 0; row < count; row++) {
      prefetch_lines(&tile.builder, access.buffer,
                     expr_add(context, corner, expr_scale(context, expr_offset(context, first, row), stride)),
                     tile_width(schedule));
    }
  }
}

void build_prefetches(Tile *tile, const Prefetches *prefetches, int loop) {
  int last = prefetches->op->domain.count - 1;
  if (loop == last - 1 && prefetches->results.count) prefetch_results(*tile, prefetches);
  if (loop == last && prefetches->upcoming) prefetch_next_panel(tile, prefetches);
  if (loop == last && prefetches->rows) prefetch_next_rows(tile, prefetches);
}
