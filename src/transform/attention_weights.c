// The first half of a task of attention: from its queries and a block of keys to their weights.
#include "ops/special.h"
#include "support/integers.h"
#include "transform/attention_task.h"
#include "transform/cost.h"

enum { LIGHT_SCORE_CYCLES = 5 };

// Lanes past the last query hold zeros, so that no stale subnormal slows them down.
void task_transpose_queries(const Tiler *tiler, Place *place) {
  Context *context = tiler->m.context;
  int queries = tiler->tiles.query_loop, depth = online_depth_loop(tiler->op);
  Expr *lanes = constant(tiler, machine_lanes(tiler->machine, TYPE_F32));
  Step step;
  Expr *whole = expr_multiply(context, expr_divide(context, tiler->query_count, lanes), lanes),
       *rest = expr_subtract(context, tiler->query_count, whole);
  if (!expr_is(rest, 0)) {
    Place ragged = *place;
    task_enter_loop(&ragged, expr_min(context, rest, constant(tiler, 1)));
    step_start(tiler, &ragged, &step, 2, 2, (Span[]){{depth, extent_of(tiler, depth)}, {queries, lanes}});
    step_store(tiler, &step, tiler->queries, step.at[depth], expr_add(context, whole, step.at[queries]),
               number(tiler->m, 0));
    step_add(tiler, &ragged, &step);
  }
  step_start(tiler, place, &step, 2, 2, (Span[]){{depth, extent_of(tiler, depth)}, {queries, tiler->query_count}});
  step_store(tiler, &step, tiler->queries, step.at[depth], step.at[queries],
             rewrite_scalar(&step.rewriter, tiler->attention.query));
  step_add(tiler, place, &step);
  if (!tiler->query_pairs) return;
  Expr *filled = expr_multiply(context, expr_ceil_divide(context, tiler->query_count, lanes), lanes);
  task_pair_rows(tiler, place, tiler->queries, (Span){depth, extent_of(tiler, depth)}, filled, tiler->query_pairs);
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

static void build_scores(const Tiler *tiler, Place *place, Expr *width, Value *rounded_keys) {
  Context *context = tiler->m.context;
  int queries = tiler->tiles.query_loop, keys = online_key_loop(tiler->op), depth = online_depth_loop(tiler->op);
  Step step;
  step_start(tiler, place, &step, 2, 3,
             (Span[]){{keys, tiler->key_count}, {queries, width}, {depth, extent_of(tiler, depth)}});
  if (rounded_keys) {
    step_sum_score_pairs(tiler, &step, rounded_keys);
  } else {
    step_reduce(tiler, &step, number(tiler->m, 0),
                multiply_add(tiler->m, rewrite_scalar(&step.rewriter, tiler->attention.key),
                             task_read(tiler, tiler->queries, step.at[depth], step.at[queries]),
                             online_accumulator(context, ONLINE_PRODUCT)));
  }
  Overhang overhang = {expr_condition_less(context, step.at[queries], tiler->query_count), place->depth + 1};
  Scalar *score = rewrite_scalar(&(Rewriter){.context = context, .after = guard_overhanging_read, .state = &overhang},
                                 rewrite_scalar(&step.rewriter, tiler->attention.score));
  // A heavy formula gets a loop of its own, rather than a copy for each register.
  if (scalar_cycles(context, score) > LIGHT_SCORE_CYCLES) {
    Scalar *product = online_accumulator(context, ONLINE_PRODUCT);
    step_store(tiler, &step, tiler->scores, step.at[keys], step.at[queries], product);
    step_add(tiler, place, &step);
    step_start(tiler, place, &step, 2, 2, (Span[]){{keys, tiler->key_count}, {queries, width}});
    score = scalar_replace(context, score, product, task_read(tiler, tiler->scores, step.at[keys], step.at[queries]));
  }
  step_store(tiler, &step, tiler->scores, step.at[keys], step.at[queries], score);
  step_add(tiler, place, &step);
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
  Value *next = tiler->has_one_block ? tiler->maxima : task_scratch(place, TYPE_F32, NULL, width);
  Step step;
  step_start(tiler, place, &step, 1, 2, by_query);
  Expr *query = step.at[queries];
  Scalar *score = task_read(tiler, tiler->scores, step.at[keys], query),
         *old = task_read(tiler, tiler->maxima, query, NULL), *maximum = task_read(tiler, next, query, NULL),
         *total = accumulator;
  step_reduce(tiler, &step, tiler->has_one_block ? number(m, -INFINITY) : old,
              binary(m, SCALAR_MAX, accumulator, score));
  step_store(tiler, &step, next, query, NULL, accumulator);
  step_add(tiler, place, &step);
  if (!tiler->has_one_block) {
    Store stores[] = {{.target = tiler->decays, .value = weight_of(tiler, old, maximum)},
                      {.target = tiler->maxima, .value = maximum}};
    for (int i = 0; i < COUNT_OF(stores); i++) {
      step_start(tiler, place, &step, 1, 1, by_query);
      step_store(tiler, &step, stores[i].target, query, NULL, stores[i].value);
      step_add(tiler, place, &step);
    }
    total = multiply_add(m, task_read(tiler, tiler->totals, query, NULL), task_read(tiler, tiler->decays, query, NULL),
                         accumulator);
  }
  step_start(tiler, place, &step, 2, 2, (Span[]){by_query[1], by_query[0]});
  step_store(tiler, &step, tiler->scores, step.at[keys], step.at[queries],
             weight_of(tiler, task_read(tiler, tiler->scores, step.at[keys], step.at[queries]),
                       task_read(tiler, next, step.at[queries], NULL)));
  step_add(tiler, place, &step);
  step_start(tiler, place, &step, 1, 2, by_query);
  step_reduce(tiler, &step, number(m, 0), add(m, accumulator, score));
  step_store(tiler, &step, tiler->totals, query, NULL, total);
  step_add(tiler, place, &step);
  if (tiler->weight_pairs) task_pair_rows(tiler, place, tiler->scores, by_query[1], width, tiler->weight_pairs);
}

// The last tile may need fewer vectors than the others, and each number that can occur gets code of its own.
void task_build_weights(const Tiler *tiler, Place *place) {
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
    build_scores(tiler, &inner, constant(tiler, width), rounded_keys);
    build_softmax(tiler, &inner, constant(tiler, width));
  }
}
