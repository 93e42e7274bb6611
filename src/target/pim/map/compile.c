// Searches the strategies one parameter at a time, judging each by the schedule that it leads to.
#include "target/pim/map/compile.h"

#include <inttypes.h>
#include <math.h>

#include "support/integers.h"
#include "target/pim/map/events.h"
#include "target/pim/map/generator.h"
#include "target/pim/map/mapping.h"

enum {
  ROUNDS_TO_SETTLE = 5,
  NODES_PER_MEMORY = 14,  // A local memory serves about this many at once. If that was wrong, strips get narrower.
  MEMORY_RETRIES = 2,
  HANDSHAKE_PASSES = 4,  // What a handshake costs some core, in passes.

  // A descent ends once it has scheduled this many tasks, which bounds its time without looking at a clock.
  SEARCHED_TASKS = 700000,
};

// Packs the fewest crossbars as tightly as it can.
static const Strategy tightest = {.thrift = 1000, .evenness = 1};

typedef struct {
  Context *context;
  const Network *network;
  Hardware hardware;
  Goal goal;
  TilingList *tilings;
  Arena *trial;
  int64_t effort;
  Strategy best;
  double best_time;
} Search;

static void try_strategy(Search *search, Strategy strategy) {
  Arena *arena = search->trial;
  Spatial spatial = {.hardware = &search->hardware};
  if (search->effort < SEARCHED_TASKS && map_network(arena, search->network, search->tilings, &strategy, &spatial)) {
    bool repeats = search->goal == GOAL_THROUGHPUT;
    TaskList tasks = tasks_build(arena, &spatial);
    double time = schedule_round_time(arena, &search->hardware, tasks, schedule_tasks(arena, &search->hardware, tasks),
                                      repeats ? ROUNDS_TO_SETTLE : 1);
    // The schedule does not know that a handshake waits for whatever the sender has begun.
    time += events_handshake_count(events_plan(arena, search->hardware.chip, tasks, repeats)) * HANDSHAKE_PASSES *
            pass_time(&search->hardware) / search->hardware.chip->core_count;
    search->effort += tasks.count;
    if (time < search->best_time) {
      search->best = strategy;
      search->best_time = time;
    }
  }
  arena_release(arena);
}

static void try_values(Search *search, size_t member, int count, const double *values) {
  Strategy start = search->best;
  for (int i = 0; i < count; i++) {
    Strategy strategy = start;
    double *value = (double *)((char *)&strategy + member);
    if (*value == values[i]) continue;
    *value = values[i];
    try_strategy(search, strategy);
  }
}

#define TRY_VALUES(search, member, ...) \
  try_values(search, offsetof(Strategy, member), COUNT_OF(((double[]){__VA_ARGS__})), (double[]){__VA_ARGS__})

// From a first strategy, made thriftier until it fits.
static void descend(Search *search, Strategy start) {
  search->effort = 0;
  search->best_time = INFINITY;
  for (; start.fill > 0.05 && isinf(search->best_time); start.fill /= 2, start.thrift *= 2) try_strategy(search, start);
  if (isinf(search->best_time)) try_strategy(search, tightest);
  for (double before = INFINITY; search->best_time < 0.99 * before;) {
    before = search->best_time;

    TRY_VALUES(search, locality, 0.1, 0.3, 1, 3, 8);
    if (!search->best.is_pipeline) TRY_VALUES(search, overlap, 0.5, 0.7, 0.85, 0.95);
    TRY_VALUES(search, fill, 0.1, 0.3, 0.6, 0.8, 0.95);
    TRY_VALUES(search, thrift, 0.1, 0.25, 0.5, 0.8, 2);
    TRY_VALUES(search, evenness, 1, 2, 4);
    TRY_VALUES(search, tail_bias, 0, 0.25, 0.5);
  }
}

// A pipeline of layers over the cores usually gives the best throughput, but the mapping for latency may beat it.
static void find_strategy(Search *search) {
  descend(search, (Strategy){.thrift = 0.5, .fill = 0.8, .evenness = 1, .overlap = 0.7, .locality = 1});
  if (search->goal == GOAL_LATENCY) return;
  Search spread = *search;
  descend(search, (Strategy){.thrift = 0.25, .fill = 0.2, .evenness = 4, .is_pipeline = true, .locality = 8});
  if (spread.best_time <= search->best_time) *search = spread;
}

static bool report_shortage(const Search *search) {
  const Chip *chip = search->hardware.chip;
  Text layers = {.arena = &search->context->scratch};
  int64_t needed = 0, available = (int64_t)chip->core_count * chip->crossbars_per_core;
  FOR_EACH (layer, search->network->layers) {
    if (layer->kind != LAYER_MATRIX) continue;
    int64_t fewest = INT64_MAX;
    FOR_EACH (tiling, search->tilings[layer_index]) fewest = min_of(fewest, tiling.crossbars);
    needed += fewest;
    text_print(&layers, "\n  %8" PRId64 "  %s", fewest, layer->name);
  }
  return error_at(search->context, NULL,
                  "the model does not fit the chip: it needs %" PRId64 " crossbars, and %" PRId64
                  " are available (%d cores of %d). By layer:%s",
                  needed, available, chip->core_count, chip->crossbars_per_core, text_string(&layers));
}

static bool find_mapping(Search *search) {
  FOR_EACH (layer, search->network->layers) {
    if (layer->kind == LAYER_MATRIX)
      search->tilings[layer_index] = tilings_of(&search->context->scratch, &search->hardware, layer);
  }
  find_strategy(search);
  return isfinite(search->best_time);
}

// With the best strategy. Gives the local memory that the program needs.
static int64_t build_program(const Search *search, Spatial *spatial, PimProgram *program) {
  Arena *scratch = &search->context->scratch;
  *spatial = (Spatial){.hardware = &search->hardware};
  *program = (PimProgram){.widths = search->hardware.widths, .repeats = search->goal == GOAL_THROUGHPUT};
  // Only tiles can fail to find a core, and they found one in the search.
  map_network(scratch, search->network, search->tilings, &search->best, spatial);
  TaskList tasks = tasks_build(scratch, spatial);
  return generate_program(search->context, search->network, &search->hardware, tasks,
                          schedule_tasks(scratch, &search->hardware, tasks), program);
}

static bool check_memory(Context *context, const char *kind, int64_t bytes, const ChipMemory *memory) {
  return bytes <= memory->size_bytes ||
         error_at(context, NULL,
                  "the model does not fit the chip: it needs %" PRId64 " bytes of %s memory, and there are %" PRId64,
                  bytes, kind, memory->size_bytes);
}

static void release_arena(void *arena) { arena_release(arena); }

bool pim_compile(Context *context, const Network *network, const Chip *chip, Widths widths, Goal goal,
                 PimProgram *program, Text *spatial_text) {
  if (crossbar_columns(chip, widths.weights) < 1) {
    return error_at(context, NULL, "a crossbar of %d cells of %d bits cannot hold a weight of %d bits",
                    chip->crossbar_cells, chip->cell_bits, widths.weights);
  }
  Hardware hardware = {chip, widths, chip->crossbars_per_core, max_of(chip->local.size_bytes / NODES_PER_MEMORY, 1)};
  Search search = {context,
                   network,
                   hardware,
                   goal,
                   NEW_ARRAY(&context->scratch, TilingList, network->layers.count),
                   NEW(&context->arena, Arena),
                   .best_time = INFINITY};
  search.trial->on_exhaustion = context->scratch.on_exhaustion;
  context_defer(context, release_arena, search.trial);
  if (!find_mapping(&search)) {
    // Groups of one crossbar are slow, but fit into any gap.
    search.hardware.widest_group = 1;
    if (!find_mapping(&search)) return report_shortage(&search);
  }
  Spatial spatial;
  int64_t local_bytes = build_program(&search, &spatial, program);
  for (int i = 0; i < MEMORY_RETRIES && local_bytes > chip->local.size_bytes && search.hardware.node_bytes > 1; i++) {
    search.hardware.node_bytes = max_of(search.hardware.node_bytes / 8, 1);
    local_bytes = build_program(&search, &spatial, program);
  }
  if (spatial_text) spatial_print(spatial_text, &spatial);
  return spatial_verify(context, &spatial) && check_memory(context, "local", local_bytes, &chip->local) &&
         check_memory(context, "global", program->global_bytes, &chip->global);
}
