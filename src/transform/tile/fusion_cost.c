#include "transform/tile/fusion_cost.h"

#include <math.h>

#include "support/integers.h"
#include "transform/common/quotients.h"
#include "transform/common/uses.h"

enum { SMALL_LENGTH = 16, LARGE_LENGTH = 192, MEMBER_CYCLES = 40, ACCESS_CYCLES = 3 };

typedef struct {
  CostModel cost;
  int64_t periods[MAX_LOOPS];
  int64_t group_width;  // Of a convolution whose groups are merged; otherwise 1.
} Model;

static int64_t *assume_lengths(Context *context, const Function *function, int64_t length) {
  int64_t *symbols = NEW_ARRAY(&context->scratch, int64_t, function->symbols.count);
  FOR_EACH (symbol, function->symbols) symbols[symbol_index] = length * symbol->typical / TYPICAL_SYMBOL;
  // A leading dimension with plenty behind it is a batch, and a batch is often 1.
  FOR_EACH (input, function->inputs) {
    const Shape *shape = &input.shape;
    if (shape->rank < 2 || shape->extents[0]->kind != EXPR_SYMBOL || shape->extents[0] == shape->extents[1]) continue;
    if (shape->rank > 2 || shape->extents[1]->is_dynamic) symbols[shape->extents[0]->value] = 1;
  }
  return symbols;
}

Estimator estimator_create(Context *context, const Machine *machine, const Function *function) {
  return (Estimator){.context = context,
                     .machine = machine,
                     .weights = find_weights(context, function),
                     .typical = assume_lengths(context, function, TYPICAL_SYMBOL),
                     .small = assume_lengths(context, function, function->caches.count ? 1 : SMALL_LENGTH),
                     .large = assume_lengths(context, function, LARGE_LENGTH)};
}

static int64_t size_at(const int64_t *symbols, const Expr *size) {
  return max_of(expr_evaluate(size, &(ExprBindings){.symbols = symbols}), 1);
}

int64_t estimate_size(const Estimator *estimator, const Expr *size) { return size_at(estimator->typical, size); }

// The loops whose remainder chooses between formulas are split by `flatten`, and their inner parts unrolled.
static void find_periods(Context *context, const Op *generic, int64_t *periods) {
  for (int loop = 0; loop < generic->domain.count; loop++) periods[loop] = 1;
  if (generic_reduces(generic)) return;
  ScalarList guards = scalars_with_opcode(context, op_scalars(context, generic), SCALAR_GUARD);
  FOR_EACH (guard, guards) {
    VariableSet variables = guard->expr->variables;
    if (!guard->operands[0]->has_read || !guard->operands[1]->has_read || __builtin_popcountll(variables) != 1)
      continue;
    int loop = lowest_bit(variables);
    if (periods[loop] == 1 && loop < generic_vector_loop(generic)) periods[loop] = quotient_period(guard->expr, loop);
  }
}

// The unrolled points of a transform share their reads, and those take longer than the arithmetic.
static void price_transform(Context *context, Model *model) {
  const Op *generic = model->cost.generic;
  VariableSet selectors = find_selector_loops(context, generic);
  double points = 1;
  for (int loop = 0; loop < generic->domain.parallel_count; loop++)
    points *= (double)(uses_loop(selectors, generic, loop) ? generic->domain.extents[loop]->bounds.max
                                                           : min_of(model->periods[loop], MAX_SELECTOR_EXTENT));
  if (points > 1 && !generic_reduces(generic))
    model->cost.store_cycles = ACCESS_CYCLES * (1 + op_reads(context, generic).count / points);
}

static int64_t group_width(Context *context, const CostModel *cost) {
  int vector = generic_vector_loop(cost->generic);
  if (cost->is_outer_product || vector < 0 || !is_contraction(cost->generic)) return 1;
  int64_t width = 1;
  ScalarList reads = scalar_reads(context, cost->generic->accumulators.items[0].update);
  FOR_EACH (read, reads) width = max_of(width, quotient_period(read_offset(context, read), vector));
  return width;
}

static const Model *model_of(Estimator *estimator, const Op *generic) {
  Context *context = estimator->context;
  Model *model = map_get(&estimator->models, generic);
  if (model) return model;
  model = NEW(&context->scratch, Model);
  model->cost = cost_model(context, estimator->machine, generic);
  find_periods(context, generic, model->periods);
  price_transform(context, model);
  model->group_width = group_width(context, &model->cost);
  map_put(&context->scratch, &estimator->models, generic, model);
  return model;
}

int64_t loop_period(Estimator *estimator, const Op *generic, int loop) {
  return model_of(estimator, generic)->periods[loop];
}

static double tensor_bytes(const Estimator *estimator, const Value *tensor) {
  double bytes = type_bytes(tensor->type);
  for (int i = 0; i < tensor->shape.rank; i++) bytes *= (double)estimate_size(estimator, tensor->shape.extents[i]);
  return bytes;
}

static double box_bytes(const int64_t *symbols, ElementType type, int rank, const Range *ranges) {
  double bytes = type_bytes(type);
  for (int i = 0; i < rank; i++) bytes *= (double)size_at(symbols, ranges[i].count);
  return bytes;
}

// The share of accesses that miss a core's cache when it has to hold this much.
static double miss_rate(const Estimator *estimator, double bytes) {
  return fmin(fmax((bytes / (double)estimator->machine->l2_bytes - 0.7) / 0.6, 0), 1);
}

// Attention's scores are small at a typical length, and outgrow every cache at the lengths where time matters.
static bool grows_as_a_square(const Estimator *estimator, const Value *tensor) {
  int growing = 0;
  for (int i = tensor->shape.rank; i-- > 0;) {
    const Expr *extent = tensor->shape.extents[i];
    if (size_at(estimator->large, extent) > estimate_size(estimator, extent)) growing++;
    if (!growing) return false;
  }
  return growing > 1;
}

static double byte_cycles(const Estimator *estimator, const Value *tensor) {
  if (map_get(&estimator->weights, tensor) || grows_as_a_square(estimator, tensor)) return FAR_BYTE_CYCLES;
  // It shares the cache with what it was computed from, and with weights on their way through.
  double misses = miss_rate(estimator, 3 * tensor_bytes(estimator, tensor) / estimator->machine->cores);
  return NEAR_BYTE_CYCLES + misses * (FAR_BYTE_CYCLES - NEAR_BYTE_CYCLES);
}

static double shared_out(const Estimator *estimator, double cycles, double tasks) {
  double cores = estimator->machine->cores;
  return cycles * ceil(tasks / cores) * cores / tasks + (tasks > 1 ? HAND_OVER_CYCLES * cores : 0);
}

static double member_cycles(Estimator *estimator, const Op *generic, const Range *ranges) {
  const Model *model = model_of(estimator, generic);
  int64_t extents[MAX_LOOPS];
  for (int loop = 0; loop < generic->domain.count; loop++) {
    extents[loop] = estimate_size(estimator, generic->domain.extents[loop]);
    if (ranges && loop < generic->domain.parallel_count)
      extents[loop] = min_of(extents[loop], estimate_size(estimator, ranges[loop].count));
    extents[loop] = round_up(extents[loop], model->periods[loop]);
  }
  return MEMBER_CYCLES + cost_cycles(&model->cost, extents);
}

double estimate_alone(Estimator *estimator, const Op *generic) {
  double points = (double)estimate_size(estimator, generic_point_count(estimator->context, generic));
  double memory = 0;
  ValueList tensors = op_used_values(estimator->context, generic);
  FOR_EACH (tensor, tensors) {
    memory +=
        fmin(tensor_bytes(estimator, tensor), 4 * points * type_bytes(tensor->type)) * byte_cycles(estimator, tensor);
  }
  double cycles = overlapped_cycles(member_cycles(estimator, generic, NULL), memory);
  return shared_out(estimator, cycles, cycles < PARALLEL_CYCLES ? 1 : estimator->machine->cores);
}

static bool starts_on_multiple(Context *context, Range range, int64_t size) {
  return size == 1 || expr_is(expr_modulo(context, range.first, expr_constant(context, size)), 0);
}

static bool is_aligned(Estimator *estimator, const Op *generic, const Range *ranges) {
  const Model *model = model_of(estimator, generic);
  for (int loop = 0; loop < generic->domain.parallel_count; loop++) {
    if (!starts_on_multiple(estimator->context, ranges[loop], model->periods[loop])) return false;
  }
  const CostModel *cost = &model->cost;
  // One group alone would pass for a matrix product, and a cut group for a gather.
  if (model->group_width > 1) {
    Range channels = ranges[generic_vector_loop(generic)];
    return !channels.first->variables || (channels.count->bounds.min > model->group_width &&
                                          starts_on_multiple(estimator->context, channels, model->group_width));
  }
  return !cost->is_outer_product || starts_on_multiple(estimator->context, ranges[cost->product.vector_loop],
                                                       (int64_t)cost->vectors * cost->lanes);
}

static bool is_computed_within(const FusionGroup *group, const Value *tensor) {
  for (int i = 1; i < group->count; i++) {
    if (generic_store(group->members[i])->target == tensor) return true;
  }
  return false;
}

static double memory_cycles(const Estimator *estimator, const FusionGroup *group, double tiles) {
  double working_set = 0, if_cached = 0;
  for (int i = 0; i < group->count; i++) {
    if (i > 0 && !group->is_kept[i]) continue;
    const Value *result = generic_store(group->members[i])->target;
    int rank = group->members[i]->domain.parallel_count;
    if (i == 0) working_set = box_bytes(estimator->large, result->type, rank, group->domains[i]);
    if_cached +=
        tiles * box_bytes(estimator->typical, result->type, rank, group->domains[i]) * byte_cycles(estimator, result);
  }
  double if_evicted = if_cached;
  // Scratch is reused, so about the two largest tensors count.
  double first_scratch = 0, second_scratch = 0;
  for (int i = 0; i < group->reads.count; i++) {
    const Value *tensor = group->reads.items[i].tensor;
    double bytes = box_bytes(estimator->typical, tensor->type, tensor->shape.rank, group->reads.items[i].ranges);
    bool is_local = is_computed_within(group, tensor);
    double fetched = fmin(tiles * bytes, estimator->machine->cores * tensor_bytes(estimator, tensor));
    double held = box_bytes(estimator->large, tensor->type, tensor->shape.rank, group->reads.items[i].ranges);
    if (is_local) {
      second_scratch = fmax(second_scratch, fmin(first_scratch, held));
      first_scratch = fmax(first_scratch, held);
    } else {
      working_set += held;
    }
    // What does not stay in the first-level cache comes from the second for every tile.
    double passing = (bytes > (double)estimator->machine->l1_bytes / 3 ? 0.6 : 0.2) * tiles * bytes * NEAR_BYTE_CYCLES;
    if_cached += is_local ? passing : fmax(passing, fetched * byte_cycles(estimator, tensor));
    if_evicted += (is_local ? 2 : 1) * tiles * bytes * FAR_BYTE_CYCLES;
  }
  working_set += first_scratch + second_scratch;
  // Among tiles that all overflow the cache, the smaller keep more of themselves there.
  double excess = fmax(1 - (double)estimator->machine->l2_bytes / working_set, 0);
  return if_cached + (miss_rate(estimator, working_set) + 0.02 * excess) * (if_evicted - if_cached);
}

GroupCycles estimate_group(Estimator *estimator, const FusionGroup *group) {
  double tiles = 1, fewest_tiles = 1, arithmetic = 0;
  for (int i = 0; i < group->tiles.count; i++) {
    tiles *= (double)estimate_size(estimator, group->tiles.extents[i]);
    fewest_tiles *= (double)size_at(estimator->small, group->tiles.extents[i]);
  }
  for (int i = 0; i < group->count; i++) {
    if (!is_aligned(estimator, group->members[i], group->domains[i])) return (GroupCycles){INFINITY, INFINITY};
    arithmetic += tiles * member_cycles(estimator, group->members[i], group->domains[i]);
  }
  double cycles = overlapped_cycles(arithmetic, memory_cycles(estimator, group, tiles)) + 100 * tiles;
  return (GroupCycles){shared_out(estimator, cycles, fewest_tiles), arithmetic};
}
