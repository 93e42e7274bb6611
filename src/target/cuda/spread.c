// The work is a matrix of items by steps. An item is one result, or one vector of neighbouring results; the steps are
// the points of the reduction loops. A block takes one tile of that matrix at a time, in a layout that puts
// neighbouring lanes on neighbouring memory. Threads that share an item each reduce every so-manyth step, and then
// combine. Within a thread, the code is what `vectorize` makes of the same op over that thread's part.
#include "target/cuda/spread.h"

#include "support/integers.h"
#include "target/cuda/tile.h"
#include "target/llvm/emit.h"
#include "transform/vector/vectorize.h"

enum {
  GRID_BLOCK_THREADS = 128,
  MIN_SHARED_STEPS = 32,  // Shorter sums run in index order.
  STEPS_PER_THREAD = 4,
  BUSY_THREADS = 1 << 15,  // Enough to occupy a large GPU.
  MIN_ITEMS_BESIDE = 4,    // Neighbours in a warp, when their steps lie far apart.
  // A thread waits for memory once in each trip of a loop, so that takes many steps at once.
  MAX_WINDOW_STEPS = 49,
  UNROLLED_STEPS = 16,
  UNROLLED_VECTORS = 4,
};

#define ITEMS layout_dim(0)
#define STEPS layout_dim(1)

typedef struct {
  const Op *op;
  int vector_loop, lanes;  // The loop may be -1, a parallel one, or the last.
  Shape items, steps;      // The vector loop's extent is in vectors.
  int64_t sharers;         // The threads of one item.
  bool runs_along_steps;
} Spread;

static int64_t power_of_two_within(int64_t value, int64_t least, int64_t most) {
  return max_of(least, (int64_t)1 << highest_bit((uint64_t)max_of(min_of(value, most), 1)));
}

// The most elements along `loop` that make one aligned access at `offset`, where no guard tells them apart.
static int vector_width(Context *context, const Op *op, int loop, Expr *offset) {
  int variable = op->domain.first + loop, widest = 1;
  if (!has_unit_stride(context, offset, variable)) return 1;
  ScalarList nodes = op_scalars(context, op);
  FOR_EACH (node, nodes) {
    if (node->opcode != SCALAR_INDEX && node->expr && node->has_read && expr_uses(node->expr, variable)) return 1;
    if (node->tensor && uses_loop(node->variables, op, loop)) widest = (int)max_of(widest, type_bytes(node->type));
  }
  FOR_EACH (store, op->stores) {
    if (store.condition && expr_uses(store.condition, variable)) return 1;
    if (loop < op->domain.parallel_count) widest = (int)max_of(widest, type_bytes(store.target->type));
  }
  uint64_t start = expr_possible_bits(expr_substitute(context, offset, variable, expr_constant(context, 0)));
  int64_t aligned = (int64_t)1 << lowest_bit(start | GPU_ACCESS_BYTES / widest);
  return (int)power_of_two_within(op->domain.extents[loop]->bounds.max, 1, aligned);
}

static Shape step_shape(const Domain *domain) {
  Shape shape = {.rank = domain->count - domain->parallel_count};
  for (int i = 0; i < shape.rank; i++) shape.extents[i] = domain->extents[domain->parallel_count + i];
  return shape;
}

static int64_t typical_count(Context *context, const Shape *shape) {
  return max_of(expr_estimate(shape_element_count(context, shape)), 1);
}

static void choose_sharers(Context *context, Spread *spread, int threads, int64_t wanted_threads) {
  const Op *op = spread->op;
  if (op->opcode != OP_GENERIC || generic_combiner(op) == SCALAR_CONSTANT || !spread->steps.rank) return;
  Scalar *update = op->accumulators.items[0].update, *read = largest_plain_read(context, update);
  Expr *length = shape_element_count(context, &spread->steps);
  if (type_computed_in(update->type) != update->type || length->bounds.max < MIN_SHARED_STEPS) return;
  int last = op->domain.count - 1;
  int64_t items = typical_count(context, &spread->items), idle = ceil_divide(wanted_threads, items);
  // A length that only a run knows may be far more than is typical.
  int64_t steps = expr_is_constant(length) ? length->value : max_of(expr_estimate(length), (int64_t)threads * 16);
  spread->runs_along_steps = read && has_unit_stride(context, read->indices[0], op->domain.first + last);
  if (!spread->runs_along_steps) {
    int64_t beside = power_of_two_within(items, 1, MIN_ITEMS_BESIDE);
    spread->sharers = power_of_two_within(min_of(idle, steps / STEPS_PER_THREAD), 1, threads / beside);
    return;
  }
  Expr *extent = op->domain.extents[last];
  spread->lanes = (int)min_of(vector_width(context, op, last, read->indices[0]),
                              (int64_t)1 << lowest_bit(expr_possible_bits(extent) | GPU_ACCESS_BYTES));
  spread->vector_loop = spread->lanes > 1 ? last : -1;
  spread->steps.extents[spread->steps.rank - 1] = expr_divide(context, extent, expr_constant(context, spread->lanes));
  spread->sharers = power_of_two_within(min_of(max_of(idle, WARP_THREADS), 2 * steps / spread->lanes - 1), 2, threads);
}

static Spread choose_spread(Context *context, const Op *op, int threads, int64_t wanted_threads) {
  const Domain *domain = &op->domain;
  Spread spread = {.op = op,
                   .vector_loop = -1,
                   .lanes = 1,
                   .items = domain_shape(domain),
                   .steps = step_shape(domain),
                   .sharers = 1};
  choose_sharers(context, &spread, threads, wanted_threads);
  int loop = generic_vector_loop(op);
  if (spread.sharers > 1 || loop < 0) return spread;
  spread.lanes = GPU_ACCESS_BYTES;
  FOR_EACH (store, op->stores)
    spread.lanes = (int)min_of(spread.lanes, vector_width(context, op, loop, store.indices[0]));
  // Where each result takes long, more threads are worth more than wider accesses.
  int64_t items = typical_count(context, &spread.items);
  if (spread.steps.rank || op_has_special_function(context, op))
    spread.lanes = (int)power_of_two_within(items / wanted_threads, 1, spread.lanes);
  spread.vector_loop = spread.lanes > 1 ? loop : -1;
  spread.items.extents[loop] = expr_ceil_divide(context, domain->extents[loop], expr_constant(context, spread.lanes));
  return spread;
}

static Layout tile_layout(const Spread *spread, int threads) {
  int64_t shape[2] = {threads / spread->sharers, spread->sharers}, lanes[2], warps[2];
  int inner = spread->runs_along_steps;
  lanes[inner] = min_of(shape[inner], WARP_THREADS);
  lanes[!inner] = WARP_THREADS / lanes[inner];
  for (int i = 0; i < 2; i++) warps[i] = shape[i] / lanes[i];
  return layout_blocked(2, shape, (int64_t[]){1, 1}, lanes, warps, (int[]){inner, !inner});
}

// The same generic with one reduction loop, if it has few steps in all.
static const Op *merge_window(Context *context, const Op *op) {
  const Domain *loops = &op->domain;
  Shape window = step_shape(loops);
  Expr *steps = shape_element_count(context, &window);
  if (window.rank < 2 || !expr_is_constant(steps) || steps->value < 1 || steps->value > MAX_WINDOW_STEPS) return op;
  Domain domain = *loops;
  domain.count = domain.parallel_count + 1;
  domain.extents[domain.parallel_count] = steps;
  Expr **position = shape_delinearize(context, &window, domain_variable(context, &domain, domain.parallel_count));
  Rewriter rewriter = {.context = context};
  for (int i = 0; i < window.rank; i++) rewriter.variables[loops->first + loops->parallel_count + i] = position[i];
  return generic_over(op, &domain, &rewriter);
}

static void run_in_thread(Threads *threads, const Op *part, int vector_loop, int lanes) {
  Schedule schedule = {.vector_loop = vector_loop, .lanes = lanes, .row_loop = -1, .transposed_loop = -1};
  bool reduces_lanes = vector_loop >= part->domain.parallel_count;
  if (generic_reduces(part) && !reduces_lanes) part = merge_window(threads->builder.context, part);
  for (int loop = 0; loop < part->domain.count; loop++) schedule.unroll[loop] = 1;
  int last = part->domain.count - 1;
  if (generic_reduces(part) && last >= part->domain.parallel_count) {
    const Expr *extent = part->domain.extents[last];
    int64_t most = max_of(extent->bounds.max, 1);
    schedule.unroll[last] = reduces_lanes ? (int)min_of(ceil_divide(most, lanes), UNROLLED_VECTORS)
                            : expr_is_constant(extent) && most <= MAX_WINDOW_STEPS
                                ? (int)most
                                : (int)power_of_two_within(most, 1, UNROLLED_STEPS);
  }
  vectorize_generic(&threads->builder, part, &schedule);
}

// A thread has an item to itself. The last vector of a row may be short, and is then done element by element.
static void do_own_item(Threads threads, const Spread *spread, Expr *item) {
  Context *context = threads.builder.context;
  const Op *op = spread->op;
  int loop = spread->vector_loop;
  threads_enter_if(&threads, expr_condition_less(context, item, shape_element_count(context, &spread->items)));
  Expr *starts[MAX_LOOPS] = {0}, *extents[MAX_LOOPS] = {0},
       **indices = shape_delinearize(context, &spread->items, item);
  for (int i = 0; i < spread->items.rank; i++) {
    extents[i] = expr_constant(context, i == loop ? spread->lanes : 1);
    starts[i] = expr_multiply(context, indices[i], extents[i]);
  }
  if (loop >= 0 && !is_multiple(op->domain.extents[loop], spread->lanes)) {
    Expr *rest = expr_subtract(context, op->domain.extents[loop], starts[loop]), *whole = extents[loop];
    Threads tail = threads;
    threads_enter_if(&tail, expr_condition_less(context, rest, whole));
    extents[loop] = expr_min(context, rest, whole);
    run_in_thread(&tail, generic_slice(context, op, tail.depth, starts, extents), -1, 1);
    threads_enter_if(&threads, expr_subtract(context, rest, whole));
    extents[loop] = whole;
  }
  run_in_thread(&threads, generic_slice(context, op, threads.depth, starts, extents), loop, spread->lanes);
}

// The generic over one item, and over the steps from `first` on that are `sharers` apart. All threads make as many
// trips.
static Op *own_steps(const Threads *threads, const Spread *spread, Expr *item, Expr *first) {
  Context *context = threads->builder.context;
  const Domain *loops = &spread->op->domain;
  Expr *sharers = expr_constant(context, spread->sharers), *lanes = expr_constant(context, spread->lanes);
  Expr *count = shape_element_count(context, &spread->steps);
  Domain domain = {threads->depth, 0, 1, {expr_multiply(context, expr_ceil_divide(context, count, sharers), lanes)}};
  Expr *element = domain_variable(context, &domain, 0);
  Expr *step = expr_add(context, expr_multiply(context, expr_divide(context, element, lanes), sharers), first);
  Expr **place = shape_delinearize(context, &spread->items, item),
       **position = shape_delinearize(context, &spread->steps, step);
  Rewriter rewriter = {.context = context};
  Expr **variables = rewriter.variables + loops->first, **last = variables + loops->count - 1;
  for (int i = 0; i < loops->count; i++)
    variables[i] = i < loops->parallel_count ? place[i] : position[i - loops->parallel_count];
  *last = expr_add(context, expr_multiply(context, *last, lanes), expr_modulo(context, element, lanes));
  Op *part = generic_over(spread->op, &domain, &rewriter);
  Scalar **update = &part->accumulators.items[0].update;
  if (!is_multiple(count, spread->sharers))
    *update =
        update_only_where(context, *update, generic_combiner(spread->op), expr_condition_less(context, step, count));
  return part;
}

// Threads past the last item repeat it, since all of them must reach the shuffles.
static void do_shared_item(Threads threads, const Spread *spread, const Layout *layout, Expr *item) {
  Context *context = threads.builder.context;
  Expr *zero = expr_constant(context, 0),
       *last = expr_offset(context, shape_element_count(context, &spread->items), -1);
  Op *part = own_steps(&threads, spread, expr_min(context, item, last), tile_index(&threads, layout, 0, STEPS));
  ScalarOpcode combiner = generic_combiner(spread->op);
  Store result = *generic_store(part);
  Scalar *initial = part->accumulators.items[0].initial, *identity = scalar_identity(context, combiner, initial->type),
         *sum = scalar_accumulator(context, initial->type, 0);
  Value *partial = build_register(&threads.builder, initial->type, 1);
  part->accumulators.items[0].initial = identity;
  part->stores.count = 0;
  op_add_store(context, part, partial, zero, sum, NULL);
  run_in_thread(&threads, part, spread->lanes > 1 ? 0 : -1, spread->lanes);

  Scalar *total = scalar_read(context, partial, &zero);
  int64_t sharing = tile_thread_bits(layout, STEPS);
  tile_combine(&threads, sharing, combiner, 1, &total);
  threads_enter_if(&threads, expr_min(context, tile_is_first(&threads, sharing), expr_subtract(context, last, item)));
  if (initial != identity) total = scalar_binary(context, combiner, initial, total);
  Op epilogue = {.opcode = OP_GENERIC, .domain.first = threads.depth};
  op_add_store(context, &epilogue, result.target, result.indices[0], scalar_replace(context, result.value, sum, total),
               result.condition);
  run_in_thread(&threads, &epilogue, -1, 1);
}

static Expr *tile_count(Context *context, const Spread *spread, int threads) {
  return expr_ceil_divide(context, shape_element_count(context, &spread->items),
                          expr_constant(context, threads / spread->sharers));
}

static void do_tile(Threads threads, const Spread *spread, Expr *tile) {
  Context *context = threads.builder.context;
  Layout layout = tile_layout(spread, threads.count);
  Expr *item = expr_add(context, expr_scale(context, tile, layout_output_size(&layout, ITEMS)),
                        tile_index(&threads, &layout, 0, ITEMS));
  if (spread->sharers > 1) {
    do_shared_item(threads, spread, &layout, item);
  } else {
    do_own_item(threads, spread, item);
  }
}

void spread_over_grid(Context *context, Function *function, Op *kernel, const Op *op) {
  Spread spread = choose_spread(context, op, MAX_BLOCK_THREADS, BUSY_THREADS);
  int threads = spread.sharers > 1 ? MAX_BLOCK_THREADS : GRID_BLOCK_THREADS;
  // Every warp of a block that is mostly idle would still have to be scheduled.
  int64_t needed = saturating_multiply(shape_element_count(context, &spread.items)->bounds.max, spread.sharers);
  while (threads > WARP_THREADS && threads / 2 >= max_of(needed, spread.sharers)) threads /= 2;
  kernel->domain = (Domain){0, 1, 1, {tile_count(context, &spread, threads)}};
  do_tile(threads_begin(context, function, kernel, threads), &spread, domain_variable(context, &kernel->domain, 0));
}

void spread_over_block(Threads threads, const Op *op) {
  Context *context = threads.builder.context;
  Spread spread = choose_spread(context, op, threads.count, threads.count);
  Expr *tile = threads_enter_loop(&threads, tile_count(context, &spread, threads.count));
  do_tile(threads, &spread, tile);
}

int spread_useful_threads(Context *context, const Op *op) {
  int64_t points = expr_estimate(generic_point_count(context, op));
  if (!op_has_special_function(context, op)) points /= STEPS_PER_THREAD;
  return (int)power_of_two_within(points, WARP_THREADS, MAX_BLOCK_THREADS);
}
