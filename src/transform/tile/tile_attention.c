// Turns online attention into tasks that each take one tile of queries through the keys, a block at a time:
//
//   scores[k, q]  = score(sum over d of key[k, d] * queries[d, q])      with the queries transposed once, at the start
//   maxima'[q]    = max(maxima[q], scores[k, q] for all k)
//   weights[k, q] = exp(scores[k, q] - maxima'[q])
//   totals'[q]    = totals[q] * decays[q] + sum over k of weights[k, q]           decays = exp(maxima - maxima')
//   sums'[q, f]   = sums[q, f] * decays[q] + sum over k of weights[k, q] * value[k, f]
//
// These are ordinary generics on scratch that stays near the core. Keys that positions or a mask hide from the whole
// tile go unread.

#include <string.h>

#include "support/integers.h"
#include "transform/common/bounder.h"
#include "transform/common/cost.h"
#include "transform/passes.h"
#include "transform/tile/attention_task.h"
#include "transform/tile/loop_nest.h"

// So few blocks cost less as one, whose scores stay in the second-level cache, than what is carried between them.
enum { BLOCKS_TAKEN_AT_ONCE = 4 };
// For a vector of both products, where tiles are too small to reach the peak.
enum { SMALL_STEP_CYCLES = 2 };

static void build_fill(const Tiler *tiler, const Place *place, Value *buffer, double value) {
  Step step;
  step_start(tiler, place, &step, 1, 1, &(Span){tiler->tiles.query_loop, buffer->shape.extents[0]});
  step_store(tiler, &step, buffer, step.at[tiler->tiles.query_loop], NULL, number(tiler->m, value));
  step_add(tiler, place, &step);
}

// score(c * product) -> score(product), with c * query for the query
static void move_factors_to_queries(Context *context, OnlineAttention *attention) {
  Scalar *product = online_accumulator(context, ONLINE_PRODUCT), *stand_in = online_accumulator(context, ONLINE_SUM);
  ScalarList nodes = scalar_nodes(context, attention->score);
  FOR_EACH (node, nodes) {
    if ((node->opcode != SCALAR_MULTIPLY && node->opcode != SCALAR_DIVIDE) || node->operands[0] != product) continue;
    Scalar *factor = node->operands[1], *rest = scalar_replace(context, attention->score, node, stand_in);
    if (factor->variables || factor->has_accumulator || scalar_replace(context, rest, product, stand_in) != rest)
      return;
    if (node->opcode == SCALAR_DIVIDE)
      factor = scalar_binary(context, SCALAR_DIVIDE, scalar_number(context, TYPE_F32, 1), factor);
    attention->query = scalar_binary(context, SCALAR_MULTIPLY, attention->query, factor);
    attention->score = scalar_replace(context, rest, stand_in, product);
    move_factors_to_queries(context, attention);
    return;
  }
}

static Scalar *read_sums(const Tiler *tiler, const Step *step) {
  Expr *at[] = {step->at[tiler->tiles.query_loop], step->at[tiler->tiles.feature_loop]};
  return task_read(tiler, tiler->sums, at[tiler->has_transposed_sums], at[!tiler->has_transposed_sums]);
}

static void store_sums(const Tiler *tiler, Step *step, Scalar *value) {
  Expr *const *at = read_sums(tiler, step)->indices;
  step_store(tiler, step, tiler->sums, at[0], at[1], value);
}

// Starts a step over some queries and all the features, in the order of the sums; and perhaps over the keys.
static void start_over_sums(const Tiler *tiler, const Place *place, Step *step, Expr *query_count, bool has_keys) {
  Span spans[3] = {[2] = {online_key_loop(tiler->op), tiler->key_count}};
  spans[tiler->has_transposed_sums] = (Span){tiler->tiles.query_loop, query_count};
  spans[!tiler->has_transposed_sums] = (Span){tiler->tiles.feature_loop, extent_of(tiler, tiler->tiles.feature_loop)};
  step_start(tiler, place, step, 2, 2 + has_keys, spans);
}

// Starts the product of the weights and the values.
static void start_sums(const Tiler *tiler, Place *place, Step *step, Expr *query_count) {
  start_over_sums(tiler, place, step, query_count, true);
  if (tiler->weight_pairs) {
    step_sum_value_pairs(tiler, place, step);
    return;
  }
  Scalar *weight =
      task_read(tiler, tiler->scores, step->at[online_key_loop(tiler->op)], step->at[tiler->tiles.query_loop]);
  step_reduce(tiler, step, number(tiler->m, 0),
              multiply_add(tiler->m, weight, rewrite_scalar(&step->rewriter, tiler->attention.value),
                           scalar_accumulator(tiler->m.context, TYPE_F32, 0)));
}

static void add_in_panels(const Tiler *tiler, const Place *place, const Step *step) {
  LoopNest nest = {place->builder, NULL, step->op};
  nest_strip(
      &nest, 1,
      choose_panel(tiler->machine, TYPE_F32, constant(tiler, tiler->tiles.queries), step->op->domain.extents[1]));
  nest_add(&nest, nest.generic);
}

static void build_sums(const Tiler *tiler, Place *place, Expr *query_count) {
  Step step;
  start_sums(tiler, place, &step, query_count);
  Scalar *old = read_sums(tiler, &step), *sum = scalar_accumulator(tiler->m.context, TYPE_F32, 0);
  if (!tiler->has_one_block)
    sum = multiply_add(tiler->m, old, task_read(tiler, tiler->decays, step.at[tiler->tiles.query_loop], NULL), sum);
  store_sums(tiler, &step, sum);
  (tiler->has_transposed_sums ? step_add : add_in_panels)(tiler, place, &step);
}

// The last tile may need fewer vectors than the others, and each number that can occur gets code of its own.
static void build_block(const Tiler *tiler, Place *place) {
  Context *context = tiler->m.context;
  int64_t lanes = machine_lanes(tiler->machine, TYPE_F32), full = tiler->tiles.queries;
  const Expr *all = extent_of(tiler, tiler->tiles.query_loop);
  Value *rounded_keys = tiler->query_pairs ? task_round_keys(tiler, place) : NULL;
  for (int64_t width = lanes; width <= full; width += lanes) {
    if (expr_is_constant(all) && width != full && width != round_up(all->value % full, lanes)) continue;
    Expr *fits = expr_min(context, expr_subtract(context, constant(tiler, width), tiler->query_count),
                          expr_offset(context, tiler->query_count, lanes - width - 1));
    Place inner = *place;
    if (!expr_always_holds(context, fits)) inner.builder = build_if_holds(&inner.builder, inner.depth++, fits);
    task_build_weights(tiler, &inner, constant(tiler, width), rounded_keys);
    if (tiler->has_transposed_sums) build_sums(tiler, &inner, constant(tiler, width));
  }
}

typedef struct {
  const Tiler *tiler;
  Place *place;
  Expr *query;  // In the step that stores the results.
} Finisher;

// What follows from a query's maximum and total alone is computed for the whole tile at once.
static Scalar *compute_by_query(Rewriter *rewriter, Scalar *node) {
  const Finisher *finisher = rewriter->state;
  const Tiler *tiler = finisher->tiler;
  Context *context = rewriter->context;
  int queries = tiler->tiles.query_loop;
  if (!node->has_accumulator) return NULL;
  Scalar *sum = online_accumulator(context, ONLINE_SUM);
  ScalarList nodes = scalar_nodes(context, node);
  bool is_safe = true;
  FOR_EACH (part, nodes) is_safe &= part != sum && (!part->tensor || read_is_in_range(context, part));
  if (!is_safe || uses_loop(node->variables, tiler->op, tiler->tiles.feature_loop)) return NULL;
  Step step;
  step_start(tiler, finisher->place, &step, 1, 1, &(Span){queries, tiler->query_count});
  Scalar *total = task_read(tiler, tiler->totals, step.at[queries], NULL),
         *maximum = task_read(tiler, tiler->maxima, step.at[queries], NULL);
  map_put(&context->scratch, &step.rewriter.done, online_accumulator(context, ONLINE_MAXIMUM),
          choose(tiler->m, is_nan(tiler->m, total), total, maximum));
  map_put(&context->scratch, &step.rewriter.done, online_accumulator(context, ONLINE_TOTAL), total);
  Value *buffer = task_scratch(finisher->place, node->type, NULL, constant(tiler, tiler->tiles.queries));
  step_store(tiler, &step, buffer, step.at[queries], NULL, rewrite_scalar(&step.rewriter, node));
  step_add(tiler, finisher->place, &step);
  return task_read(tiler, buffer, finisher->query, NULL);
}

// Whether the one block's product stores the results itself.
static bool stores_directly(const Tiler *tiler) { return tiler->has_one_block && !tiler->has_transposed_sums; }

static void build_results(const Tiler *tiler, Place *place) {
  Context *context = tiler->m.context;
  int queries = tiler->tiles.query_loop, features = tiler->tiles.feature_loop;
  Step step;
  Scalar *sum = scalar_accumulator(context, TYPE_F32, 0);
  if (stores_directly(tiler)) {
    start_sums(tiler, place, &step, tiler->query_count);
  } else {
    Span spans[2];
    spans[queries > features] = (Span){queries, tiler->query_count};
    spans[queries < features] = (Span){features, extent_of(tiler, features)};
    step_start(tiler, place, &step, 2, 2, spans);
    sum = read_sums(tiler, &step);
  }
  map_put(&context->scratch, &step.rewriter.done, online_accumulator(context, ONLINE_SUM), sum);
  Finisher finisher = {tiler, place, step.at[queries]};
  step.rewriter.before = compute_by_query;
  step.rewriter.state = &finisher;
  Op results = {.stores = tiler->op->stores};
  op_rewrite(&results, &step.rewriter);
  step.op->stores = results.stores;
  (stores_directly(tiler) ? add_in_panels : step_add)(tiler, place, &step);
}

// The keys that any query of the tile may see.
static Stretch visible_keys(const Tiler *tiler) {
  Context *context = tiler->m.context;
  int queries = tiler->tiles.query_loop, keys = online_key_loop(tiler->op);
  Bounder bounder = {.others.context = context};
  memcpy(bounder.others.variables, tiler->starts, sizeof(tiler->starts));
  bounder_add(&bounder, queries, tiler->starts[queries],
              expr_offset(context, tiler->starts[queries], tiler->tiles.queries - 1));
  return bounder_narrow(&bounder, online_visibility(context, &tiler->attention), keys,
                        (Stretch){constant(tiler, 0), extent_of(tiler, keys)});
}

// Takes off a guard around the score that data decides for whole tiles and blocks, and gives its condition; or NULL.
static Expr *take_block_condition(Tiler *tiler) {
  Context *context = tiler->m.context;
  const Scalar *guard = tiler->attention.score;
  if (guard->opcode != SCALAR_GUARD || !guard->expr->has_data || guard->operands[1] != number(tiler->m, -INFINITY))
    return NULL;
  int loops[] = {tiler->tiles.query_loop, online_key_loop(tiler->op)};
  int64_t sizes[] = {tiler->tiles.queries, tiler->tiles.keys};
  for (int i = 0; i < COUNT_OF(loops); i++) {
    Expr *strip = expr_scale(context, domain_variable(context, &tiler->op->domain, loops[i]), sizes[i]);
    Expr *place = expr_add(context, strip, expr_variable(context, MAX_LOOPS, constant(tiler, sizes[i])));
    if (expr_uses(expr_substitute(context, guard->expr, loops[i], place), MAX_LOOPS)) return NULL;
  }
  tiler->attention.score = guard->operands[0];
  return guard->expr;
}

static void build_blocks(Tiler *tiler, Place *place, Stretch keys, Expr *matters) {
  Context *context = tiler->m.context;
  Expr *width = constant(tiler, tiler->tiles.queries), *size = constant(tiler, tiler->tiles.keys);
  tiler->decays = task_scratch(place, TYPE_F32, NULL, width);
  build_fill(tiler, place, tiler->maxima, -INFINITY);
  build_fill(tiler, place, tiler->totals, 0);
  Step step;
  start_over_sums(tiler, place, &step, tiler->has_transposed_sums ? width : tiler->query_count, false);
  store_sums(tiler, &step, number(tiler->m, 0));
  step_add(tiler, place, &step);
  Place inner = *place;
  if (matters) keys.first = expr_multiply(context, expr_divide(context, keys.first, size), size);
  Expr *count = expr_subtract(context, keys.end, keys.first);
  Expr *done = expr_multiply(context, task_enter_loop(&inner, expr_ceil_divide(context, count, size)), size);
  tiler->starts[online_key_loop(tiler->op)] = expr_add(context, keys.first, done);
  tiler->key_count = expr_min(context, size, expr_subtract(context, count, done));
  if (matters) {
    Rewriter rewriter = {.context = context};
    memcpy(rewriter.variables, tiler->starts, sizeof(tiler->starts));
    inner.builder = build_if_holds(&inner.builder, inner.depth++, rewrite_expr(&rewriter, matters));
  }
  build_block(tiler, &inner);
  if (!tiler->has_transposed_sums) build_sums(tiler, &inner, tiler->query_count);
}

// Few features make a poor register tile, and then it pays to transpose the results.
static bool prefers_transposed_sums(const Tiler *tiler) {
  const Machine *machine = tiler->machine;
  const Expr *features = extent_of(tiler, tiler->tiles.feature_loop);
  int64_t lanes = machine_lanes(machine, TYPE_F32), queries = tiler->tiles.queries,
          panel = choose_panel(machine, TYPE_F32, constant(tiler, queries), features),
          vectors = ceil_divide(features->value, lanes),
          keys = expr_estimate(extent_of(tiler, online_key_loop(tiler->op)));
  double transposition = (double)(queries * vectors * TRANSPOSE_CYCLES) / (double)max_of(keys, 1);
  return register_tile_cycles(machine, features->value, (int)(queries / lanes)) + transposition <
         panels_cycles(machine, queries, vectors, (int)(panel / lanes));
}

static void build_task(Tiler *tiler, Place *place) {
  Context *context = tiler->m.context;
  int loop = online_key_loop(tiler->op);
  const Expr *all_keys = extent_of(tiler, loop);
  Expr *matters = take_block_condition(tiler);
  tiler->has_one_block = !matters && all_keys->bounds.max <= BLOCKS_TAKEN_AT_ONCE * tiler->tiles.keys;
  Expr *width = constant(tiler, tiler->tiles.queries),
       *block = constant(tiler, tiler->has_one_block ? all_keys->bounds.max : tiler->tiles.keys);
  tiler->queries = task_scratch(place, TYPE_F32, extent_of(tiler, online_depth_loop(tiler->op)), width);
  tiler->scores = task_scratch(place, TYPE_F32, block, width);
  tiler->maxima = task_scratch(place, TYPE_F32, NULL, width);
  tiler->totals = task_scratch(place, TYPE_F32, NULL, width);
  if (task_gains_from_pairs(tiler)) {
    tiler->query_pairs = task_pair_scratch(tiler, place, tiler->queries->shape.extents[0], width);
    tiler->weight_pairs = task_pair_scratch(tiler, place, block, width);
  }
  Expr *sides[] = {width, extent_of(tiler, tiler->tiles.feature_loop)};
  tiler->has_transposed_sums = !tiler->weight_pairs && prefers_transposed_sums(tiler);
  if (!stores_directly(tiler))
    tiler->sums = task_scratch(place, TYPE_F32, sides[tiler->has_transposed_sums], sides[!tiler->has_transposed_sums]);
  task_transpose_queries(tiler, place);
  Stretch keys = visible_keys(tiler);
  if (tiler->has_one_block) {
    tiler->starts[loop] = keys.first;
    tiler->key_count = expr_max(context, expr_subtract(context, keys.end, keys.first), constant(tiler, 0));
    build_block(tiler, place);
  } else {
    build_blocks(tiler, place, keys, matters);
  }
  build_results(tiler, place);
}

static bool is_worth_sharing(const Tiler *tiler) {
  const Domain *domain = &tiler->op->domain;
  const Expr *steps = domain_size(tiler->m.context, domain, 0, domain->parallel_count + 1);
  return steps->is_dynamic ||
         expr_estimate(steps) / machine_lanes(tiler->machine, TYPE_F32) * SMALL_STEP_CYCLES >= PARALLEL_CYCLES;
}

// The tiles of one head are neighbours, so that a core keeps its keys.
static void enter_tasks(Tiler *tiler, Op *kernel, Place *place) {
  Context *context = tiler->m.context;
  int queries = tiler->tiles.query_loop, count = tiler->op->domain.parallel_count;
  for (int loop = 0; loop < tiler->op->domain.count; loop++) tiler->starts[loop] = constant(tiler, 0);
  for (int turn = 0; turn <= count; turn++) {
    if (turn == queries || turn == tiler->tiles.feature_loop) continue;
    int loop = turn < count ? turn : queries;
    Expr *size = constant(tiler, loop == queries ? tiler->tiles.queries : 1),
         *strips = expr_ceil_divide(context, extent_of(tiler, loop), size);
    if (expr_is(strips, 1)) continue;
    tiler->starts[loop] = expr_multiply(context, expr_variable(context, place->depth, strips), size);
    if (is_worth_sharing(tiler)) {
      kernel->domain.extents[place->depth++] = strips;
      kernel->domain.count = kernel->domain.parallel_count = place->depth;
    } else {
      task_enter_loop(place, strips);
    }
  }
  tiler->query_count = expr_min(context, constant(tiler, tiler->tiles.queries),
                                expr_subtract(context, extent_of(tiler, queries), tiler->starts[queries]));
}

static void tile_kernel(Context *context, Function *function, const Machine *machine, Op *kernel) {
  Tiler tiler = {.m = {context, TYPE_F32}, .machine = machine, .op = kernel->body.items[0]};
  if (!match_online_attention(context, tiler.op, &tiler.attention) ||
      !find_attention_tiles(machine, tiler.op, &tiler.attention, &tiler.tiles))
    return;
  move_factors_to_queries(context, &tiler.attention);
  const Domain *domain = &tiler.op->domain;
  kernel->expr = expr_scale(context, domain_size(context, domain, 0, domain->parallel_count + 1), 4);
  kernel->body = (Block){0};
  Place place = {{context, function, &kernel->body, tiler.op->location}, 0};
  enter_tasks(&tiler, kernel, &place);
  build_task(&tiler, &place);
}

static void tile_block(Context *context, Function *function, const Machine *machine, const Block *block) {
  FOR_EACH (op, *block) {
    if (op->opcode == OP_LOOP) tile_block(context, function, machine, &op->body);
    Arena mark = context->scratch;
    if (op->opcode == OP_KERNEL) tile_kernel(context, function, machine, op);
    arena_rewind(&context->scratch, mark);
  }
}

static void tile_attention(Context *context, Function *function, const Machine *machine) {
  tile_block(context, function, machine, &function->setup);
  tile_block(context, function, machine, &function->body);
}

const Pass tile_attention_pass = {"tile-attention", LEVEL_TILE, tile_attention};
