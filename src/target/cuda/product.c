// A block computes one tile of the results. It walks along the sum in steps, with the tiles of several steps in shared
// memory or on their way there, and walks through each step in parts, with the fragments of the next part loading
// while those of this one are multiplied. There is one barrier in a step, just before the first load from the next.
#include "target/cuda/product.h"

#include "support/integers.h"
#include "target/cuda/product_tiling.h"
#include "target/cuda/spread.h"
#include "transform/common/generic.h"

// The loops of the grid. Blocks that run together cover a band of a few tiles' rows, and so share both operands.
enum { BATCH_LOOP, SPLIT_LOOP, BAND_LOOP, COLUMN_LOOP, ROW_LOOP, GRID_LOOPS, MAX_BAND_TILES = 12 };

typedef struct {
  const Tiling *tiling;
  Expr *origin[2];  // Of the block's results.
  Expr *first_step, *step_count;
  Stage stages[2];
  Fragments sums;
} Walk;

// Sets of operands.
enum { ONLY_B = 1 << MMA_B, BOTH_OPERANDS = 1 << MMA_A | ONLY_B };

typedef struct {
  Fetch operands[2];
} Fetches;

typedef struct {
  Fragments operands[2];
} Part;

// Past the last step it is that one again, which lets the code stay straight.
static Expr *existing_step(Context *context, const Walk *walk, Expr *step) {
  return expr_min(context, step, expr_offset(context, walk->step_count, -1));
}

// The mask keeps the remainder whole. Its terms would otherwise each go into every address.
static Expr *slot_of(Context *context, const Walk *walk, Expr *step) {
  int64_t slots = walk->tiling->slots;
  if (!is_power_of_2(slots)) step = expr_modulo(context, step, expr_constant(context, slots));
  return expr_and(context, step, expr_constant(context, (int64_t)low_bits(highest_bit((uint64_t)slots - 1) + 1)));
}

static Threads if_step_exists(Threads threads, const Walk *walk, Expr *step) {
  threads_enter_if(&threads, expr_condition_less(threads.builder.context, step, walk->step_count));
  return threads;
}

static Fetches start_fetches(Threads *threads, const Walk *walk, Expr *step, unsigned operands) {
  Context *context = threads->builder.context;
  Fetches fetches = {0};
  if (expr_never_holds(context, expr_condition_less(context, step, walk->step_count))) return fetches;
  Expr *first =
      expr_scale(context, expr_add(context, walk->first_step, existing_step(context, walk, step)), walk->tiling->depth);
  Expr *origins[2][2] = {{walk->origin[0], first}, {first, walk->origin[1]}}, *slot = slot_of(context, walk, step);
  // Registers must outlive the branch, so the fetches that use them stay outside it.
  for (int i = 0; i < 2; i++) {
    if (operands >> i & 1 && !walk->stages[i].fetching.is_asynchronous)
      fetches.operands[i] = stage_fetch(threads, &walk->stages[i], origins[i], slot);
  }
  Threads inside = if_step_exists(*threads, walk, step);
  for (int i = 0; i < 2; i++) {
    if (operands >> i & 1 && walk->stages[i].fetching.is_asynchronous)
      stage_fetch(&inside, &walk->stages[i], origins[i], slot);
  }
  return fetches;
}

static void finish_fetches(Threads *threads, const Walk *walk, const Fetches *fetches) {
  for (int i = 0; i < 2; i++) stage_finish(threads, &walk->stages[i], &fetches->operands[i]);
  stage_commit(threads);
}

static Part load_part(Threads *threads, const Walk *walk, Expr *step, int64_t first) {
  const Multiplier *multiplier = &walk->tiling->multiplier;
  Expr *slot = slot_of(threads->builder.context, walk, step);
  Part part;
  for (int i = 0; i < 2; i++)
    part.operands[i] =
        fragments_load(threads, multiplier, i, &walk->stages[i], slot, first, multiplier_depth(multiplier));
  return part;
}

static void await_oldest_step(Threads *threads, const Walk *walk) {
  stage_await(threads, walk->tiling->slots - 2);
  threads_barrier(threads);
}

static void multiply_part(Threads *threads, const Walk *walk, const Part *part) {
  fragments_multiply(threads, &walk->tiling->multiplier, &walk->sums, &part->operands[MMA_A], &part->operands[MMA_B]);
}

// `carried` has the step's first part, and then the next step's. The slot that is refilled is that of the step before,
// which every thread had read by the last barrier.
static void take_step(Threads *threads, const Walk *walk, Expr *step, const Part *carried) {
  Context *context = threads->builder.context;
  const Tiling *tiling = walk->tiling;
  int64_t depth = multiplier_depth(&tiling->multiplier);
  Fetches fetches = start_fetches(threads, walk, expr_offset(context, step, tiling->slots - 1), BOTH_OPERANDS);
  Part part = *carried;
  for (int64_t first = depth; first < tiling->depth; first += depth) {
    Part next = load_part(threads, walk, step, first);
    multiply_part(threads, walk, &part);
    part = next;
  }
  if (expr_is(walk->step_count, 1)) {
    multiply_part(threads, walk, &part);
    return;
  }
  finish_fetches(threads, walk, &fetches);
  await_oldest_step(threads, walk);
  Part next = load_part(threads, walk, existing_step(context, walk, expr_offset(context, step, 1)), 0);
  multiply_part(threads, walk, &part);
  for (int i = 0; i < 2; i++) fragments_copy(threads, &carried->operands[i], &next.operands[i]);
}

// B is most often weights, which can be on their way before the kernel that makes A has ended.
static void fill_pipeline(Threads *threads, const Walk *walk) {
  Context *context = threads->builder.context;
  unsigned early = walk->stages[MMA_B].fetching.is_asynchronous ? ONLY_B : 0;
  for (int64_t step = 0; step < walk->tiling->slots - 1; step++)
    start_fetches(threads, walk, expr_constant(context, step), early);
  for (int64_t step = 0; step < walk->tiling->slots - 1; step++) {
    Fetches fetches = start_fetches(threads, walk, expr_constant(context, step), BOTH_OPERANDS & ~early);
    finish_fetches(threads, walk, &fetches);
  }
}

static void sum_products(Threads *threads, Walk *walk) {
  Context *context = threads->builder.context;
  walk->sums = fragments_of_sums(threads, &walk->tiling->multiplier);
  await_oldest_step(threads, walk);
  Part carried = load_part(threads, walk, expr_constant(context, 0), 0);
  Threads inside = *threads;
  take_step(&inside, walk, threads_enter_loop(&inside, walk->step_count), &carried);
  threads_barrier(threads);
}

static Domain grid_of(Context *context, const Product *product, const Tiling *tiling, Expr *batch_count) {
  Expr *tiles[2];
  for (int axis = 0; axis < 2; axis++)
    tiles[axis] =
        expr_ceil_divide(context, product->extents[axis], expr_constant(context, tiling->multiplier.shape[axis]));
  int64_t band = expr_is_constant(tiles[0]) ? MAX_BAND_TILES : 1;
  while (band > 1 && tiles[0]->value % band) band--;
  Expr *height = expr_constant(context, band);
  return (Domain){
      0,
      GRID_LOOPS,
      GRID_LOOPS,
      {batch_count, expr_constant(context, tiling->splits), expr_divide(context, tiles[0], height), tiles[1], height}};
}

static Walk start_walk(Threads *threads, const Product *product, const Tiling *tiling, const Domain *grid) {
  Context *context = threads->builder.context;
  const Multiplier *multiplier = &tiling->multiplier;
  Expr *band = expr_multiply(context, domain_variable(context, grid, BAND_LOOP), grid->extents[ROW_LOOP]);
  Expr *tile[2] = {expr_add(context, band, domain_variable(context, grid, ROW_LOOP)),
                   domain_variable(context, grid, COLUMN_LOOP)};
  Expr *steps = expr_ceil_divide(context, product->extents[PRODUCT_DEPTH],
                                 expr_constant(context, tiling->depth * tiling->splits));
  // An empty sum takes a step of zeros.
  Walk walk = {.tiling = tiling, .step_count = expr_max(context, steps, expr_constant(context, 1))};
  walk.first_step = expr_multiply(context, domain_variable(context, grid, SPLIT_LOOP), walk.step_count);
  for (int i = 0; i < 2; i++) {
    walk.origin[i] = expr_scale(context, tile[i], multiplier->shape[i]);
    Matrix matrix = product_operand(context, product, i, domain_variable(context, grid, BATCH_LOOP));
    int64_t shape[2] = {multiplier->shape[0], multiplier->shape[1]};
    shape[!i] = tiling->depth;
    Layout part = multiplier_operand_layout(multiplier, i, multiplier_depth(multiplier));
    walk.stages[i] =
        stage_create_in_parts(threads, &matrix, part, shape, min_of(tiling->slots, walk.step_count->bounds.max));
  }
  return walk;
}

// Indexed by split, batch, row and column.
typedef struct {
  Shape shape;
  Value *buffer;
} PartialSums;

static Epilogue epilogue_of(Context *context, const Product *product, const Domain *grid, const PartialSums *partial) {
  Epilogue epilogue = {.extents = {product->extents[PRODUCT_ROWS], product->extents[PRODUCT_COLUMNS]}};
  Expr *place[] = {domain_variable(context, grid, SPLIT_LOOP), domain_variable(context, grid, BATCH_LOOP),
                   matrix_variable(context, 0, epilogue.extents[0]), matrix_variable(context, 1, epilogue.extents[1])};
  if (!partial->buffer) {
    epilogue.store = product_store(context, product, place[1], place[2], place[3]);
    return epilogue;
  }
  Expr *offset = shape_linearize(context, &partial->shape, place);
  epilogue.store = (Store){partial->buffer, COPY_ARRAY(&context->arena, Expr *, &offset, 1),
                           scalar_accumulator(context, partial->buffer->type, 0), NULL};
  return epilogue;
}

static void add_up_splits(Builder *builder, const Product *product, const PartialSums *partial) {
  Context *context = builder->context;
  Expr *const *extents = partial->shape.extents, *at[4];
  Op sum = {.opcode = OP_GENERIC, .domain = {0, 3, 4, {extents[1], extents[2], extents[3], extents[0]}}};
  for (int loop = 0; loop < 4; loop++) at[(loop + 1) % 4] = domain_variable(context, &sum.domain, loop);
  Scalar *part = scalar_read(context, partial->buffer, (Expr *[]){shape_linearize(context, &partial->shape, at)});
  LIST_PUSH(&context->arena, &sum.accumulators,
            (Accumulator){scalar_bits(context, part->type, 0),
                          scalar_binary(context, SCALAR_ADD, scalar_accumulator(context, part->type, 0), part)});
  LIST_PUSH(&context->arena, &sum.stores, product_store(context, product, at[1], at[2], at[3]));
  spread_over_grid(context, builder->function, build_op(builder, OP_KERNEL), &sum);
}

// Where the tiling does not apply, it has no batch and so no blocks.
static void build_tiled(Builder *builder, const Product *product, const Tiling *tiling, Expr *work) {
  Context *context = builder->context;
  Expr *zero = expr_constant(context, 0), *const *extents = product->extents;
  Expr *batch_count = expr_select(context, tiling->applies, extents[PRODUCT_BATCH], zero);
  PartialSums partial = {
      .shape = {
          4, {expr_constant(context, tiling->splits), batch_count, extents[PRODUCT_ROWS], extents[PRODUCT_COLUMNS]}}};
  if (tiling->splits > 1) {
    partial.buffer = build_buffer(builder, multiplier_sum_type(&tiling->multiplier),
                                  &(Shape){1, {shape_element_count(context, &partial.shape)}});
  }
  Op *kernel = build_op(builder, OP_KERNEL);
  kernel->domain = grid_of(context, product, tiling, batch_count);
  kernel->expr = work ? expr_select(context, tiling->applies, work, zero) : NULL;
  Threads threads = threads_begin(context, builder->function, kernel, multiplier_threads(&tiling->multiplier));
  Walk walk = start_walk(&threads, product, tiling, &kernel->domain);
  Epilogue epilogue = epilogue_of(context, product, &kernel->domain, &partial);
  fill_pipeline(&threads, &walk);
  if (tiling->reads_early)
    epilogue_read_early(&threads, &epilogue, multiplier_sum_layout(&tiling->multiplier), walk.origin);
  sum_products(&threads, &walk);
  epilogue_store(&threads, &epilogue, walk.sums.layout, fragments_values(context, &walk.sums), walk.origin);
  if (partial.buffer) add_up_splits(builder, product, &partial);
}

void product_build(Builder *builder, const Machine *machine, const Product *product, Expr *work) {
  Context *context = builder->context;
  Arena mark = context->scratch;
  TilingList tilings = product_tilings(context, machine, product);
  FOR_EACH (tiling, tilings) build_tiled(builder, product, &tiling, work);
  arena_rewind(&context->scratch, mark);
}
