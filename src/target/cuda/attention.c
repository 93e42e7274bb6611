// A block has one tile of queries, and streams tiles of keys and values through shared memory, fetching the next while
// it works on one. A warp has whole rows of its scores, so their maxima take only shuffles, and the layout in which it
// sums them is the one in which it multiplies their exponentials by the values. Warps that have keys of their own, and
// threads that have parts of one row's total, only meet at the end.
#include "target/cuda/attention.h"

#include <math.h>

#include "ops/arithmetic.h"
#include "support/integers.h"
#include "target/cuda/attention_plan.h"
#include "target/cuda/convert.h"
#include "target/cuda/epilogue.h"
#include "target/cuda/mma.h"
#include "transform/vector/predicate.h"

enum {
  STEP = ATTENTION_STEP,
  OWN_ROWS = 2,  // Of each thread, in the layout of any sums.
  MAX_PANELS = 16,
  MAX_QUERY_REGISTERS = 32,
  WITHIN_WARP = WARP_THREADS - 1,  // Of the bits of a thread's number.
};

#define ROWS layout_dim(0)
#define COLUMNS layout_dim(1)

typedef struct {
  Context *context;
  const AttentionPlan *plan;
  Rewriter batch;  // Has only the batch's variables, and is only ever copied.
  Expr *first_row, *first_feature;
  Multiplier scoring, weighing;  // As one slice sees them. The second makes one panel of STEP features.
  Stage queries, keys, values;
  LIST(Fragments) kept_queries;  // For each step, unless they would take too many registers.
  Fragments panels[MAX_PANELS];
  int panel_count;
  Value *maxima, *totals;  // Registers, with an element for each of the thread's rows.
} AttentionBlock;

// Gives the slices places along `axis` that are `distance` apart, or with 0 the same place.
static Layout over_slices(const AttentionBlock *block, Layout layout, int axis, int64_t distance) {
  const char *output = layout_dim(axis);
  int64_t slices = block->plan->slices, stride = distance / layout_output_size(&layout, output);
  return layout_product(layout, distance ? layout_strided(slices, stride, LAYOUT_WARP, output)
                                         : layout_zeros(slices, LAYOUT_WARP, output, 1));
}

static Layout query_layout(const AttentionBlock *block, int64_t depth) {
  return over_slices(block, multiplier_operand_layout(&block->scoring, MMA_A, depth), 1, 0);
}

static Layout key_layout(const AttentionBlock *block, int64_t depth) {
  return over_slices(block, multiplier_operand_layout(&block->scoring, MMA_B, depth), 1, block->plan->slice_keys);
}

static Layout score_layout(const AttentionBlock *block) {
  return over_slices(block, multiplier_sum_layout(&block->scoring), 1, block->plan->slice_keys);
}

static Layout weight_layout(const AttentionBlock *block) {
  int64_t keys = block->plan->slice_keys;
  return over_slices(block, multiplier_operand_layout(&block->weighing, MMA_A, keys), 1, keys);
}

static Layout with_panels(Layout panel, int64_t features) {
  return layout_product(panel, layout_identity(features / STEP, LAYOUT_REGISTER, COLUMNS));
}

static Layout value_layout(const AttentionBlock *block, int64_t keys, int64_t features) {
  Layout panel = multiplier_operand_layout(&block->weighing, MMA_B, keys);
  return over_slices(block, with_panels(panel, features), 0, block->plan->slice_keys);
}

// Which of the thread's rows a register of any sums is in.
static int own_row(const Layout *layout, int64_t slot) {
  return layout_apply_one(layout, LAYOUT_REGISTER, slot, ROWS) != 0;
}

// Makes a formula of the generic's loops one of the variables of a matrix. An axis is a group of loops.
static Rewriter as_matrix(const AttentionBlock *block, const LoopGroup *rows, const LoopGroup *columns) {
  Rewriter rewriter = block->batch;
  loop_group_place(&rewriter, rows, matrix_variable(block->context, 0, rows->size));
  loop_group_place(&rewriter, columns, matrix_variable(block->context, 1, columns->size));
  return rewriter;
}

// Zeros for padding keep the addresses of a tile a fixed distance apart, so that one register serves them all.
static Matrix operand_matrix(const AttentionBlock *block, Scalar *operand, ElementType type, const LoopGroup *rows,
                             const LoopGroup *columns) {
  Rewriter rewriter = as_matrix(block, rows, columns);
  return (Matrix){rewrite_scalar(&rewriter, scalar_convert(block->context, type, operand)),
                  {rows->size, columns->size},
                  {true, true}};
}

static void create_stages(Threads *threads, AttentionBlock *block) {
  const AttentionPlan *plan = block->plan;
  Matrix queries = operand_matrix(block, plan->parts.query, plan->key_type, &plan->rows, &plan->depth),
         keys = operand_matrix(block, plan->parts.key, plan->key_type, &plan->depth, &plan->keys),
         values = operand_matrix(block, plan->parts.value, plan->value_type, &plan->keys, &plan->features);
  block->queries = stage_create(threads, &queries, query_layout(block, plan->tile_depth), 1);
  block->keys = stage_create(threads, &keys, key_layout(block, plan->tile_depth), plan->slots);
  block->values =
      stage_create(threads, &values, value_layout(block, plan->slice_keys, plan->tile_features), plan->slots);
}

static void fetch_now(Threads *threads, const Stage *stage, Expr *row, Expr *column, Expr *slot) {
  Fetch fetch = stage_fetch(threads, stage, (Expr *[]){row, column}, slot);
  stage_finish(threads, stage, &fetch);
}

static Expr *slot_of(const AttentionBlock *block, Expr *trip) {
  return expr_modulo(block->context, trip, expr_constant(block->context, block->plan->slots));
}

static Expr *first_key_of(const AttentionBlock *block, TileRange tiles, Expr *trip) {
  return expr_scale(block->context, expr_add(block->context, tiles.first, trip), attention_tile_keys(block->plan));
}

// The condition that the tile at `first_key` does not hang over the end.
static Expr *is_whole_tile(const AttentionBlock *block, Expr *first_key) {
  Expr *keys = block->plan->keys.size;
  int64_t width = attention_tile_keys(block->plan);
  if (is_multiple(keys, width)) return expr_constant(block->context, 0);
  return expr_subtract(block->context, keys, expr_offset(block->context, first_key, width));
}

// Enters the condition, unless it never holds.
static bool enter_if_possible(Threads *threads, Expr *condition) {
  if (expr_never_holds(threads->builder.context, condition)) return false;
  threads_enter_if(threads, condition);
  return true;
}

// Fetches the keys and the values as if there were no more than `end`.
static void fetch_tile_if(Threads threads, const AttentionBlock *block, Expr *condition, Expr *first, Expr *end,
                          Expr *slot) {
  if (!enter_if_possible(&threads, condition)) return;
  Stage keys = block->keys, values = block->values;
  keys.matrix.extents[1] = values.matrix.extents[0] = end;
  fetch_now(&threads, &keys, expr_constant(block->context, 0), first, slot);
  fetch_now(&threads, &values, first, block->first_feature, slot);
}

// Does nothing past the last trip. Copies get a second form for whole tiles, without masks.
static void fetch_keys(Threads threads, const AttentionBlock *block, TileRange tiles, Expr *trip) {
  Context *context = block->context;
  threads_enter_if(&threads, expr_condition_less(context, expr_add(context, tiles.first, trip), tiles.end));
  Expr *first = first_key_of(block, tiles, trip), *slot = slot_of(block, trip), *is_whole = is_whole_tile(block, first);
  if (!block->keys.fetching.is_asynchronous && !expr_is_constant(is_whole)) is_whole = expr_constant(context, -1);
  fetch_tile_if(threads, block, is_whole, first, expr_offset(context, first, attention_tile_keys(block->plan)), slot);
  fetch_tile_if(threads, block, expr_condition_not(context, is_whole), first, block->plan->keys.size, slot);
}

static void await_fetches(Threads *threads, int64_t pending) {
  stage_await(threads, pending);
  threads_barrier(threads);
}

static Fragments load_queries(Threads *threads, const AttentionBlock *block, int64_t step) {
  Scalar **values = stage_load(threads, &block->queries, query_layout(block, STEP), (int64_t[]){0, step * STEP},
                               expr_constant(block->context, 0));
  return fragments_of_operand(threads, &block->scoring, MMA_A, STEP, values);
}

static int64_t depth_steps(const AttentionBlock *block) { return ceil_divide(block->plan->depth.size->value, STEP); }

static Fragments multiply_by_keys(Threads *threads, const AttentionBlock *block, Expr *slot) {
  Fragments products = fragments_of_sums(threads, &block->scoring);
  for (int64_t step = 0; step < depth_steps(block); step++) {
    Fragments queries =
        block->kept_queries.count ? block->kept_queries.items[step] : load_queries(threads, block, step);
    Scalar **values = stage_load(threads, &block->keys, key_layout(block, STEP), (int64_t[]){step * STEP, 0}, slot);
    Fragments keys = fragments_of_operand(threads, &block->scoring, MMA_B, STEP, values);
    fragments_multiply(threads, &block->scoring, &products, &queries, &keys);
  }
  return products;
}

// Turns products into scores, in place. A whole tile reads its masks in pairs, and in any other the keys past the end
// score -inf.
static void apply_score(Threads *threads, const AttentionBlock *block, Scalar *formula, const Fragments *products,
                        Expr *first_key, bool is_whole) {
  Context *context = block->context;
  const AttentionPlan *plan = block->plan;
  Expr *extents[] = {plan->rows.size, plan->keys.size}, *origin[] = {block->first_row, first_key};
  Rewriter matrix = as_matrix(block, &plan->rows, &plan->keys);
  formula = rewrite_scalar(&matrix, formula);
  Scalar *product = online_accumulator(context, ONLINE_PRODUCT);
  Layout layout = score_layout(block);
  MatrixVectors vectors = {1, is_whole ? 2 : 1};
  Predicator predicator = {.context = context};
  Op *assign = build_op(&threads->builder, OP_ASSIGN);
  for (int64_t slot = 0; slot < tile_register_count(&layout); slot += vectors.width) {
    MatrixPlace place = matrix_place(threads, extents, vectors, &layout, slot, origin, (bool[]){true, false});
    Value *target = products->registers.items[slot / products->group];
    Expr *index = expr_offset(context, vector_lane(context, vectors.width), slot % products->group);
    map_put(&context->scratch, &place.rewriter->done, product, scalar_read(context, target, &index));
    Scalar *score = rewrite_scalar(place.rewriter, formula);
    if (!is_whole)
      score = scalar_guard(context, place.is_inside[1], score, scalar_number(context, TYPE_F32, -INFINITY));
    op_add_store(context, assign, target, index, predicate_reads(&predicator, score), NULL);
  }
}

// Only the tiles at the end, or at the edge of a mask that is an index condition, compare indices.
static void score_tile(Threads threads, const AttentionBlock *block, const Fragments *products, Expr *first_key) {
  Context *context = block->context;
  const OnlineAttention *parts = &block->plan->parts;
  Expr *is_plain = is_whole_tile(block, first_key),
       *sees_all = attention_sees_whole_tile(block->plan, &block->batch, block->first_row, first_key);
  if (sees_all) is_plain = expr_min(context, is_plain, sees_all);
  Threads plain = threads;
  if (enter_if_possible(&plain, is_plain))
    apply_score(&plain, block, sees_all ? online_visible_score(context, parts) : parts->score, products, first_key,
                true);
  if (enter_if_possible(&threads, expr_condition_not(context, is_plain)))
    apply_score(&threads, block, parts->score, products, first_key, false);
}

// The difference comes first, since a mask may have left a score so large that scaling it would overflow.
static Scalar *quick_exp(Threads *threads, Scalar *score, Scalar *shift) {
  Math m = {threads->builder.context, TYPE_F32};
  return threads_keep(threads, unary(m, SCALAR_QUICK_EXP2, times(m, subtract(m, score, shift), M_LOG2E)));
}

static void assign_rows(Threads *threads, Value *target, Scalar *const *values) {
  Context *context = threads->builder.context;
  Op *assign = build_op(&threads->builder, OP_ASSIGN);
  for (int row = 0; row < OWN_ROWS; row++)
    op_add_store(context, assign, target, expr_constant(context, row), values[row], NULL);
}

// Makes `maxima` those of the rows, and brings the totals and the sums so far to the same scale. Gives the new shifts.
static void raise_maxima(Threads *threads, const AttentionBlock *block, Scalar *const *maxima, Scalar **shifts) {
  Math m = {block->context, TYPE_F32};
  Scalar *decays[OWN_ROWS], *totals[OWN_ROWS];
  tile_unpack(m.context, block->maxima, decays);
  tile_unpack(m.context, block->totals, totals);
  for (int row = 0; row < OWN_ROWS; row++) {
    shifts[row] = threads_keep(threads, online_attention_shift(m.context, maxima[row]));
    decays[row] = quick_exp(threads, decays[row], shifts[row]);
    totals[row] = multiply(m, totals[row], decays[row]);
  }
  assign_rows(threads, block->maxima, maxima);
  assign_rows(threads, block->totals, totals);
  for (const Fragments *panel = block->panels; panel < block->panels + block->panel_count; panel++) {
    Scalar **sums = fragments_values(m.context, panel);
    for (int64_t slot = 0; slot < tile_register_count(&panel->layout); slot++)
      sums[slot] = multiply(m, sums[slot], decays[own_row(&panel->layout, slot)]);
    fragments_assign(threads, panel, sums);
  }
}

// Combines each of the thread's elements of a tile into its row's value.
static void fold_into_rows(Context *context, ScalarOpcode combiner, const Layout *layout, Scalar *const *tile,
                           Scalar **rows) {
  for (int64_t slot = 0; slot < tile_register_count(layout); slot++)
    rows[own_row(layout, slot)] = scalar_binary(context, combiner, rows[own_row(layout, slot)], tile[slot]);
}

// The bits of a thread's number that choose among the keys of a tile.
static int64_t key_thread_bits(const AttentionBlock *block) {
  Layout layout = score_layout(block);
  return tile_thread_bits(&layout, COLUMNS);
}

// Two at once take one instruction, and not one of the unit that the exponentials keep busy.
static void round_pair(Threads *threads, ElementType type, Scalar **pair) {
  Context *context = threads->builder.context;
  Expr *lane = vector_lane(context, 2);
  Value *wide = tile_pack(threads, pair, 2), *narrow = build_register(&threads->builder, type, 2);
  threads_assign(threads, narrow, lane, scalar_convert(context, type, scalar_read(context, wide, &lane)));
  tile_unpack(context, narrow, pair);
}

// One step of the online softmax. Gives the weights of the keys, in weight_layout.
static Scalar **weigh_scores(Threads *threads, const AttentionBlock *block, const Fragments *scores) {
  Context *context = block->context;
  Layout layout = score_layout(block);
  Scalar **tile = fragments_values(context, scores), *maxima[OWN_ROWS], *shifts[OWN_ROWS], *totals[OWN_ROWS];
  tile_unpack(context, block->maxima, maxima);
  fold_into_rows(context, SCALAR_MAX, &layout, tile, maxima);
  for (int row = 0; row < OWN_ROWS; row++) maxima[row] = threads_keep(threads, maxima[row]);
  tile_combine(threads, key_thread_bits(block) & WITHIN_WARP, SCALAR_MAX, OWN_ROWS, maxima);
  raise_maxima(threads, block, maxima, shifts);
  for (int64_t slot = 0; slot < tile_register_count(&layout); slot++)
    tile[slot] = quick_exp(threads, tile[slot], shifts[own_row(&layout, slot)]);
  tile_unpack(context, block->totals, totals);
  fold_into_rows(context, SCALAR_ADD, &layout, tile, totals);
  assign_rows(threads, block->totals, totals);
  for (int64_t slot = 0; slot < tile_register_count(&layout); slot += 2)
    round_pair(threads, block->plan->value_type, tile + slot);
  return tile_convert(threads, layout, weight_layout(block), tile);
}

static void add_values(Threads *threads, const AttentionBlock *block, Scalar *const *weights, Expr *slot) {
  Layout part = value_layout(block, STEP, STEP);
  for (int64_t key = 0; key < block->plan->slice_keys; key += STEP) {
    Fragments factors = fragments_of_operand(threads, &block->weighing, MMA_A, STEP, weights);
    weights += tile_register_count(&factors.layout);
    for (int64_t panel = 0; panel < block->panel_count; panel++) {
      Scalar **loaded = stage_load(threads, &block->values, part, (int64_t[]){key, panel * STEP}, slot);
      Fragments values = fragments_of_operand(threads, &block->weighing, MMA_B, STEP, loaded);
      fragments_multiply(threads, &block->weighing, &block->panels[panel], &factors, &values);
    }
  }
}

// A trip's one barrier says both that its tile has come and that the slot of the one before is free.
static void visit_keys(Threads threads, const AttentionBlock *block, TileRange tiles) {
  Context *context = block->context;
  Expr *trip = threads_enter_loop(&threads, expr_subtract(context, tiles.end, tiles.first));
  await_fetches(&threads, 0);
  if (block->plan->slots > 1) {
    fetch_keys(threads, block, tiles, expr_offset(context, trip, 1));
    stage_commit(&threads);
  }
  Fragments scores = multiply_by_keys(&threads, block, slot_of(block, trip));
  score_tile(threads, block, &scores, first_key_of(block, tiles, trip));
  add_values(&threads, block, weigh_scores(&threads, block, &scores), slot_of(block, trip));
}

// Leaves every thread with the maxima and the totals of its whole rows, and its sums at their scale.
static void join_rows(Threads *threads, const AttentionBlock *block) {
  Scalar *maxima[OWN_ROWS], *totals[OWN_ROWS];
  if (block->plan->slices > 1) {
    tile_unpack(block->context, block->maxima, maxima);
    tile_combine(threads, key_thread_bits(block) & ~WITHIN_WARP, SCALAR_MAX, OWN_ROWS, maxima);
    raise_maxima(threads, block, maxima, (Scalar *[OWN_ROWS]){0});
  }
  tile_unpack(block->context, block->totals, totals);
  tile_combine(threads, key_thread_bits(block), SCALAR_ADD, OWN_ROWS, totals);
  assign_rows(threads, block->totals, totals);
}

// Puts a value for each row in shared memory, since the epilogue has a layout of its own. Gives its read.
static Scalar *publish_rows(Threads threads, const AttentionBlock *block, Value *rows) {
  Context *context = block->context;
  Layout layout = score_layout(block);
  Expr *count = expr_constant(context, attention_tile_rows(block->plan));
  Value *shared = build_buffer(&threads.builder, TYPE_F32, &(Shape){1, {count}});
  threads_enter_if(&threads, tile_is_first(&threads, tile_thread_bits(&layout, COLUMNS)));
  Op *assign = build_op(&threads.builder, OP_ASSIGN);
  for (int64_t row = 0, slot = 0; row < OWN_ROWS; row++) {
    while (own_row(&layout, slot) != row) slot++;
    op_add_store(context, assign, shared, tile_index(&threads, &layout, slot, ROWS),
                 scalar_read(context, rows, (Expr *[]){expr_constant(context, row)}), NULL);
  }
  Expr *row = matrix_variable(context, 0, block->plan->rows.size);
  return scalar_read(context, shared, (Expr *[]){expr_modulo(context, row, count)});
}

static void store_results(Threads *threads, const AttentionBlock *block) {
  Context *context = block->context;
  const AttentionPlan *plan = block->plan;
  Rewriter rewriter = as_matrix(block, &plan->rows, &plan->features);
  Scalar *results[ONLINE_ACCUMULATORS] = {[ONLINE_SUM] = scalar_accumulator(context, TYPE_F32, 0)};
  results[ONLINE_MAXIMUM] = publish_rows(*threads, block, block->maxima);
  results[ONLINE_TOTAL] = publish_rows(*threads, block, block->totals);
  threads_barrier(threads);
  for (int i = ONLINE_MAXIMUM; i < ONLINE_ACCUMULATORS; i++)
    map_put(&context->scratch, &rewriter.done, online_accumulator(context, i), results[i]);
  Op result = {.opcode = OP_GENERIC};
  LIST_PUSH(&context->scratch, &result.stores, *generic_store(plan->op));
  op_rewrite(&result, &rewriter);

  Layout panel = block->panels[0].layout, layout = with_panels(panel, plan->tile_features);
  if (plan->slices > 1) layout = over_slices(block, layout, 2, 1);
  Scalar **sums = NEW_ARRAY(&context->scratch, Scalar *, tile_register_count(&layout));
  for (int64_t slot = 0; slot < tile_register_count(&layout); slot++) {
    int64_t number = slot / tile_register_count(&panel);
    sums[slot] = number < block->panel_count
                     ? fragments_values(context, &block->panels[number])[slot % tile_register_count(&panel)]
                     : scalar_bits(context, TYPE_F32, 0);
  }
  epilogue_store(threads,
                 &(Epilogue){.store = *generic_store(&result), .extents = {plan->rows.size, plan->features.size}},
                 layout, sums, (Expr *[]){block->first_row, block->first_feature});
}

static void start_rows(Threads *threads, AttentionBlock *block) {
  Context *context = block->context;
  Scalar *least = scalar_number(context, TYPE_F32, -INFINITY), *zero = scalar_bits(context, TYPE_F32, 0);
  block->maxima = tile_pack(threads, (Scalar *[]){least, least}, OWN_ROWS);
  block->totals = tile_pack(threads, (Scalar *[]){zero, zero}, OWN_ROWS);
  for (int i = 0; i < block->panel_count; i++) block->panels[i] = fragments_of_sums(threads, &block->weighing);
  if (depth_steps(block) * 2 * type_bytes(block->plan->key_type) > MAX_QUERY_REGISTERS ||
      block->panel_count > MAX_PANELS / 2)
    return;
  for (int64_t step = 0; step < depth_steps(block); step++)
    LIST_PUSH(&context->scratch, &block->kept_queries, load_queries(threads, block, step));
}

static void attend(Threads *threads, AttentionBlock *block) {
  Expr *zero = expr_constant(block->context, 0);
  TileRange tiles = attention_visible_tiles(block->plan, &block->batch, block->first_row);
  create_stages(threads, block);
  fetch_now(threads, &block->queries, block->first_row, zero, zero);
  stage_commit(threads);
  fetch_keys(*threads, block, tiles, zero);
  stage_commit(threads);
  await_fetches(threads, 1);
  start_rows(threads, block);
  visit_keys(*threads, block, tiles);
  // What follows takes over the stages' memory.
  threads_barrier(threads);
  join_rows(threads, block);
  store_results(threads, block);
}

static Expr *add_grid_loop(Context *context, Op *kernel, Expr *extent) {
  Domain *grid = &kernel->domain;
  grid->extents[grid->parallel_count++] = extent;
  return domain_variable(context, grid, grid->count++);
}

static Expr *count_tiles(Context *context, const LoopGroup *group, int64_t tile) {
  return expr_ceil_divide(context, group->size, expr_constant(context, tile));
}

// Neighbouring blocks share keys. The last rows come first, since under a causal mask they take the longest.
static void lay_out_grid(AttentionBlock *block, Op *kernel) {
  Context *context = block->context;
  const AttentionPlan *plan = block->plan;
  for (int i = 0; i < plan->batches.shape.rank; i++)
    block->batch.variables[plan->batches.loops[i]] = add_grid_loop(context, kernel, plan->batches.shape.extents[i]);
  Expr *row_tiles = count_tiles(context, &plan->rows, attention_tile_rows(plan));
  Expr *row_tile =
      expr_subtract(context, expr_offset(context, row_tiles, -1), add_grid_loop(context, kernel, row_tiles));
  block->first_row = expr_scale(context, row_tile, attention_tile_rows(plan));
  Expr *feature_tile = add_grid_loop(context, kernel, count_tiles(context, &plan->features, plan->tile_features));
  block->first_feature = expr_scale(context, feature_tile, plan->tile_features);
  Expr *scores = expr_product(context, 3, (Expr *[]){plan->batches.size, plan->rows.size, plan->keys.size});
  kernel->expr =
      expr_multiply(context, expr_scale(context, scores, 2), expr_add(context, plan->depth.size, plan->features.size));
}

static Multiplier slice_multiplier(const AttentionPlan *plan, ElementType type, int64_t columns) {
  return (Multiplier){.types = {type, type},
                      .uses_tensor_cores = true,
                      .shape = {attention_tile_rows(plan), columns},
                      .warps = {plan->row_warps, 1},
                      .slices = 1};
}

bool attention_over_grid(Context *context, Function *function, const Machine *machine, Op *kernel, const Op *op) {
  AttentionPlan plan;
  if (!attention_plan(context, machine, op, &plan)) return false;
  AttentionBlock block = {
      .context = context,
      .plan = &plan,
      .batch = {.context = context},
      .scoring = slice_multiplier(&plan, plan.key_type, plan.slice_keys),
      .weighing = slice_multiplier(&plan, plan.value_type, STEP),
      .panel_count = (int)ceil_divide(min_of(plan.features.size->bounds.max, plan.tile_features), STEP)};
  lay_out_grid(&block, kernel);
  Threads threads = threads_begin(context, function, kernel, (int)(plan.row_warps * plan.slices * WARP_THREADS));
  attend(&threads, &block);
  return true;
}
