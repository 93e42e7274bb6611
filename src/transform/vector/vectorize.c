// The kernel generator: turns each generic into loops over register tiles, as its Schedule says.
//
// A tile is a set of points, one for each combination of unrolled iterations. The body is copied to each point by
// substituting its variables, and since scalars are interned, the points share whatever they have in common: the
// broadcast of a row, the load of a column, the overlap of two windows. Guards that a point's position decides vanish.
#include "transform/vector/vectorize.h"

#include "support/integers.h"
#include "transform/passes.h"
#include "transform/vector/predicate.h"
#include "transform/vector/prefetch.h"

typedef struct {
  Context *context;
  const Op *op;
  Schedule schedule;
  const Prefetches *prefetches;  // Or NULL.
  Expr *lane;
  ScalarWalk columns;  // Of an outer product.

  bool peels_rows;
  Scalar *update;          // Replaces the first accumulator's own.
  Expr *skips[MAX_LOOPS];  // A condition for each reduction loop; where it fails, the iteration changes nothing.
  Value **registers;       // For each point, one for each accumulator.
} Vectorizer;

typedef struct Point {
  Rewriter rewriter;
  const Vectorizer *vectorizer;
  Expr *mask;  // Or NULL.
  // Optional: another point of the tile, and the variables in which the two may differ.
  struct Point *first;
  VariableSet unrolled;
} Point;

static bool reduces_lanes(const Vectorizer *vectorizer) {
  return vectorizer->schedule.vector_loop >= vectorizer->op->domain.parallel_count;
}

static int point_count(const Vectorizer *vectorizer, const Tile *tile) {
  int count = 1;
  for (int loop = 0; loop < vectorizer->op->domain.count; loop++) {
    if (loop < vectorizer->op->domain.parallel_count || loop == vectorizer->schedule.vector_loop)
      count *= tile->unroll[loop];
  }
  return count;
}

static Scalar *mask_tail(Rewriter *rewriter, Scalar *node) {
  const Point *point = rewriter->state;
  const Vectorizer *vectorizer = point->vectorizer;
  if (!node->tensor || !uses_loop(node->variables, vectorizer->op, vectorizer->schedule.vector_loop)) return NULL;
  Expr *offset = rewrite_expr(rewriter, node->indices[0]);
  Scalar *read = scalar_read(rewriter->context, node->tensor, &offset);
  // Packed panels are padded to their full width.
  if (map_get(&vectorizer->columns.seen, node) && (!read->tensor || read_is_in_range(rewriter->context, read)))
    return read;
  return scalar_masked_read(rewriter->context, node->tensor, &offset, point->mask);
}

// What the points have in common, as those of a transform have their reads, is only rewritten for the first.
static Scalar *share_or_mask(Rewriter *rewriter, Scalar *node) {
  Point *point = rewriter->state;
  if (point->first && !(node->variables & point->unrolled) && !node->has_accumulator)
    return rewrite_scalar(&point->first->rewriter, node);
  return point->mask ? mask_tail(rewriter, node) : NULL;
}

// Point `number` of the tile, at `step` of the last loop if that is an unrolled reduction.
static Point *make_point(const Vectorizer *vectorizer, const Tile *tile, int number, int step) {
  Context *context = vectorizer->context;
  const Domain *domain = &vectorizer->op->domain;
  Point *point = NEW(&context->scratch, Point);
  point->rewriter.context = context;
  point->rewriter.state = point;
  point->vectorizer = vectorizer;
  for (int loop = domain->count; loop-- > 0;) {
    if (!tile->starts[loop]) continue;
    bool is_vector = loop == vectorizer->schedule.vector_loop;
    int64_t place = loop == domain->count - 1 ? step : 0;
    if (loop < domain->parallel_count || is_vector) {
      place = number % tile->unroll[loop];
      number /= tile->unroll[loop];
    }
    Expr *value = expr_offset(context, tile->starts[loop], is_vector ? place * vectorizer->schedule.lanes : place);
    if (is_vector) value = expr_add(context, value, vectorizer->lane);
    point->rewriter.variables[domain->first + loop] = value;
    if (tile->unroll[loop] > 1) point->unrolled |= variable_bit(domain->first + loop);
    Expr *inside = is_vector && tile->is_masked ? expr_condition_less(context, value, domain->extents[loop]) : NULL;
    if (inside && !expr_always_holds(context, inside)) point->mask = inside;
  }
  point->rewriter.before = share_or_mask;
  return point;
}

static void set_accumulator(Point *point, int number, Scalar *value) {
  Context *context = point->rewriter.context;
  map_put(&context->scratch, &point->rewriter.done, scalar_accumulator(context, value->type, number), value);
}

static Store register_store(const Vectorizer *vectorizer, int number, Scalar *value) {
  return (Store){vectorizer->registers[number], COPY_ARRAY(&vectorizer->context->arena, Expr *, &vectorizer->lane, 1),
                 value, NULL};
}

static Scalar *read_register(const Vectorizer *vectorizer, int number) {
  return scalar_read(vectorizer->context, vectorizer->registers[number], &vectorizer->lane);
}

static Tile enter_segment(const Vectorizer *vectorizer, Tile tile, int loop, Segment segment) {
  Context *context = vectorizer->context;
  bool is_vector = loop == vectorizer->schedule.vector_loop;
  Expr *iteration = expr_variable(context, tile.depth, segment.trips);
  if (!expr_is(segment.trips, 1)) tile.builder = build_for(&tile.builder, tile.depth++, segment.trips);
  int64_t step = (int64_t)segment.unroll * (is_vector ? vectorizer->schedule.lanes : 1);
  tile.starts[loop] = expr_add(context, segment.start, expr_scale(context, iteration, step));
  tile.unroll[loop] = segment.unroll;
  if (is_vector) tile.is_masked = segment.is_masked;
  return tile;
}

// One statement that takes every point through the steps [first, end).
static void build_updates(const Vectorizer *vectorizer, Tile *tile, int first, int end) {
  Context *context = vectorizer->context;
  const Op *op = vectorizer->op;
  int count = op->accumulators.count;
  Op *assign = build_op(&tile->builder, OP_ASSIGN);
  Predicator predicator = {.context = context};
  for (int number = 0; number < point_count(vectorizer, tile); number++) {
    Scalar *values[count];
    for (int i = 0; i < count; i++) values[i] = read_register(vectorizer, number * count + i);
    for (int step = first; step < end; step++) {
      Point *point = make_point(vectorizer, tile, number, step);
      for (int i = 0; i < count; i++) set_accumulator(point, i, values[i]);
      for (int i = 0; i < count; i++) {
        Scalar *updated = rewrite_scalar(&point->rewriter, i ? op->accumulators.items[i].update : vectorizer->update);
        if (point->mask && reduces_lanes(vectorizer)) updated = scalar_guard(context, point->mask, updated, values[i]);
        values[i] = predicate_reads(&predicator, updated);
      }
    }
    for (int i = 0; i < count; i++) {
      LIST_PUSH(&context->arena, &assign->stores, register_store(vectorizer, number * count + i, values[i]));
    }
  }
}

static void build_reduction_loops(const Vectorizer *vectorizer, Tile tile, int loop) {
  Context *context = vectorizer->context;
  const Domain *domain = &vectorizer->op->domain;
  if (loop == domain->count) {
    int steps = loop > domain->parallel_count && !reduces_lanes(vectorizer) ? tile.unroll[loop - 1] : 1;
    // The steps of an outer product mostly share nothing, and each fills the registers.
    int together = vectorizer->schedule.columns && !vectorizer->schedule.joins_steps ? 1 : steps;
    for (int step = 0; step < steps; step += together) build_updates(vectorizer, &tile, step, step + together);
    return;
  }
  SegmentList segments = schedule_segments(context, vectorizer->op, &vectorizer->schedule, loop, false);
  FOR_EACH (segment, segments) {
    Tile inner = enter_segment(vectorizer, tile, loop, segment);
    if (vectorizer->skips[loop]) {
      Expr *condition = rewrite_expr(&make_point(vectorizer, &inner, 0, 0)->rewriter, vectorizer->skips[loop]);
      if (!expr_always_holds(context, condition))
        inner.builder = build_if_holds(&inner.builder, inner.depth++, condition);
    }
    if (vectorizer->prefetches) build_prefetches(&inner, vectorizer->prefetches, loop);
    build_reduction_loops(vectorizer, inner, loop + 1);
  }
}

static void start_accumulators(Vectorizer *vectorizer, Tile *tile, int points) {
  Context *context = vectorizer->context;
  const Op *op = vectorizer->op;
  int count = op->accumulators.count;
  vectorizer->registers = NEW_ARRAY(&context->scratch, Value *, points * count);
  for (int i = 0; i < points * count; i++)
    vectorizer->registers[i] =
        build_register(&tile->builder, op->accumulators.items[i % count].update->type, vectorizer->schedule.lanes);
  Op *assign = build_op(&tile->builder, OP_ASSIGN);
  Predicator predicator = {.context = context};
  for (int i = 0; i < points * count; i++) {
    Scalar *initial = op->accumulators.items[i % count].initial;
    if (reduces_lanes(vectorizer)) initial = scalar_identity(context, generic_combiner(op), initial->type);
    if (initial->variables) initial = rewrite_scalar(&make_point(vectorizer, tile, i / count, 0)->rewriter, initial);
    LIST_PUSH(&context->arena, &assign->stores, register_store(vectorizer, i, predicate_reads(&predicator, initial)));
  }
}

static Scalar *combine_registers(const Vectorizer *vectorizer, ScalarOpcode combiner, int first, int count) {
  if (count == 1) return read_register(vectorizer, first);
  Scalar *low = combine_registers(vectorizer, combiner, first, count / 2);
  return scalar_binary(vectorizer->context, combiner, low,
                       combine_registers(vectorizer, combiner, first + count / 2, count - count / 2));
}

static Scalar *combine_lanes(const Vectorizer *vectorizer, Point *point, int partial_count) {
  Context *context = vectorizer->context;
  ScalarOpcode combiner = generic_combiner(vectorizer->op);
  Scalar *total = scalar_across_lanes(context, combiner, combine_registers(vectorizer, combiner, 0, partial_count));
  Scalar *initial = rewrite_scalar(&point->rewriter, vectorizer->op->accumulators.items[0].initial);
  return initial == scalar_identity(context, combiner, total->type) ? total
                                                                    : scalar_binary(context, combiner, initial, total);
}

static void add_store(Op *assign, Predicator *predicator, Point *point, Store store) {
  Context *context = predicator->context;
  Expr *offset = predicate_index(predicator, rewrite_expr(&point->rewriter, store.indices[0])),
       *condition = point->mask;
  if (store.condition) {
    Expr *own = predicate_index(predicator, rewrite_expr(&point->rewriter, store.condition));
    condition = expr_condition_both(context, own, condition);
  }
  if (condition && expr_never_holds(context, condition)) return;
  store.condition = condition && !expr_always_holds(context, condition) ? condition : NULL;
  store.indices = COPY_ARRAY(&context->arena, Expr *, &offset, 1);
  store.value = predicate_reads(predicator, rewrite_scalar(&point->rewriter, store.value));
  LIST_PUSH(&context->arena, &assign->stores, store);
}

static void build_tile(Vectorizer *vectorizer, Tile tile) {
  Context *context = vectorizer->context;
  const Op *op = vectorizer->op;
  int points = point_count(vectorizer, &tile), count = op->accumulators.count;
  int partial_count = reduces_lanes(vectorizer) ? vectorizer->schedule.unroll[vectorizer->schedule.vector_loop] : 1;
  if (count) {
    start_accumulators(vectorizer, &tile, points * partial_count);
    build_reduction_loops(vectorizer, tile, op->domain.parallel_count);
  }
  Op *assign = build_op(&tile.builder, OP_ASSIGN);
  Predicator predicator = {.context = context};
  Point *first = NULL;
  for (int number = 0; number < points; number++) {
    Point *point = make_point(vectorizer, &tile, number, 0);
    point->first = first;
    if (!first) first = point;
    for (int i = 0; i < count; i++) {
      set_accumulator(point, i,
                      reduces_lanes(vectorizer) ? combine_lanes(vectorizer, point, partial_count)
                                                : read_register(vectorizer, number * count + i));
    }
    FOR_EACH (store, op->stores) add_store(assign, &predicator, point, store);
  }
}

// The loop at a place in the nest, or -1 past the last. An update has its sequential loops around its vector loop.
static int loop_at(const Vectorizer *vectorizer, int place) {
  const Domain *domain = &vectorizer->op->domain;
  int vector = vectorizer->schedule.vector_loop;
  if (vectorizer->op->opcode == OP_GENERIC) return place < domain->parallel_count ? place : -1;
  if (place >= domain->count) return -1;
  return vector < 0 || place < vector ? place : place == domain->count - 1 ? vector : place + 1;
}

static void build_outer_loops(Vectorizer *vectorizer, Tile tile, int place) {
  int loop = loop_at(vectorizer, place);
  if (loop < 0) {
    build_tile(vectorizer, tile);
    return;
  }
  bool peel = vectorizer->peels_rows && loop == vectorizer->schedule.row_loop;
  SegmentList segments = schedule_segments(vectorizer->context, vectorizer->op, &vectorizer->schedule, loop, peel);
  FOR_EACH (segment, segments) build_outer_loops(vectorizer, enter_segment(vectorizer, tile, loop, segment), place + 1);
}

// The innermost reduction loop after which the condition is the same for a whole tile, or -1.
static int skippable_loop(const Vectorizer *vectorizer, const Expr *condition) {
  const Op *op = vectorizer->op;
  int innermost = -1;
  for (int loop = 0; loop < op->domain.count; loop++) {
    if (!uses_loop(condition->variables, op, loop)) continue;
    if (vectorizer->schedule.unroll[loop] > 1 || loop == vectorizer->schedule.vector_loop || condition->has_data)
      return -1;
    if (loop >= op->domain.parallel_count) innermost = loop;
  }
  return innermost;
}

// combine(accumulator, guard(c, x, identity)) -> guard(c, combine(accumulator, x), accumulator): padding takes no
// arithmetic. Where c holds for whole tiles, the iteration is skipped instead.
static Scalar *skip_padding(Vectorizer *vectorizer, Scalar *update, ScalarOpcode combiner) {
  Context *context = vectorizer->context;
  for (int i = 0; i < 2; i++) {
    const Scalar *guard = update->operands[i];
    if (guard->opcode != SCALAR_GUARD || guard->operands[1] != scalar_identity(context, combiner, guard->type))
      continue;
    Scalar *operands[3] = {update->operands[0], update->operands[1], update->operands[2]};
    operands[i] = guard->operands[0];
    Scalar *inner = scalar_apply(context, update->opcode, update->type, operands);
    if (inner->opcode == update->opcode) inner = skip_padding(vectorizer, inner, combiner);
    int loop = skippable_loop(vectorizer, guard->expr), row = vectorizer->schedule.row_loop;
    if (loop >= 0) {
      vectorizer->skips[loop] = expr_condition_both(context, vectorizer->skips[loop], guard->expr);
      return inner;
    }
    vectorizer->peels_rows |= row >= 0 && uses_loop(guard->expr->variables, vectorizer->op, row);
    return scalar_guard(context, guard->expr, inner, scalar_accumulator(context, update->type, 0));
  }
  return update;
}

static void build_tiles(Builder *builder, const Op *op, const Schedule *schedule, const Prefetches *prefetches) {
  Context *context = builder->context;
  Vectorizer vectorizer = {.context = context, .op = op, .schedule = *schedule, .prefetches = prefetches};
  vectorizer.lane = expr_variable(context, LANE_VARIABLE, expr_constant(context, vectorizer.schedule.lanes));
  if (vectorizer.schedule.columns) walk_scalar(context, &vectorizer.columns, vectorizer.schedule.columns);

  if (generic_reduces(op)) {
    Scalar *update = op->accumulators.items[0].update;
    ScalarOpcode combiner = generic_combiner(op);
    vectorizer.update = combiner == SCALAR_CONSTANT ? update : skip_padding(&vectorizer, update, combiner);
  }
  Tile tile = {.builder = *builder, .depth = op->domain.first};
  for (int loop = 0; loop < op->domain.count; loop++) tile.unroll[loop] = 1;
  build_outer_loops(&vectorizer, tile, 0);
}

void vectorize_generic(Builder *builder, const Op *op, const Schedule *schedule) {
  build_tiles(builder, op, schedule, NULL);
}

// `shared` gains the buffers outside kernels, which is where cores pass data to one another.
static void vectorize_block(Context *context, Function *function, const Machine *machine, Block *block, Map *shared,
                            bool is_in_kernel) {
  Block ops;
  Builder builder = rebuild_block(context, function, block, &ops);
  FOR_EACH (op, ops) {
    if (op->stores.count) {
      Arena mark = context->scratch;
      const Op *before = op_index ? ops.items[op_index - 1] : op;
      Prefetches prefetches =
          plan_prefetches(context, machine, op, before->opcode == OP_UPCOMING ? before->result : NULL, shared);
      build_tiles(&builder, prefetches.op, &prefetches.schedule, &prefetches);
      arena_rewind(&context->scratch, mark);
    } else {
      if (op->opcode == OP_BUFFER && !is_in_kernel) map_put(&context->scratch, shared, op->result, op);
      vectorize_block(context, function, machine, &op->body, shared, is_in_kernel || op->opcode == OP_KERNEL);
      LIST_PUSH(&context->arena, block, op);
    }
  }
}

static void vectorize(Context *context, Function *function, const Machine *machine) {
  vectorize_block(context, function, machine, &function->setup, &(Map){0}, false);
  Map shared = {0};
  FOR_EACH (input, function->inputs) map_put(&context->scratch, &shared, input.value, input.value);
  vectorize_block(context, function, machine, &function->body, &shared, false);
  function->level = LEVEL_VECTOR;
}

const Pass vectorize_pass = {"vectorize", LEVEL_TILE, vectorize};
