// The first half of a task of attention: from its queries and a block of keys to their weights.
#include "ops/special.h"
#include "transform/common/cost.h"
#include "transform/tile/attention_task.h"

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

static void build_by_query(const Tiler *tiler, Place *place, Expr *width, Value *target, Scalar *value) {
  Step step;
  step_start(tiler, place, &step, 1, 1, &(Span){tiler->tiles.query_loop, width});
  step_store(tiler, &step, target, step.at[tiler->tiles.query_loop], NULL, value);
  step_add(tiler, place, &step);
}

// Replaces the scores by their weights, and brings the maxima and the totals up to date. A maximum passes over NaN,
// which takes one instruction and not three; the total does not.
static void build_softmax(const Tiler *tiler, Place *place, Expr *width) {
  Math m = tiler->m;
  int queries = tiler->tiles.query_loop, keys = online_key_loop(tiler->op);
  Span by_query[] = {{queries, width}, {keys, tiler->key_count}};
  Scalar *accumulator = scalar_accumulator(m.context, TYPE_F32, 0), *total = accumulator;
  Value *next = tiler->has_one_block ? tiler->maxima : task_scratch(place, TYPE_F32, NULL, width),
        *shifts = task_scratch(place, TYPE_F32, NULL, width);
  Step step;
  step_start(tiler, place, &step, 1, 2, by_query);
  Expr *query = step.at[queries];
  Scalar *score = task_read(tiler, tiler->scores, step.at[keys], query),
         *old = task_read(tiler, tiler->maxima, query, NULL), *maximum = task_read(tiler, next, query, NULL);
  step_reduce(tiler, &step, tiler->has_one_block ? number(m, -INFINITY) : old,
              choose(m, is_less(m, accumulator, score), score, accumulator));
  step_store(tiler, &step, next, query, NULL, accumulator);
  step_add(tiler, place, &step);
  build_by_query(tiler, place, width, shifts, online_attention_shift(m.context, maximum));
  if (!tiler->has_one_block) {
    build_by_query(tiler, place, width, tiler->decays,
                   expand_weight(m.context, subtract(m, old, task_read(tiler, shifts, query, NULL))));
    build_by_query(tiler, place, width, tiler->maxima, maximum);
    total = multiply_add(m, task_read(tiler, tiler->totals, query, NULL), task_read(tiler, tiler->decays, query, NULL),
                         accumulator);
  }
  step_start(tiler, place, &step, 2, 2, (Span[]){by_query[1], by_query[0]});
  Scalar *shifted = subtract(m, task_read(tiler, tiler->scores, step.at[keys], step.at[queries]),
                             task_read(tiler, shifts, step.at[queries], NULL));
  step_store(tiler, &step, tiler->scores, step.at[keys], step.at[queries], expand_weight(m.context, shifted));
  step_add(tiler, place, &step);
  step_start(tiler, place, &step, 1, 2, by_query);
  step_reduce(tiler, &step, number(m, 0), add(m, accumulator, score));
  step_store(tiler, &step, tiler->totals, query, NULL, total);
  step_add(tiler, place, &step);
  if (tiler->weight_pairs) task_pair_rows(tiler, place, tiler->scores, by_query[1], width, tiler->weight_pairs);
}

void task_build_weights(const Tiler *tiler, Place *place, Expr *width, Value *rounded_keys) {
  build_scores(tiler, place, width, rounded_keys);
  build_softmax(tiler, place, width);
}
