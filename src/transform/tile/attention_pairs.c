// A task's two products on pairs of bf16. Each operand is rounded into scratch just before it is used, which costs
// about a tenth of the products, and leaves the softmax and all the sums in f32.
#include "transform/common/grouping.h"
#include "transform/tile/attention_task.h"

// With fewer queries or a shorter depth, the copies cost what the pairs save.
enum { FEWEST_QUERIES = 32, SHORTEST_DEPTH = 16 };

bool task_gains_from_pairs(const Tiler *tiler) {
  int64_t depth = extent_of(tiler, online_depth_loop(tiler->op))->value;
  return tiler->machine->multiplies_bf16 && tiler->machine->precision == PRECISION_BF16 && depth % 2 == 0 &&
         depth >= SHORTEST_DEPTH && expr_estimate(extent_of(tiler, tiler->tiles.query_loop)) >= FEWEST_QUERIES;
}

Value *task_pair_scratch(const Tiler *tiler, Place *place, Expr *rows, Expr *columns) {
  return task_scratch(place, TYPE_I32, expr_ceil_divide(tiler->m.context, rows, constant(tiler, 2)), columns);
}

// Finishes a step over rows and columns: each two rows of `element` become one of `words`.
static void store_pairs(const Tiler *tiler, const Place *place, Step *step, Scalar *element, Value *words) {
  Context *context = tiler->m.context;
  Grouping grouping = group_steps(context, step->op, 0, 2);
  step_store(tiler, step, words, grouping.group, domain_variable(context, &step->op->domain, 1),
             columns_as_words(&grouping, scalar_convert(context, TYPE_BF16, element), TYPE_I32));
  step_add(tiler, place, step);
}

void task_pair_rows(const Tiler *tiler, const Place *place, Value *source, Span rows, Expr *width, Value *words) {
  int queries = tiler->tiles.query_loop;
  Step step;
  step_start(tiler, place, &step, 2, 2, (Span[]){rows, {queries, width}});
  store_pairs(tiler, place, &step, task_read(tiler, source, step.at[rows.loop], step.at[queries]), words);
}

Value *task_round_keys(const Tiler *tiler, Place *place) {
  int keys = online_key_loop(tiler->op), depth = online_depth_loop(tiler->op);
  Value *rounded = task_scratch(place, TYPE_BF16, tiler->scores->shape.extents[0], extent_of(tiler, depth));
  Step step;
  step_start(tiler, place, &step, 2, 2, (Span[]){{keys, tiler->key_count}, {depth, extent_of(tiler, depth)}});
  step_store(tiler, &step, rounded, step.at[keys], step.at[depth],
             scalar_convert(tiler->m.context, TYPE_BF16, rewrite_scalar(&step.rewriter, tiler->attention.key)));
  step_add(tiler, place, &step);
  return rounded;
}

static void sum_pairs(const Tiler *tiler, Step *step, Scalar *rows, Scalar *columns) {
  Context *context = tiler->m.context;
  Scalar *operands[] = {rows, columns, scalar_accumulator(context, TYPE_F32, 0)};
  step_reduce(tiler, step, number(tiler->m, 0), scalar_apply(context, SCALAR_FMA_BF16, TYPE_F32, operands));
}

void step_sum_score_pairs(const Tiler *tiler, Step *step, Value *rounded_keys) {
  Scalar *key =
      task_read(tiler, rounded_keys, step->at[online_key_loop(tiler->op)], step->at[online_depth_loop(tiler->op)]);
  Grouping grouping = group_steps(tiler->m.context, step->op, 2, 2);
  sum_pairs(tiler, step, columns_as_words(&grouping, key, TYPE_I32),
            task_read(tiler, tiler->query_pairs, grouping.group, step->at[tiler->tiles.query_loop]));
}

void step_sum_value_pairs(const Tiler *tiler, Place *place, Step *step) {
  int keys = online_key_loop(tiler->op), features = tiler->tiles.feature_loop;
  Value *values = task_pair_scratch(tiler, place, tiler->scores->shape.extents[0], extent_of(tiler, features));
  Step copy;
  step_start(tiler, place, &copy, 2, 2, (Span[]){{keys, tiler->key_count}, {features, extent_of(tiler, features)}});
  store_pairs(tiler, place, &copy, rewrite_scalar(&copy.rewriter, tiler->attention.value), values);
  Expr *pair = group_steps(tiler->m.context, step->op, 2, 2).group;
  sum_pairs(tiler, step, task_read(tiler, tiler->weight_pairs, pair, step->at[tiler->tiles.query_loop]),
            task_read(tiler, values, pair, step->at[features]));
}
