#include "transform/fusion_cost.h"

#include <math.h>

#include "support/integers.h"
#include "transform/uses.h"

enum { SMALL_LENGTH = 16, LARGE_LENGTH = 192, MEMBER_CYCLES = 40 };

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

static const CostModel *model_of(Estimator *estimator, const Op *generic) {
  CostModel *model = map_get(&estimator->models, generic);
  if (model) return model;
  model = NEW(&estimator->context->scratch, CostModel);
  *model = cost_model(estimator->context, estimator->machine, generic);
  map_put(&estimator->context->scratch, &estimator->models, generic, model);
  return model;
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
  int64_t extents[MAX_LOOPS];
  for (int loop = 0; loop < generic->domain.count; loop++) {
    extents[loop] = estimate_size(estimator, generic->domain.extents[loop]);
    if (ranges && loop < generic->domain.parallel_count)
      extents[loop] = min_of(extents[loop], estimate_size(estimator, ranges[loop].count));
  }
  return MEMBER_CYCLES + cost_cycles(model_of(estimator, generic), extents);
}

double estimate_alone(Estimator *estimator, const Op *generic) {
  double points =
      (double)estimate_size(estimator, domain_size(estimator->context, &generic->domain, 0, generic->domain.count));
  double memory = 0;
  ValueList tensors = op_used_values(estimator->context, generic);
  FOR_EACH (tensor, tensors) {
    memory +=
        fmin(tensor_bytes(estimator, tensor), 4 * points * type_bytes(tensor->type)) * byte_cycles(estimator, tensor);
  }
  double cycles = overlapped_cycles(member_cycles(estimator, generic, NULL), memory);
  return shared_out(estimator, cycles, cycles < PARALLEL_CYCLES ? 1 : estimator->machine->cores);
}

static bool cuts_a_panel(Estimator *estimator, const Op *generic, const Range *ranges) {
  const CostModel *model = model_of(estimator, generic);
  if (!model->is_outer_product) return false;
  Expr *panel = expr_constant(estimator->context, (int64_t)model->vectors * model->lanes);
  return !expr_is(expr_modulo(estimator->context, ranges[model->product.vector_loop].first, panel), 0);
}

static bool is_scratch(const FusionGroup *group, const Value *tensor) {
  for (int i = 1; i < group->count; i++) {
    if (generic_store(group->members[i])->target == tensor) return true;
  }
  return false;
}

static double memory_cycles(const Estimator *estimator, const FusionGroup *group, double tiles) {
  const Op *root = group->members[0];
  const Value *result = generic_store(root)->target;
  double working_set = box_bytes(estimator->large, result->type, root->domain.parallel_count, group->domains[0]);
  double stored = box_bytes(estimator->typical, result->type, root->domain.parallel_count, group->domains[0]);
  double if_cached = tiles * stored * byte_cycles(estimator, result), if_evicted = if_cached;
  // Scratch is reused, so about the two largest tensors count.
  double first_scratch = 0, second_scratch = 0;
  for (int i = 0; i < group->reads.count; i++) {
    const Value *tensor = group->reads.items[i].tensor;
    double bytes = box_bytes(estimator->typical, tensor->type, tensor->shape.rank, group->reads.items[i].ranges);
    bool is_local = is_scratch(group, tensor);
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
  return if_cached + miss_rate(estimator, working_set + first_scratch + second_scratch) * (if_evicted - if_cached);
}

GroupCycles estimate_group(Estimator *estimator, const FusionGroup *group) {
  double tiles = 1, fewest_tiles = 1, arithmetic = 0;
  for (int i = 0; i < group->tiles.count; i++) {
    tiles *= (double)estimate_size(estimator, group->tiles.extents[i]);
    fewest_tiles *= (double)size_at(estimator->small, group->tiles.extents[i]);
  }
  for (int i = 0; i < group->count; i++) {
    if (cuts_a_panel(estimator, group->members[i], group->domains[i])) return (GroupCycles){INFINITY, INFINITY};
    arithmetic += tiles * member_cycles(estimator, group->members[i], group->domains[i]);
  }
  double cycles = overlapped_cycles(arithmetic, memory_cycles(estimator, group, tiles)) + 100 * tiles;
  return (GroupCycles){shared_out(estimator, cycles, fewest_tiles), arithmetic};
}
