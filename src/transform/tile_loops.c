// Cuts generics into tasks for the threads, and outer products into blocks for the caches.
//
// An outer product ends up as one block of rows by one panel of columns. The block stays in the second-level cache
// while the panels pass by. Threads take neighbouring tasks, so they share out the rows where the weights are the
// smaller operand, and the panels where they are the larger. No reduction is ever shared between tasks.
#include <math.h>

#include "support/integers.h"
#include "transform/cost.h"
#include "transform/loop_nest.h"
#include "transform/passes.h"
#include "transform/schedule.h"

enum {
  SHORT_ROW_LOOP = 24,    // Too few rows to fill register tiles evenly.
  SMALL_BLOCK_ROWS = 96,  // Enough to amortise a panel that is cached anyway.
  HEAVY_EPILOGUE_CYCLES = 6,
  MIN_UPDATE_COLUMNS = 64,  // Each task of a scatter walks all the indices.
};

typedef enum { ROLE_BATCH, ROLE_ROW, ROLE_COLUMN } Role;

// Of a parallel loop of an outer product.
static Role role_of(const Op *op, const OuterProduct *product, int loop) {
  if (expr_is(op->domain.extents[loop], 1)) return ROLE_BATCH;
  if (!uses_loop(product->columns->variables, op, loop)) return ROLE_ROW;
  return uses_loop(product->rows->variables, op, loop) ? ROLE_BATCH : ROLE_COLUMN;
}

// Makes the row loops one, at the place of the innermost, whose rows are found by division.
static Op *merge_row_loops(Context *context, const Op *op, const OuterProduct *product, int innermost) {
  Domain domain = op->domain;
  Shape rows = {0};
  for (int loop = 0; loop <= innermost; loop++) {
    if (role_of(op, product, loop) != ROLE_ROW) continue;
    rows.extents[rows.rank++] = domain.extents[loop];
    domain.extents[loop] = expr_constant(context, 1);
  }
  domain.extents[innermost] = shape_element_count(context, &rows);
  Expr **indices = shape_delinearize(context, &rows, domain_variable(context, &domain, innermost));
  Rewriter rewriter = {.context = context};
  for (int loop = 0; loop <= innermost; loop++) {
    if (role_of(op, product, loop) == ROLE_ROW) rewriter.variables[domain.first + loop] = *indices++;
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

// A nest for when `condition` holds.
static LoopNest nest_if(const LoopNest *nest, Expr *condition, Expr *const *extents) {
  Context *context = nest->builder.context;
  LoopNest inner = *nest;
  int first = nest->generic->domain.first;
  inner.builder = build_if_holds(&inner.builder, first, condition);
  inner.generic = generic_slice(context, nest->generic, first + 1, (Expr *[MAX_LOOPS]){0}, extents);
  return inner;
}

// Decodes the panel into scratch, from which the product then takes its columns.
static void decode_panel(LoopNest *nest, int vector) {
  Context *context = nest->builder.context;
  Op *op = nest->generic, *decoder = NEW(&context->arena, Op);
  const Domain *loops = &op->domain;
  Scalar *operands[2];
  match_contraction(op, operands);
  *decoder = (Op){.opcode = OP_GENERIC, .location = op->location, .domain.first = loops->first};
  Rewriter rewriter = {.context = context};
  Expr *offset = expr_constant(context, 0), *size = expr_constant(context, 1);
  for (int place = loops->parallel_count; place <= loops->count; place++) {
    int loop = place < loops->count ? place : vector;
    Expr *room = expr_constant(context, loops->extents[loop]->bounds.max);
    decoder->domain.extents[decoder->domain.count++] = loops->extents[loop];
    rewriter.variables[loops->first + loop] =
        domain_variable(context, &decoder->domain, decoder->domain.parallel_count++);
    offset = expr_add(context, expr_multiply(context, offset, room), domain_variable(context, loops, loop));
    size = expr_multiply(context, size, room);
  }
  Value *panel = build_buffer(&nest->builder, operands[1]->type, &(Shape){1, {size}});
  LIST_PUSH(&context->arena, &decoder->stores, (Store){panel, &offset, operands[1], NULL});
  op_rewrite(decoder, &rewriter);
  nest_add(nest, decoder);
  set_contraction_operands(context, op, operands[0], scalar_read(context, panel, &offset));
}

// Columns that are not plain vectors are used as they are for one tile of rows, and else decoded once for all the
// tiles.
static void add_product(LoopNest *nest, const CostModel *model, int row_loop) {
  Context *context = nest->builder.context;
  if (!model->decode_cycles || row_loop < 0) {
    nest_add(nest, nest->generic);
    return;
  }
  Expr *rows = nest->generic->domain.extents[row_loop], *extents[MAX_LOOPS] = {0};
  Expr *few = expr_constant(context, register_tile_rows(model->machine, model->vectors));
  Expr *has_many = expr_condition_less(context, few, rows);
  if (!expr_never_holds(context, has_many)) {
    LoopNest many = nest_if(nest, has_many, extents);
    decode_panel(&many, model->product.vector_loop);
    nest_add(&many, many.generic);
  }
  if (expr_always_holds(context, has_many)) return;
  extents[row_loop] = expr_min(context, rows, few);
  LoopNest single = nest_if(nest, expr_condition_not(context, has_many), extents);
  nest_add(&single, single.generic);
}

// Sums into scratch and applies the epilogue afterwards, in a loop of its own. With a `depth`, the outermost reduction
// loop is done in strips of that size, in the same order as before.
static void sum_through_scratch(LoopNest *nest, const CostModel *model, int row_loop, int64_t depth) {
  Context *context = nest->builder.context;
  Op *op = nest->generic;
  Shape block = {.rank = op->domain.parallel_count};
  Expr *variables[MAX_LOOPS], *offset = expr_constant(context, 0), *size = expr_constant(context, 1);
  for (int loop = block.rank; loop-- > 0;) {
    variables[loop] = domain_variable(context, &op->domain, loop);
    offset = expr_add(context, offset, expr_multiply(context, variables[loop], size));
    size = expr_scale(context, size, op->domain.extents[loop]->bounds.max);
  }
  Accumulator *accumulator = &op->accumulators.items[0];
  Scalar *sum = scalar_accumulator(context, accumulator->update->type, 0);
  Store partial = {build_buffer(&nest->builder, sum->type, &(Shape){1, {size}}),
                   COPY_ARRAY(&context->arena, Expr *, &offset, 1), sum, NULL};
  Scalar *stored = scalar_read(context, partial.target, &offset);
  Op *epilogue = map_over_results(context, op, *generic_store(op));
  generic_store(epilogue)->value = scalar_replace(context, generic_store(op)->value, sum, stored);
  *generic_store(op) = partial;
  LoopNest inner = *nest;
  if (depth) {
    partial.value = accumulator->initial;
    nest_add(nest, map_over_results(context, op, partial));
    accumulator->initial = stored;
    nest_strip(&inner, op->domain.parallel_count, depth);
  }
  add_product(&inner, model, row_loop);
  nest_add(nest, epilogue);
}

static int64_t task_count(const LoopNest *nest) {
  int64_t count = 1;
  for (int i = 0; i < nest->kernel->domain.count; i++) {
    if (expr_is_constant(nest->kernel->domain.extents[i]))
      count = saturating_multiply(count, nest->kernel->domain.extents[i]->value);
  }
  return count;
}

// The sizes that decide how an outer product is blocked.
typedef struct {
  int row_loop;  // The innermost, or -1.
  int64_t panel, tile_rows, rows, columns;
  int64_t element_bytes, line_bytes;  // A line is one row or one column, along the whole sum.
} Extents;

static Extents measure(Context *context, const CostModel *model) {
  const Op *op = model->generic;
  const OuterProduct *product = &model->product;
  Extents extents = {.row_loop = -1,
                     .panel = (int64_t)model->vectors * model->lanes,
                     .tile_rows = register_tile_rows(model->machine, model->vectors),
                     .rows = expr_estimate(outer_product_row_count(context, op, product)),
                     .columns = 1,
                     .element_bytes = type_bytes(product->columns->type)};
  for (int loop = 0; loop < op->domain.parallel_count; loop++) {
    if (role_of(op, product, loop) == ROLE_ROW) extents.row_loop = loop;
    if (role_of(op, product, loop) == ROLE_COLUMN)
      extents.columns = saturating_multiply(extents.columns, expr_estimate(op->domain.extents[loop]));
  }
  int64_t steps = expr_estimate(domain_size(context, &op->domain, op->domain.parallel_count, op->domain.count));
  extents.line_bytes = saturating_multiply(max_of(steps, 1), extents.element_bytes);
  return extents;
}

// Takes the loops of one role one iteration at a time, apart from the two that make up the register tiles.
static void strip_outer_loops(LoopNest *nest, const CostModel *model, const Extents *extents, Role role) {
  for (int loop = 0; loop < model->product.vector_loop; loop++) {
    if (loop != extents->row_loop && role_of(model->generic, &model->product, loop) == role) nest_strip(nest, loop, 1);
  }
}

static void strip_rows(LoopNest *nest, const Extents *extents, int64_t limit) {
  int loop = extents->row_loop;
  if (loop >= 0) nest_strip(nest, loop, even_strip(nest->generic->domain.extents[loop], limit, extents->tile_rows));
}

// Cuts the rows again if there are too few tasks to come out even.
static void balance_tasks(LoopNest *nest, const Extents *extents, int64_t cores) {
  if (extents->row_loop < 0 || !nest->kernel) return;
  int64_t tasks = task_count(nest),
          rows = min_of(nest->generic->domain.extents[extents->row_loop]->bounds.max, extents->rows);
  if (tasks >= 8 * cores || tasks % cores == 0) return;
  strip_rows(nest, extents,
             max_of(ceil_divide(rows, tasks > cores ? 2 : ceil_divide(2 * cores, tasks)), 2 * extents->tile_rows));
}

// How many iterations of the outermost reduction loop keep a panel well within the cache; 0 for all.
static int64_t choose_depth(const Op *op, const Machine *machine, const Extents *extents) {
  int64_t strips = ceil_divide(extents->line_bytes, machine->l2_bytes / 4 / extents->panel);
  if (extents->row_loop < 0 || strips <= 1) return 0;
  const Expr *extent = op->domain.extents[op->domain.parallel_count];
  return even_strip(extent, ceil_divide(expr_estimate(extent), strips), 1);
}

static void tile_outer_product(LoopNest *nest, const Machine *machine, const CostModel *model) {
  Context *context = nest->builder.context;
  const Op *op = model->generic;
  Extents extents = measure(context, model);
  int row = extents.row_loop;
  int64_t cache = machine->l2_bytes * 2 / 5, cached_lines = cache / extents.line_bytes;
  bool columns_fit = extents.columns <= cached_lines;
  if (row >= 0 && outer_product_row_count(context, op, &model->product) != op->domain.extents[row] &&
      (!columns_fit || model->decode_cycles || op->domain.extents[row]->bounds.min < SHORT_ROW_LOOP)) {
    nest->generic = merge_row_loops(context, op, &model->product, row);
  }
  int64_t block_rows =
      min_of(max_of(cached_lines, 8 * extents.tile_rows), cache / (4 * extents.panel * extents.element_bytes));
  strip_outer_loops(nest, model, &extents, ROLE_BATCH);
  strip_outer_loops(nest, model, &extents, ROLE_ROW);
  strip_rows(nest, &extents,
             columns_fit && extents.rows >= extents.columns ? min_of(block_rows, SMALL_BLOCK_ROWS) : block_rows);
  strip_outer_loops(nest, model, &extents, ROLE_COLUMN);
  nest_strip(nest, model->product.vector_loop, extents.panel);
  balance_tasks(nest, &extents, machine->cores);
  nest->kernel = NULL;
  int64_t depth = choose_depth(op, machine, &extents);
  if (depth || model->store_cycles > HEAVY_EPILOGUE_CYCLES) {
    sum_through_scratch(nest, model, row, depth);
  } else {
    add_product(nest, model, row);
  }
}

// Strips the loop at which the work reaches a task's worth, and all the loops outside it.
static void share_out(LoopNest *nest, const Machine *machine, const CostModel *model) {
  const Op *op = nest->generic;
  Schedule schedule = choose_schedule(nest->builder.context, machine, op);
  int64_t extents[MAX_LOOPS] = {0};
  for (int loop = 0; loop < op->domain.count; loop++)
    extents[loop] = max_of(expr_estimate(op->domain.extents[loop]), 1);
  double cycles = cost_cycles(model, extents);
  for (int loop = 0; loop < op->domain.parallel_count; loop++) {
    bool is_vector = loop == schedule.vector_loop;
    if (loop > 0 && !is_vector && loop != schedule.transposed_loop && schedule.unroll[loop] > 1) return;
    cycles /= (double)extents[loop];
    int64_t multiple = (int64_t)schedule.unroll[loop] * (is_vector ? schedule.lanes : 1);
    int64_t size = (int64_t)fmin(ceil(TASK_CYCLES / fmax(cycles, 1e-3)), (double)MAX_EXTENT);
    if (is_vector && op->opcode == OP_UPDATE) size = max_of(size, MIN_UPDATE_COLUMNS);
    nest_strip(nest, loop, is_vector ? round_up(size, multiple) : even_strip(op->domain.extents[loop], size, multiple));
    if (cycles < 2 * TASK_CYCLES || multiple > 1) return;
  }
}

static bool is_done_in_panels(Context *context, const CostModel *model) {
  if (!model->is_outer_product) return false;
  return columns_are_vectors(context, model->generic, &model->product) ||
         (model->decode_cycles && !expr_is(outer_product_row_count(context, model->generic, &model->product), 1));
}

static void tile_kernel(Context *context, Function *function, const Machine *machine, Op *kernel) {
  Block ops;
  Builder builder = rebuild_block(context, function, &kernel->body, &ops);
  FOR_EACH (op, ops) {
    LoopNest nest = {builder, NULL, op};
    if (op->stores.count) {
      CostModel model = cost_model(context, machine, op);
      bool is_small = !domain_size(context, &op->domain, 0, op->domain.count)->is_dynamic &&
                      cost_total_cycles(&model) < PARALLEL_CYCLES;
      if (ops.count == 1 && !is_small) nest.kernel = kernel;
      if (is_done_in_panels(context, &model)) {
        tile_outer_product(&nest, machine, &model);
        continue;
      }
      if (nest.kernel) share_out(&nest, machine, &model);
    }
    nest_add(&nest, nest.generic);
  }
}

static void tile_block(Context *context, Function *function, const Machine *machine, const Block *block) {
  FOR_EACH (op, *block) {
    if (op->opcode == OP_LOOP) tile_block(context, function, machine, &op->body);
    if (op->opcode == OP_KERNEL) tile_kernel(context, function, machine, op);
  }
}

static void tile_loops(Context *context, Function *function, const Machine *machine) {
  tile_block(context, function, machine, &function->setup);
  tile_block(context, function, machine, &function->body);
}

const Pass tile_loops_pass = {"tile-loops", LEVEL_TILE, tile_loops};
