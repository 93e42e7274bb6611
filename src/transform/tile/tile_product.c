// A block of rows stays in the second-level cache while the panels of columns pass by. A long sum is cut into chunks,
// so that both stay small; its partial sums wait in scratch, and are added to in the same order as without the cuts.
//
// Threads take neighbouring tasks. They share out the rows if each gets enough to hide the time in which a panel
// arrives, since a core then reads the rows that it wrote in the kernel before. Otherwise they share out the panels.
#include "transform/tile/tile_product.h"

#include "support/integers.h"
#include "transform/tile/panel_product.h"

enum {
  SHORT_ROW_LOOP = 24,    // Too few rows to fill register tiles evenly.
  SMALL_BLOCK_ROWS = 96,  // Enough to amortise a panel that is cached anyway.
  MIN_ROWS_PER_CORE = 48,
  TOLERATED_IDLE_SHARE = 8,  // One part in this many.
  HEAVY_EPILOGUE_CYCLES = 6,
  PANELS_IN_CACHE = 5,  // A sum is cut until the cache would hold this many.
  MAX_GROUP_PANELS = 16,
};

// Makes the row loops one, at the place of the innermost, whose rows are found by division.
static Op *merge_row_loops(Context *context, const Op *op, const OuterProduct *product, int innermost) {
  Domain domain = op->domain;
  Shape rows = {0};
  for (int loop = 0; loop <= innermost; loop++) {
    if (outer_product_role(op, product, loop) != ROLE_ROW) continue;
    rows.extents[rows.rank++] = domain.extents[loop];
    domain.extents[loop] = expr_constant(context, 1);
  }
  domain.extents[innermost] = shape_element_count(context, &rows);
  Expr **indices = shape_delinearize(context, &rows, domain_variable(context, &domain, innermost));
  Rewriter rewriter = {.context = context};
  for (int loop = 0; loop <= innermost; loop++) {
    if (outer_product_role(op, product, loop) == ROLE_ROW) rewriter.variables[domain.first + loop] = *indices++;
  }
  return generic_over(op, &domain, &rewriter);
}

static Op *map_over_results(Context *context, const Op *op, Store store) {
  Op *map = NEW(&context->arena, Op);
  *map = (Op){.opcode = OP_GENERIC, .location = op->location, .domain = op->domain};
  map->domain.count = map->domain.parallel_count;
  LIST_PUSH(&context->arena, &map->stores, store);
  return map;
}

// The sizes that decide how an outer product is blocked.
typedef struct {
  const CostModel *model;
  int row_loop;  // The innermost, or -1.
  int64_t panel, tile_rows, rows, columns;
  int64_t steps, chunk_steps;  // Of the whole sum, and the most that are done at once.
  int64_t cached_elements;     // How many may stay in the cache while others pass through.
} Blocking;

// A few rows use up 4 bytes of weights a cycle or more, which is about as fast as they arrive. If only the first tile
// has to bring the panel into the first-level cache, more of that cache's buffers are free for the prefetches.
static bool waits_for_weights(Context *context, const Blocking *blocking) {
  const Machine *machine = blocking->model->machine;
  const Scalar *panels = largest_plain_read(context, blocking->model->product.columns);
  return blocking->rows > blocking->tile_rows && blocking->rows <= machine->vector_bytes / 2 && panels &&
         expr_estimate(panels->tensor->shape.extents[0]) >= machine->l2_bytes / 4 / type_bytes(panels->type);
}

static Blocking measure(Context *context, const CostModel *model) {
  const Op *op = model->generic;
  const OuterProduct *product = &model->product;
  int64_t cache_elements = model->machine->l2_bytes / type_bytes(product->columns->type);
  Blocking blocking = {.model = model,
                       .row_loop = -1,
                       .panel = (int64_t)model->vectors * model->lanes,
                       .tile_rows = register_tile_rows(model->machine, model->vectors),
                       .rows = expr_estimate(outer_product_row_count(context, op, product)),
                       .columns = 1,
                       .steps = 1,
                       .cached_elements = cache_elements * 2 / 5};
  for (int loop = 0; loop < op->domain.parallel_count; loop++) {
    Role role = outer_product_role(op, product, loop);
    if (role == ROLE_ROW) blocking.row_loop = loop;
    if (role == ROLE_COLUMN)
      blocking.columns = saturating_multiply(blocking.columns, expr_estimate(op->domain.extents[loop]));
  }
  // Loop by loop, as `strip_sum` takes them: a cropped extent may be estimated below 0, and two such multiply to many.
  for (int loop = op->domain.parallel_count; loop < op->domain.count; loop++)
    blocking.steps = saturating_multiply(blocking.steps, max_of(expr_estimate(op->domain.extents[loop]), 1));
  int64_t panel_bytes =
      waits_for_weights(context, &blocking) ? model->machine->l1_bytes / 2 : model->machine->l2_bytes / PANELS_IN_CACHE;
  int64_t longest = max_of(panel_bytes / type_bytes(product->columns->type) / blocking.panel, 1);
  blocking.chunk_steps =
      blocking.row_loop < 0 ? blocking.steps : ceil_divide(blocking.steps, ceil_divide(blocking.steps, longest));
  return blocking;
}

static int64_t task_count(const LoopNest *nest) {
  int64_t count = 1;
  for (int i = 0; i < nest->kernel->domain.count; i++) {
    if (expr_is_constant(nest->kernel->domain.extents[i]))
      count = saturating_multiply(count, nest->kernel->domain.extents[i]->value);
  }
  return count;
}

// The number that the strips of the next loop must be a multiple of, for every core to get as many tasks.
static int64_t strips_per_round(const LoopNest *nest, const Blocking *blocking) {
  int64_t cores = blocking->model->machine->cores, tasks = nest->kernel ? task_count(nest) : cores, strips = 1;
  if (tasks >= 8 * cores) return 1;
  while (tasks * strips % cores) strips++;
  return strips;
}

// Takes the loops of one role one iteration at a time, apart from the two that make up the register tiles.
static void strip_outer_loops(LoopNest *nest, const Blocking *blocking, Role role) {
  const CostModel *model = blocking->model;
  for (int loop = 0; loop < model->product.vector_loop; loop++) {
    if (loop != blocking->row_loop && outer_product_role(model->generic, &model->product, loop) == role)
      nest_strip(nest, loop, 1);
  }
}

// Rows at a distance that a large power of two divides use only some of the cache's sets, as if they were that long.
static int64_t most_cached_rows(Context *context, const Blocking *blocking) {
  const CostModel *model = blocking->model;
  const Scalar *read = largest_plain_read(context, model->product.rows);
  int64_t stride =
      read ? typical_stride(context, read->indices[0], model->generic->domain.first + blocking->row_loop) : 0;
  int64_t unconflicting = max_of(blocking->cached_elements / max_of(stride & -stride, 1), SMALL_BLOCK_ROWS);
  int64_t rows =
      max_of(min_of(blocking->cached_elements / blocking->chunk_steps, unconflicting), 8 * blocking->tile_rows);
  return min_of(rows, max_of(blocking->cached_elements / (4 * blocking->panel), 1));
}

// The fewest blocks that are a multiple of `round`, if that leaves each core enough rows.
static Expr *share_rows(Context *context, Expr *rows, Expr *fewest, int64_t round, Expr *otherwise) {
  Expr *shared = expr_scale(context, expr_ceil_divide(context, fewest, expr_constant(context, round)), round);
  return expr_select(context, expr_offset(context, rows, -round * MIN_ROWS_PER_CORE), shared, otherwise);
}

static void strip_rows(LoopNest *nest, const Blocking *blocking, int64_t limit) {
  Context *context = nest->builder.context;
  Expr *rows = nest->generic->domain.extents[blocking->row_loop];
  if (!nest->kernel) {
    nest_strip(nest, blocking->row_loop, even_strip(rows, limit, blocking->tile_rows));
    return;
  }
  int64_t round = strips_per_round(nest, blocking);
  Expr *fewest = expr_ceil_divide(context, rows, expr_constant(context, limit));
  // Too few rows for every core may still be enough for two threads.
  Expr *count = round > 2 && round % 2 == 0 ? share_rows(context, rows, fewest, 2, fewest) : fewest;
  nest_split(nest, blocking->row_loop, share_rows(context, rows, fewest, round, count), limit);
}

// Cuts the rows again if cores would be idle for long. Short blocks wait for their weights, so they are a last resort.
static void balance_tasks(LoopNest *nest, const Blocking *blocking, Expr *block_rows) {
  if (strips_per_round(nest, blocking) == 1) return;
  Context *context = nest->builder.context;
  int64_t tasks = task_count(nest), cores = blocking->model->machine->cores, slots = round_up(tasks, cores);
  if ((slots - tasks) * TOLERATED_IDLE_SHARE < slots) return;
  int64_t shortest = 2 * tasks <= cores ? 3 * blocking->tile_rows / 2 : MIN_ROWS_PER_CORE / 2;
  Expr *most = expr_divide(context, block_rows, expr_constant(context, shortest));
  Expr *count = expr_clamp(context, most, expr_constant(context, 1), expr_constant(context, max_of(cores / tasks, 2)));
  nest_split(nest, blocking->row_loop, count, nest->generic->domain.extents[blocking->row_loop]->bounds.max);
}

// How many panels go through each chunk of the rows before the next is started.
static int64_t choose_group(const LoopNest *nest, const Blocking *blocking) {
  Expr *const *extents = nest->generic->domain.extents;
  if (blocking->chunk_steps == blocking->steps ||
      extents[blocking->row_loop]->bounds.max <= blocking->cached_elements / blocking->steps)
    return 1;
  int64_t panels =
      ceil_divide(max_of(expr_estimate(extents[blocking->model->product.vector_loop]), 1), blocking->panel);
  int64_t groups = round_up(ceil_divide(panels, MAX_GROUP_PANELS), strips_per_round(nest, blocking));
  return ceil_divide(panels, groups);
}

// Conditions on the loops over a sum's chunks.
typedef struct {
  Expr *is_first, *is_last;
} Chunk;

static Chunk strip_sum(LoopNest *nest, const Blocking *blocking) {
  Context *context = nest->builder.context;
  Chunk chunk = {expr_constant(context, 0), expr_constant(context, 0)};
  int64_t steps = blocking->steps;
  for (int loop = nest->generic->domain.parallel_count; steps > blocking->chunk_steps; loop++) {
    Expr *extent = nest->generic->domain.extents[loop];
    steps = max_of(steps / max_of(expr_estimate(extent), 1), 1);
    Expr *strip = nest_strip(nest, loop, even_strip(extent, blocking->chunk_steps / steps, 1));
    if (expr_is_constant(strip)) continue;
    chunk.is_first = expr_subtract(context, chunk.is_first, strip);
    chunk.is_last =
        expr_add(context, chunk.is_last, expr_subtract(context, expr_offset(context, strip, 1), strip->operands[0]));
  }
  return chunk;
}

// A read of new scratch memory, which has a place for each of the generic's results.
static Scalar *build_partial_sums(LoopNest *nest) {
  Context *context = nest->builder.context;
  Op *op = nest->generic;
  Expr *offset = expr_constant(context, 0), *size = expr_constant(context, 1);
  for (int loop = op->domain.parallel_count; loop-- > 0;) {
    offset = expr_add(context, offset, expr_multiply(context, domain_variable(context, &op->domain, loop), size));
    size = expr_scale(context, size, op->domain.extents[loop]->bounds.max);
  }
  return scalar_read(context, build_buffer(&nest->builder, op->accumulators.items[0].update->type, &(Shape){1, {size}}),
                     &offset);
}

// Sums into scratch. A heavy epilogue gets a loop of its own, so that it is compiled for one vector and not for a tile.
static void sum_through_scratch(LoopNest *nest, const Blocking *blocking) {
  Context *context = nest->builder.context;
  const CostModel *model = blocking->model;
  Scalar *partial = build_partial_sums(nest), *sum = scalar_accumulator(context, partial->type, 0);
  // As a second store, the place in scratch follows the loops as they are cut.
  LIST_PUSH(&context->arena, &nest->generic->stores, (Store){partial->tensor, partial->indices, sum, NULL});
  Chunk chunk = strip_sum(nest, blocking);
  nest_strip(nest, model->product.vector_loop, blocking->panel);
  Op *op = nest->generic;
  Store result = op->stores.items[0], kept = op->stores.items[--op->stores.count];
  partial = scalar_read(context, kept.target, kept.indices);
  Scalar **initial = &op->accumulators.items[0].initial;
  *initial = scalar_guard(context, chunk.is_first, *initial, partial);
  *generic_store(op) = kept;
  add_panel_product(nest, model, blocking->row_loop);
  result.value = scalar_replace(context, result.value, sum, partial);
  nest->generic = map_over_results(context, op, result);
  LoopNest last = nest_if(nest, chunk.is_last, (Expr *[MAX_LOOPS]){0});
  nest_add(&last, last.generic);
}

// A loop's extent in the first task, where it is longest.
static Expr *first_extent(Context *context, const Op *op, int loop) {
  Rewriter origin = {.context = context};
  for (int i = 0; i < op->domain.first; i++) origin.variables[i] = expr_constant(context, 0);
  return rewrite_expr(&origin, op->domain.extents[loop]);
}

void tile_product(LoopNest *nest, const CostModel *model) {
  Context *context = nest->builder.context;
  const Op *op = model->generic;
  Blocking blocking = measure(context, model);
  int row = blocking.row_loop;
  bool columns_fit = blocking.columns <= blocking.cached_elements / blocking.steps;
  // The lines of a large image are long whatever its size, and finding merged rows would take a division each.
  bool is_short = row >= 0 && op->domain.extents[row]->bounds.min < SHORT_ROW_LOOP &&
                  expr_estimate(op->domain.extents[row]) <= TYPICAL_SYMBOL;
  if (row >= 0 && outer_product_row_count(context, op, &model->product) != op->domain.extents[row] &&
      (!columns_fit || model->decode_cycles || is_short)) {
    nest->generic = merge_row_loops(context, op, &model->product, row);
  }
  int64_t block_rows = row < 0 ? 1 : most_cached_rows(context, &blocking);
  if (columns_fit && blocking.rows >= blocking.columns) block_rows = min_of(block_rows, SMALL_BLOCK_ROWS);
  strip_outer_loops(nest, &blocking, ROLE_BATCH);
  strip_outer_loops(nest, &blocking, ROLE_ROW);
  if (row >= 0) strip_rows(nest, &blocking, block_rows);
  Expr *first_block = row < 0 ? NULL : first_extent(context, nest->generic, row);
  strip_outer_loops(nest, &blocking, ROLE_COLUMN);
  nest_strip(nest, model->product.vector_loop, choose_group(nest, &blocking) * blocking.panel);
  if (first_block) balance_tasks(nest, &blocking, first_block);
  nest->kernel = NULL;
  if (blocking.chunk_steps < blocking.steps || model->store_cycles > HEAVY_EPILOGUE_CYCLES) {
    sum_through_scratch(nest, &blocking);
  } else {
    add_panel_product(nest, model, row);
  }
}
