// Turns online attention into tasks that each take one tile of queries through the keys, a block at a time:
//
//   scores[k, q]  = score(sum over d of key[k, d] * queries[d, q])      with the queries transposed once, at the start
//   maxima'[q]    = max(maxima[q], scores[k, q] for all k)
//   weights[k, q] = exp(scores[k, q] - maxima'[q])
//   totals'[q]    = totals[q] * decays[q] + sum over k of weights[k, q]           decays = exp(maxima - maxima')
//   sums'[q, f]   = sums[q, f] * decays[q] + sum over k of weights[k, q] * value[k, f]
//
// These are ordinary generics on scratch that stays near the core. Keys that a condition on positions hides from the
// whole tile go unread.

#include <string.h>

#include "ops/arithmetic.h"
#include "ops/special.h"
#include "support/integers.h"
#include "transform/attention_tiles.h"
#include "transform/bounder.h"
#include "transform/cost.h"
#include "transform/loop_nest.h"
#include "transform/passes.h"

enum { LIGHT_SCORE_CYCLES = 5, MIN_BLOCK_KEYS = 64 };

// Where the next op goes.
typedef struct {
  Builder builder;
  int depth;
} Place;

typedef struct {
  Math m;
  const Machine *machine;
  const Op *op;
  OnlineAttention attention;
  AttentionTiles tiles;
  Expr *starts[MAX_LOOPS];         // Of the task, and of the block of keys.
  Expr *query_count, *key_count;   // In them.
  bool has_one_block;              // So there is nothing to carry.
  Value *queries, *scores, *sums;  // Scratch, as above.
  Value *maxima, *totals, *decays;
} Tiler;

static Expr *constant(const Tiler *tiler, int64_t value) { return expr_constant(tiler->m.context, value); }

static Expr *extent_of(const Tiler *tiler, int loop) { return tiler->op->domain.extents[loop]; }

static Value *build_scratch(Place *place, ElementType type, Expr *rows, Expr *columns) {
  return build_buffer(&place->builder, type, rows ? &(Shape){2, {rows, columns}} : &(Shape){1, {columns}});
}

static Scalar *read_at(const Tiler *tiler, Value *buffer, Expr *first, Expr *second) {
  return scalar_read(tiler->m.context, buffer, (Expr *[]){first, second});
}

static Expr *enter_loop(Place *place, Expr *count) {
  Expr *variable = expr_variable(place->builder.context, place->depth, count);
  if (!expr_is(count, 1)) place->builder = build_for(&place->builder, place->depth++, count);
  return variable;
}

// A generic, in no block yet, over some of the attention's loops.
typedef struct {
  Op *op;
  Expr *at[MAX_LOOPS];  // By the attention's loops: the position within the tile.
  Rewriter rewriter;    // From the attention's variables.
} Step;

typedef struct {
  int loop;
  Expr *extent;
} Span;

static void start_step(const Tiler *tiler, const Place *place, Step *step, int parallel_count, int count,
                       const Span *spans) {
  Context *context = tiler->m.context;
  *step = (Step){.op = NEW(&context->arena, Op), .rewriter.context = context};
  *step->op = (Op){.opcode = OP_GENERIC, .location = tiler->op->location};
  Domain *domain = &step->op->domain;
  *domain = (Domain){place->depth, parallel_count, count, {0}};
  memcpy(step->rewriter.variables, tiler->starts, sizeof(tiler->starts));
  for (int i = 0; i < count; i++) {
    int loop = spans[i].loop;
    domain->extents[i] = spans[i].extent;
    step->at[loop] = domain_variable(context, domain, i);
    step->rewriter.variables[loop] = expr_add(context, tiler->starts[loop], step->at[loop]);
  }
}

static void set_reduction(const Tiler *tiler, Step *step, Scalar *initial, Scalar *update) {
  LIST_PUSH(&tiler->m.context->arena, &step->op->accumulators, (Accumulator){initial, update});
}

static void set_store(const Tiler *tiler, Step *step, Value *target, Expr *first, Expr *second, Scalar *value) {
  Arena *arena = &tiler->m.context->arena;
  Expr *indices[] = {first, second};
  LIST_PUSH(arena, &step->op->stores, (Store){target, COPY_ARRAY(arena, Expr *, indices, 2), value, NULL});
}

static void add_step(const Tiler *tiler, const Place *place, const Step *step) {
  LIST_PUSH(&tiler->m.context->arena, place->builder.block, step->op);
}

static void build_fill(const Tiler *tiler, Place *place, Value *buffer, Expr *rows, double value) {
  Step step;
  int queries = tiler->tiles.query_loop, features = tiler->tiles.feature_loop, rank = buffer->shape.rank;
  start_step(tiler, place, &step, rank, rank, (Span[]){{queries, rows}, {features, extent_of(tiler, features)}});
  set_store(tiler, &step, buffer, step.at[queries], step.at[features], number(tiler->m, value));
  add_step(tiler, place, &step);
}

// score(c * product) -> score(product), with c * query for the query
static void move_factors_to_queries(Context *context, OnlineAttention *attention) {
  Scalar *product = online_accumulator(context, ONLINE_PRODUCT), *stand_in = online_accumulator(context, ONLINE_SUM);
  ScalarWalk walk = {0};
  walk_scalar(context, &walk, attention->score);
  FOR_EACH (node, walk.nodes) {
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

// Lanes past the last query hold zeros, so that no stale subnormal slows them down.
static void build_transposed_queries(const Tiler *tiler, Place *place) {
  Context *context = tiler->m.context;
  int queries = tiler->tiles.query_loop, depth = online_depth_loop(tiler->op);
  Expr *lanes = constant(tiler, machine_lanes(tiler->machine, TYPE_F32));
  Step step;
  Expr *whole = expr_multiply(context, expr_divide(context, tiler->query_count, lanes), lanes),
       *rest = expr_subtract(context, tiler->query_count, whole);
  if (!expr_is(rest, 0)) {
    Place ragged = *place;
    enter_loop(&ragged, expr_min(context, rest, constant(tiler, 1)));
    start_step(tiler, &ragged, &step, 2, 2, (Span[]){{depth, extent_of(tiler, depth)}, {queries, lanes}});
    set_store(tiler, &step, tiler->queries, step.at[depth], expr_add(context, whole, step.at[queries]),
              number(tiler->m, 0));
    add_step(tiler, &ragged, &step);
  }
  start_step(tiler, place, &step, 2, 2, (Span[]){{depth, extent_of(tiler, depth)}, {queries, tiler->query_count}});
  set_store(tiler, &step, tiler->queries, step.at[depth], step.at[queries],
            rewrite_scalar(&step.rewriter, tiler->attention.query));
  add_step(tiler, place, &step);
}

typedef struct {
  Expr *is_query;
  int lanes;  // The variable.
} Overhang;

static Scalar *guard_overhanging_read(Rewriter *rewriter, Scalar *node) {
  const Overhang *overhang = rewriter->state;
  Context *context = rewriter->context;
  if (!node->tensor || !(node->variables & variable_bit(overhang->lanes)) || read_is_in_range(context, node))
    return node;
  return scalar_guard(context, overhang->is_query, node, scalar_bits(context, node->type, 0));
}

static void build_scores(const Tiler *tiler, Place *place, Expr *width) {
  Context *context = tiler->m.context;
  int queries = tiler->tiles.query_loop, keys = online_key_loop(tiler->op), depth = online_depth_loop(tiler->op);
  Step step;
  start_step(tiler, place, &step, 2, 3,
             (Span[]){{keys, tiler->key_count}, {queries, width}, {depth, extent_of(tiler, depth)}});
  set_reduction(tiler, &step, number(tiler->m, 0),
                multiply_add(tiler->m, rewrite_scalar(&step.rewriter, tiler->attention.key),
                             read_at(tiler, tiler->queries, step.at[depth], step.at[queries]),
                             online_accumulator(context, ONLINE_PRODUCT)));
  Overhang overhang = {expr_condition_less(context, step.at[queries], tiler->query_count), place->depth + 1};
  Scalar *score = rewrite_scalar(&(Rewriter){.context = context, .after = guard_overhanging_read, .state = &overhang},
                                 rewrite_scalar(&step.rewriter, tiler->attention.score));
  // A heavy formula gets a loop of its own, rather than a copy for each register.
  if (scalar_cycles(context, score) > LIGHT_SCORE_CYCLES) {
    Scalar *product = online_accumulator(context, ONLINE_PRODUCT);
    set_store(tiler, &step, tiler->scores, step.at[keys], step.at[queries], product);
    add_step(tiler, place, &step);
    start_step(tiler, place, &step, 2, 2, (Span[]){{keys, tiler->key_count}, {queries, width}});
    score = scalar_replace(context, score, product, read_at(tiler, tiler->scores, step.at[keys], step.at[queries]));
  }
  set_store(tiler, &step, tiler->scores, step.at[keys], step.at[queries], score);
  add_step(tiler, place, &step);
}

static Scalar *weight_of(const Tiler *tiler, Scalar *score, Scalar *maximum) {
  Context *context = tiler->m.context;
  return expand_weight(context, subtract(tiler->m, score, online_attention_shift(context, maximum)));
}

// Replaces the scores by their weights, and brings the maxima and the totals up to date.
static void build_softmax(const Tiler *tiler, Place *place, Expr *width) {
  Math m = tiler->m;
  int queries = tiler->tiles.query_loop, keys = online_key_loop(tiler->op);
  Span by_query[] = {{queries, width}, {keys, tiler->key_count}};
  Scalar *accumulator = scalar_accumulator(m.context, TYPE_F32, 0);
  Value *next = tiler->has_one_block ? tiler->maxima : build_scratch(place, TYPE_F32, NULL, width);
  Step step;
  start_step(tiler, place, &step, 1, 2, by_query);
  Expr *query = step.at[queries];
  Scalar *score = read_at(tiler, tiler->scores, step.at[keys], query),
         *old = read_at(tiler, tiler->maxima, query, NULL), *maximum = read_at(tiler, next, query, NULL),
         *total = accumulator;
  set_reduction(tiler, &step, tiler->has_one_block ? number(m, -INFINITY) : old,
                binary(m, SCALAR_MAX, accumulator, score));
  set_store(tiler, &step, next, query, NULL, accumulator);
  add_step(tiler, place, &step);
  if (!tiler->has_one_block) {
    Store stores[] = {{.target = tiler->decays, .value = weight_of(tiler, old, maximum)},
                      {.target = tiler->maxima, .value = maximum}};
    for (int i = 0; i < COUNT_OF(stores); i++) {
      start_step(tiler, place, &step, 1, 1, by_query);
      set_store(tiler, &step, stores[i].target, query, NULL, stores[i].value);
      add_step(tiler, place, &step);
    }
    total = multiply_add(m, read_at(tiler, tiler->totals, query, NULL), read_at(tiler, tiler->decays, query, NULL),
                         accumulator);
  }
  start_step(tiler, place, &step, 2, 2, (Span[]){by_query[1], by_query[0]});
  set_store(tiler, &step, tiler->scores, step.at[keys], step.at[queries],
            weight_of(tiler, read_at(tiler, tiler->scores, step.at[keys], step.at[queries]),
                      read_at(tiler, next, step.at[queries], NULL)));
  add_step(tiler, place, &step);
  start_step(tiler, place, &step, 1, 2, by_query);
  set_reduction(tiler, &step, number(m, 0), add(m, accumulator, score));
  set_store(tiler, &step, tiler->totals, query, NULL, total);
  add_step(tiler, place, &step);
}

// The last tile may need fewer vectors than the others, and each number that can occur gets code of its own.
static void build_weights(const Tiler *tiler, const Place *place) {
  Context *context = tiler->m.context;
  int64_t lanes = machine_lanes(tiler->machine, TYPE_F32), full = tiler->tiles.queries;
  const Expr *all = extent_of(tiler, tiler->tiles.query_loop);
  for (int64_t width = lanes; width <= full; width += lanes) {
    if (expr_is_constant(all) && width != full && width != round_up(all->value % full, lanes)) continue;
    Expr *fits = expr_min(context, expr_subtract(context, constant(tiler, width), tiler->query_count),
                          expr_offset(context, tiler->query_count, lanes - width - 1));
    Place inner = *place;
    if (!expr_always_holds(context, fits)) inner.builder = build_if_holds(&inner.builder, inner.depth++, fits);
    build_scores(tiler, &inner, constant(tiler, width));
    build_softmax(tiler, &inner, constant(tiler, width));
  }
}

// Starts the product of the weights and the values.
static void start_sums(const Tiler *tiler, const Place *place, Step *step) {
  int queries = tiler->tiles.query_loop, keys = online_key_loop(tiler->op), features = tiler->tiles.feature_loop;
  start_step(tiler, place, step, 2, 3,
             (Span[]){{queries, tiler->query_count}, {features, extent_of(tiler, features)}, {keys, tiler->key_count}});
  set_reduction(tiler, step, number(tiler->m, 0),
                multiply_add(tiler->m, read_at(tiler, tiler->scores, step->at[keys], step->at[queries]),
                             rewrite_scalar(&step->rewriter, tiler->attention.value),
                             scalar_accumulator(tiler->m.context, TYPE_F32, 0)));
}

static void add_in_panels(const Tiler *tiler, const Place *place, const Step *step) {
  LoopNest nest = {place->builder, NULL, step->op};
  nest_strip(
      &nest, 1,
      choose_panel(tiler->machine, TYPE_F32, constant(tiler, tiler->tiles.queries), step->op->domain.extents[1]));
  nest_add(&nest, nest.generic);
}

static void build_sums(const Tiler *tiler, const Place *place) {
  Step step;
  start_sums(tiler, place, &step);
  Expr *query = step.at[tiler->tiles.query_loop], *feature = step.at[tiler->tiles.feature_loop];
  set_store(
      tiler, &step, tiler->sums, query, feature,
      multiply_add(tiler->m, read_at(tiler, tiler->sums, query, feature), read_at(tiler, tiler->decays, query, NULL),
                   scalar_accumulator(tiler->m.context, TYPE_F32, 0)));
  add_in_panels(tiler, place, &step);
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
  ScalarWalk walk = {0};
  walk_scalar(context, &walk, node);
  bool is_safe = true;
  FOR_EACH (part, walk.nodes) is_safe &= part != sum && (!part->tensor || read_is_in_range(context, part));
  if (!is_safe || uses_loop(node->variables, tiler->op, tiler->tiles.feature_loop)) return NULL;
  Step step;
  start_step(tiler, finisher->place, &step, 1, 1, &(Span){queries, tiler->query_count});
  map_put(&context->scratch, &step.rewriter.done, online_accumulator(context, ONLINE_MAXIMUM),
          read_at(tiler, tiler->maxima, step.at[queries], NULL));
  map_put(&context->scratch, &step.rewriter.done, online_accumulator(context, ONLINE_TOTAL),
          read_at(tiler, tiler->totals, step.at[queries], NULL));
  Value *buffer = build_scratch(finisher->place, node->type, NULL, constant(tiler, tiler->tiles.queries));
  set_store(tiler, &step, buffer, step.at[queries], NULL, rewrite_scalar(&step.rewriter, node));
  add_step(tiler, finisher->place, &step);
  return read_at(tiler, buffer, finisher->query, NULL);
}

// The product of a single block stores the results itself.
static void build_results(const Tiler *tiler, Place *place) {
  Context *context = tiler->m.context;
  int queries = tiler->tiles.query_loop, features = tiler->tiles.feature_loop;
  Step step;
  Scalar *sum = scalar_accumulator(context, TYPE_F32, 0);
  if (tiler->has_one_block) {
    start_sums(tiler, place, &step);
  } else {
    Span spans[2];
    spans[queries > features] = (Span){queries, tiler->query_count};
    spans[queries < features] = (Span){features, extent_of(tiler, features)};
    start_step(tiler, place, &step, 2, 2, spans);
    sum = read_at(tiler, tiler->sums, step.at[queries], step.at[features]);
  }
  map_put(&context->scratch, &step.rewriter.done, online_accumulator(context, ONLINE_SUM), sum);
  Finisher finisher = {tiler, place, step.at[queries]};
  step.rewriter.before = compute_by_query;
  step.rewriter.state = &finisher;
  Op results = {.stores = tiler->op->stores};
  op_rewrite(&results, &step.rewriter);
  step.op->stores = results.stores;
  (tiler->has_one_block ? add_in_panels : add_step)(tiler, place, &step);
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

static void build_blocks(Tiler *tiler, Place *place, Stretch keys, Expr *size) {
  Context *context = tiler->m.context;
  Expr *width = constant(tiler, tiler->tiles.queries);
  tiler->decays = build_scratch(place, TYPE_F32, NULL, width);
  tiler->sums = build_scratch(place, TYPE_F32, width, extent_of(tiler, tiler->tiles.feature_loop));
  build_fill(tiler, place, tiler->maxima, width, -INFINITY);
  build_fill(tiler, place, tiler->totals, width, 0);
  build_fill(tiler, place, tiler->sums, tiler->query_count, 0);
  Place inner = *place;
  Expr *count = expr_subtract(context, keys.end, keys.first);
  Expr *done = expr_multiply(context, enter_loop(&inner, expr_ceil_divide(context, count, size)), size);
  tiler->starts[online_key_loop(tiler->op)] = expr_add(context, keys.first, done);
  tiler->key_count = expr_min(context, size, expr_subtract(context, count, done));
  build_weights(tiler, &inner);
  build_sums(tiler, &inner);
}

static void build_task(Tiler *tiler, Place *place) {
  Context *context = tiler->m.context;
  int loop = online_key_loop(tiler->op);
  const Expr *all_keys = extent_of(tiler, loop);
  // A block's scores share the first-level cache with the queries or the values. A few blocks' worth are better taken
  // at once from the second.
  int64_t limit = max_of(tiler->machine->l1_bytes / 3 / type_bytes(TYPE_F32) / tiler->tiles.queries, MIN_BLOCK_KEYS);
  int rows = register_tile_rows(tiler->machine, (int)(tiler->tiles.queries / machine_lanes(tiler->machine, TYPE_F32)));
  tiler->has_one_block = all_keys->bounds.max <= 4 * limit;
  Expr *width = constant(tiler, tiler->tiles.queries),
       *block = constant(tiler, tiler->has_one_block ? all_keys->bounds.max : even_strip(all_keys, limit, rows));
  tiler->queries = build_scratch(place, TYPE_F32, extent_of(tiler, online_depth_loop(tiler->op)), width);
  tiler->scores = build_scratch(place, TYPE_F32, block, width);
  tiler->maxima = build_scratch(place, TYPE_F32, NULL, width);
  tiler->totals = build_scratch(place, TYPE_F32, NULL, width);
  build_transposed_queries(tiler, place);
  Stretch keys = visible_keys(tiler);
  if (tiler->has_one_block) {
    tiler->starts[loop] = keys.first;
    tiler->key_count = expr_max(context, expr_subtract(context, keys.end, keys.first), constant(tiler, 0));
    build_weights(tiler, place);
  } else {
    build_blocks(tiler, place, keys, block);
  }
  build_results(tiler, place);
}

static bool is_worth_sharing(const Tiler *tiler) {
  const Domain *domain = &tiler->op->domain;
  const Expr *steps = domain_size(tiler->m.context, domain, 0, domain->parallel_count + 1);
  return steps->is_dynamic || expr_estimate(steps) / machine_lanes(tiler->machine, TYPE_F32) >= PARALLEL_CYCLES;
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
      enter_loop(place, strips);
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
