#include "transform/arrange/winograd_plan.h"

#include <math.h>

#include "support/integers.h"
#include "transform/arrange/rounding.h"
#include "transform/common/cost.h"

enum {
  MAX_FILTERED_AXES = 2,
  MAX_TILE_POINTS = 49,  // Larger transforms take long to compile, and gain little.
  GATHER_CYCLES = 32,
  TILE_STEPS = 4,  // Starting and storing a register tile takes as long as this many steps of its sum.
};

// Of the estimate for uncorrelated data, which leaves room for data that is not. A model's input is the least like
// that, and all the later layers amplify the error of the first.
static const double MOST_ERROR = 3e-6, MOST_ERROR_ON_INPUT = 5e-7;
// A sum of n products is off by about this times the root of n, and the transforms add a few terms' worth.
static const double ERROR_OF_A_TERM = 1.8e-8, TRANSFORM_TERMS = 16;
// In bf16 the error is that of rounding the factors, and only the smallest filters amplify it little enough.
static const double MOST_ROUNDED_GROWTH = 1.7;
// Winograd costs memory and time to compile, so it has to gain more than the model's own error.
static const double MOST_CYCLES_KEPT = 0.9;

typedef struct {
  Context *context;
  const Machine *machine;
  const Convolution *convolution;
  int64_t batch, groups, channels;
  Expr *offset;  // Of the data.
  double most_error;
  bool may_round;
  WinogradPlan best;
  double best_cycles;
} Planner;

// The sizes of the products, in elements.
typedef struct {
  int64_t rows, points, steps;
  double row_inputs;  // The rows of the transformed data, for each row of a product.
} Work;

static Work measure(const Planner *planner, const WinogradPlan *plan) {
  const Convolution *convolution = planner->convolution;
  Work work = {planner->batch, 1, plan->depth, 1};
  for (int i = 0; i < convolution->axis_count; i++) {
    const Axis *axis = &convolution->axes[i];
    int64_t tiles = max_of(expr_estimate(convolution->op->domain.extents[axis->output]), 1);
    if (plan_filters_axis(plan, i)) {
      tiles = ceil_divide(tiles, plan->filters[i].outputs * axis->dilation) * axis->dilation;
    } else {
      work.steps = saturating_multiply(work.steps, axis->taps);
      work.row_inputs *= (double)axis->stride + (double)((axis->taps - 1) * axis->dilation) / (double)tiles;
    }
    work.rows = saturating_multiply(work.rows, tiles);
    work.points *= filter_points(plan->filters[i]);
  }
  return work;
}

// For one vector of transformed data: a trip through the second-level cache, and the spills of a large tile.
static double transform_cycles(const Machine *machine, int64_t points) {
  return machine->vector_bytes / 16.0 + 1 + (double)(points * points) / 350;
}

static double estimate_cycles(const Planner *planner, const WinogradPlan *plan) {
  const Machine *machine = planner->machine;
  Work work = measure(planner, plan);
  if (plan->is_rounded) work.steps = ceil_divide(work.steps, 2);
  Expr *outputs = planner->convolution->op->domain.extents[planner->convolution->product.vector_loop];
  int64_t lanes = machine_lanes(machine, TYPE_F32), columns = max_of(expr_estimate(outputs), 1),
          panel = choose_panel(machine, TYPE_F32, expr_constant(planner->context, work.rows), outputs);
  double products = (double)planner->groups * (double)work.points * (double)ceil_divide(columns, panel);
  double arithmetic =
      products * ((double)work.steps + TILE_STEPS) * register_tile_cycles(machine, work.rows, (int)(panel / lanes));
  double weight_bytes = products * (double)work.steps * (double)panel * sizeof(float);
  double cycles = overlapped_cycles(arithmetic, weight_bytes * FAR_BYTE_CYCLES);
  if (work.points == 1) return cycles;
  double rows = (double)planner->groups * (double)work.points * (double)work.rows,
         inputs =
             rows * work.row_inputs * (double)round_up(plan->depth, plan->plane_loop < 0 ? lanes : 1) / (double)lanes,
         vectors = inputs + rows * (double)ceil_divide(columns, lanes);
  cycles += vectors * transform_cycles(machine, work.points);
  // Weights that fill the cache leave no room to take a few tiles at a time through all three steps.
  double bytes = vectors * machine->vector_bytes, cache = (double)machine->l2_bytes;
  if (weight_bytes > cache / 2 && bytes > cache) cycles += fmin(bytes, bytes * weight_bytes / cache) * FAR_BYTE_CYCLES;
  for (int i = 0; i < planner->convolution->axis_count; i++)
    inputs *= (double)plan->filters[i].outputs / filter_points(plan->filters[i]);
  return cycles + (plan->is_staged ? inputs * GATHER_CYCLES : 0);
}

static bool is_accurate(const Planner *planner, const WinogradPlan *plan) {
  double growth = 1;
  for (int i = 0; i < planner->convolution->axis_count; i++) growth *= filter_error_growth(plan->filters[i]);
  if (plan->is_rounded) return growth <= MOST_ROUNDED_GROWTH && plan->plane_loop < 0;
  return growth * ERROR_OF_A_TERM * sqrt((double)measure(planner, plan).steps + TRANSFORM_TERMS) <= planner->most_error;
}

static bool lies_along_memory(const Planner *planner, int loop) {
  return typical_stride(planner->context, planner->offset, loop) == 1;
}

// An image that comes in planes stays so, unless its rows are filtered.
static void choose_data_layout(const Planner *planner, WinogradPlan *plan) {
  const Convolution *convolution = planner->convolution;
  for (int i = 0; i < convolution->axis_count; i++) {
    if (!plan_filters_axis(plan, i) && lies_along_memory(planner, convolution->axes[i].tap)) {
      plan->plane_loop = convolution->axes[i].output;
      return;
    }
  }
  bool has_short_phases =
      plan->depth > planner->channels && planner->channels < machine_lanes(planner->machine, TYPE_F32);
  plan->is_staged = has_short_phases || !lies_along_memory(planner, convolution->channel);
}

static void consider(Planner *planner, WinogradPlan plan) {
  choose_data_layout(planner, &plan);
  double cycles = estimate_cycles(planner, &plan);
  if (cycles >= planner->best_cycles || !is_accurate(planner, &plan)) return;
  planner->best = plan;
  planner->best_cycles = cycles;
}

// Tries every filter for the axes from `number` on.
static void search(Planner *planner, WinogradPlan plan, int number, int filtered_axes) {
  if (number == planner->convolution->axis_count || number >= MAX_AXES) {
    consider(planner, plan);
    plan.is_rounded = true;
    if (planner->may_round) consider(planner, plan);
    return;
  }
  search(planner, plan, number + 1, filtered_axes);
  const Axis *axis = &planner->convolution->axes[number];
  int64_t taps = ceil_divide(axis->taps, axis->stride), points = measure(planner, &plan).points;
  if (filtered_axes == MAX_FILTERED_AXES || taps < 2 || taps >= MAX_FILTER_POINTS ||
      axis->dilation > MAX_SELECTOR_EXTENT)
    return;
  plan.depth = saturating_multiply(plan.depth, axis->stride);
  for (MinimalFilter filter = {2, (int)taps};
       filter_points(filter) <= min_of(MAX_FILTER_POINTS, MAX_TILE_POINTS / points); filter.outputs++) {
    plan.filters[number] = filter;
    search(planner, plan, number + 1, filtered_axes + 1);
  }
}

static void count_batch_and_groups(Planner *planner) {
  const Convolution *convolution = planner->convolution;
  VariableSet axes = 0;
  for (int i = 0; i < convolution->axis_count; i++) axes |= variable_bit(convolution->axes[i].output);
  for (int loop = 0; loop < convolution->product.vector_loop; loop++) {
    if (uses_loop(axes, convolution->op, loop)) continue;
    const Expr *extent = convolution->op->domain.extents[loop];
    int64_t *count =
        uses_loop(convolution->product.columns->variables, convolution->op, loop) ? &planner->groups : &planner->batch;
    // A batch of any size is often 1.
    *count = saturating_multiply(*count, max_of(loop ? expr_estimate(extent) : extent->bounds.min, 1));
  }
}

bool plan_winograd(Context *context, const Machine *machine, const Convolution *convolution, WinogradPlan *plan) {
  const Scalar *data = largest_plain_read(context, convolution->product.rows);
  if (!data || convolution->op->domain.parallel_count + MAX_FILTERED_AXES > MAX_RANK) return false;
  WinogradPlan direct = {.depth = convolution->op->domain.extents[convolution->channel]->value, .plane_loop = -1};
  for (int i = 0; i < MAX_AXES; i++) direct.filters[i] = (MinimalFilter){1, 1};
  Planner planner = {.context = context,
                     .machine = machine,
                     .convolution = convolution,
                     .batch = 1,
                     .groups = 1,
                     .channels = direct.depth,
                     .offset = read_offset(context, data),
                     .most_error = data->tensor->op ? MOST_ERROR : MOST_ERROR_ON_INPUT,
                     .best = direct};
  count_batch_and_groups(&planner);
  planner.best.is_rounded = sums_pairs(context, machine, convolution->op);
  planner.may_round = planner.best.is_rounded && machine->precision == PRECISION_BF16;
  planner.best_cycles = MOST_CYCLES_KEPT * estimate_cycles(&planner, &planner.best);
  search(&planner, direct, 0, 0);
  *plan = planner.best;
  return measure(&planner, plan).points > 1;
}
