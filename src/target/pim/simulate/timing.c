// Runs the engine for one round, or until a program that repeats has settled, and sums up what the cores did.
#include "target/pim/simulate/timing.h"

#include <math.h>

#include "support/integers.h"
#include "target/pim/simulate/engine.h"
#include "target/pim/simulate/usage.h"

enum {
  FEWEST_ROUNDS = 8,
  MOST_ROUNDS = 64,
  WATCHED_ROUNDS = 3,  // The middle one is reported, so that every core's record covers it.
  // Lets the cores that are ahead keep contending with the slowest, yet bounds a core that nothing holds back.
  ROUND_LIMIT = 4 * MOST_ROUNDS,
};

// Two successive estimates of the period that differ by less than this share show a steady state.
static const double steady_tolerance = 0.005;

static double mean_period(const Engine *engine, int first, int last) {
  return (engine_round_times(engine, last).finished - engine_round_times(engine, first).finished) / (last - first);
}

// Gives the last round that it ran, or -1 after an error.
static int settle(Engine *engine, double *period) {
  for (int count = FEWEST_ROUNDS;; count *= 2) {
    int last = count - 1, half = last - count / 2, middle = last - count / 4;
    if (!engine_run(engine, last)) return -1;
    *period = mean_period(engine, half, last);
    double drift = fabs(mean_period(engine, half, middle) - mean_period(engine, middle, last));
    if (drift <= steady_tolerance * *period || count == MOST_ROUNDS) return last;
  }
}

// pimsim-nn counts a round when its last instruction is fetched. Rounds after `last` follow at the steady period.
static int64_t count_samples(const Engine *engine, int last, double period, double duration) {
  for (int round = 0; round <= last; round++) {
    if (engine_round_times(engine, round).fetched > duration) return round;
  }
  if (period == 0) return 0;
  return last + 1 + (int64_t)fmin((duration - engine_round_times(engine, last).fetched) / period, 1e18);
}

// Gives the layer of each quantity.
static const int *list_layers(Context *context, const PimProgram *program, Timing *timing) {
  int *layers = NEW_ARRAY(&context->arena, int, program->quantities.count);
  Map known = {0};
  FOR_EACH (quantity, program->quantities) {
    const int *first = map_get_named(&known, quantity.layer);
    layers[quantity_index] = first ? *first : timing->layers.count;
    if (first) continue;
    map_put_named(&context->scratch, &known, quantity.layer, &layers[quantity_index]);
    LIST_PUSH(&context->arena, &timing->layers, (LayerTiming){.name = quantity.layer});
  }
  return layers;
}

typedef struct {
  double start, end;  // From the start of the period.
  Activity activity;
  int layer;
} Watched;

static void add_to_layer(LayerTiming *layer, Watched watched) {
  layer->times[watched.activity] += watched.end - watched.start;
  if (watched.activity == ACTIVITY_WAITING) return;
  layer->start = layer->end > 0 ? fmin(layer->start, watched.start) : watched.start;
  layer->end = fmax(layer->end, watched.end);
}

// `leads` has the margin by which each slice's layer is ahead in a running majority vote.
static void add_to_slices(TimeSlice *slices, double *leads, double period, Watched watched) {
  double start = watched.start / period * TIMELINE_SLICES, end = watched.end / period * TIMELINE_SLICES;
  for (int i = (int)start; i < end && i < TIMELINE_SLICES; i++) {
    double share = fmin(end, i + 1) - fmax(start, i);
    slices[i].shares[watched.activity] += (float)share;
    if (watched.activity == ACTIVITY_WAITING) continue;
    leads[i] += watched.layer == slices[i].layer ? share : -share;
    if (leads[i] < 0) slices[i].layer = watched.layer;
    leads[i] = fabs(leads[i]);
  }
}

static void summarize_core(Timing *timing, CoreTiming *core, StretchList stretches, double origin) {
  double leads[TIMELINE_SLICES] = {0};
  for (int i = 0; i < TIMELINE_SLICES; i++) core->slices[i].layer = NO_LAYER;
  for (int i = 1; i < stretches.count; i++) {
    Stretch stretch = stretches.items[i];
    Watched watched = {fmax(stretches.items[i - 1].end - origin, 0), fmin(stretch.end - origin, timing->period),
                       stretch.activity, stretch.quantity < 0 ? NO_LAYER : timing->quantity_layers[stretch.quantity]};
    if (watched.start >= watched.end) continue;
    core->times[watched.activity] += watched.end - watched.start;
    if (watched.layer != NO_LAYER) add_to_layer(&timing->layers.items[watched.layer], watched);
    add_to_slices(core->slices, leads, timing->period, watched);
  }
}

bool pim_time(Context *context, const PimProgram *program, const Chip *chip, Timing *timing) {
  *timing = (Timing){.reported_samples = 1,
                     .global_bytes = program->global_bytes,
                     .cores = NEW_ARRAY(&context->arena, CoreTiming, program->core_count)};
  const ByteRange *footprints = measure_footprints(context, program, chip, program->repeats ? 2 : 1);
  if (!footprints) return false;
  Engine *engine = engine_create(context, program, chip, program->repeats ? ROUND_LIMIT : 1);
  int last = program->repeats ? settle(engine, &timing->period) : 0;
  if (last < 0) return false;
  const StretchList *stretches = engine_record(engine);
  if (!engine_run(engine, program->repeats ? last + WATCHED_ROUNDS : 0)) return false;
  timing->latency = engine_round_times(engine, 0).finished;
  double origin = 0;
  if (program->repeats) {
    timing->reported_samples = count_samples(engine, last, timing->period, chip->run.duration_ms * 1e6);
    origin = engine_round_times(engine, last + 1).finished;
  } else {
    timing->period = timing->latency;
  }
  count_usage(program, chip, timing);
  timing->quantity_layers = list_layers(context, program, timing);
  for (int core = 0; core < program->core_count; core++) {
    timing->cores[core].local_bytes = footprints[core].bytes;
    timing->local_bytes = max_of(timing->local_bytes, footprints[core].bytes);
    summarize_core(timing, &timing->cores[core], stretches[core], origin);
  }
  return true;
}
