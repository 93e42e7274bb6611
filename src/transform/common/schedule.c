#include "transform/common/schedule.h"

#include "support/integers.h"
#include "transform/common/cost.h"
#include "transform/common/quantizers.h"

enum {
  MIN_VECTOR_REDUCTION = 32,  // Shorter sums run in index order.
  MAX_SCATTERED_ROWS = 8,     // Rows at no fixed stride each take an address register.
  MAX_UNROLLED_WINDOW = 7,
  MAX_WINDOWS = 14,
  MAX_UNROLLED_DEPTH = 3,
  MAX_SHORT_ROW_CYCLES = 160,
  LONGEST_RUNG = 8,
  PARTIAL_SUMS = 4,
  PACKED_VECTORS = 4,  // Of floats, which make one of bytes.
  TRANSPOSED_ROWS = 8,
  VECTORS_PER_INDEX = 4,
};

// How many reads under `root` would be gathers if the loop ran across the lanes. Panels count as contiguous.
static int count_gathers(Context *context, const Op *generic, Scalar *root, int loop) {
  int gathers = 0;
  ScalarList reads = scalar_reads(context, root);
  FOR_EACH (read, reads) {
    Expr *offset = read_offset(context, read);
    gathers += expr_uses(offset, generic->domain.first + loop) &&
               typical_stride(context, offset, generic->domain.first + loop) != 1;
  }
  return gathers;
}

static bool reduces_across_lanes(Context *context, const Op *generic) {
  if (generic_combiner(generic) == SCALAR_CONSTANT || generic->domain.count == generic->domain.parallel_count)
    return false;
  Scalar *update = generic->accumulators.items[0].update;
  int last = generic->domain.count - 1, parallel = generic_vector_loop(generic);
  if (type_computed_in(update->type) != update->type ||
      generic->domain.extents[last]->bounds.max < MIN_VECTOR_REDUCTION)
    return false;
  return parallel < 0 ||
         count_gathers(context, generic, update, last) < count_gathers(context, generic, update, parallel);
}

bool columns_are_vectors(Context *context, const Op *generic, const OuterProduct *product) {
  return !count_gathers(context, generic, product->columns, product->vector_loop) ||
         !reduces_across_lanes(context, generic);
}

static int next_outer_loop(const Op *generic, int loop, VariableSet excluded) {
  do loop--;
  while (loop >= 0 && (expr_is(generic->domain.extents[loop], 1) || uses_loop(excluded, generic, loop)));
  return loop;
}

static bool has_constant_strides(Context *context, const Op *generic, Scalar *root, int loop) {
  ScalarList reads = scalar_reads(context, root);
  FOR_EACH (read, reads) {
    Expr *stride = expr_stride(context, read_offset(context, read), generic->domain.first + loop);
    if (!stride || !expr_is_constant(stride)) return false;
  }
  return true;
}

static void unroll_last_reduction(const Op *generic, int limit, Schedule *schedule) {
  int last = generic->domain.count - 1;
  if (last < generic->domain.parallel_count) return;
  const Expr *extent = generic->domain.extents[last];
  if (expr_is_constant(extent) && extent->value > 0 && extent->value <= limit)
    schedule->unroll[last] = (int)extent->value;
}

// Whether the last steps of one row read what the next row does, as the taps of an image in planes do.
static bool steps_share_rows(Context *context, const Op *generic, const OuterProduct *product, int row_loop) {
  const Scalar *read = largest_plain_read(context, product->rows);
  if (!read || row_loop < 0 || !has_constant_strides(context, generic, product->rows, row_loop)) return false;
  Expr *offset = read_offset(context, read);
  int64_t row = typical_stride(context, offset, generic->domain.first + row_loop),
          step = typical_stride(context, offset, generic->domain.first + generic->domain.count - 1);
  return step > 0 && row % step == 0 && row / step < expr_estimate(generic->domain.extents[generic->domain.count - 1]);
}

// A row of windows keeps one weight for each tap in registers, and a few elements on their way through.
static int count_windows(const Machine *machine, int taps) {
  return (int)max_of(min_of(machine->vector_registers - taps - 3, MAX_WINDOWS), 1);
}

static void schedule_outer_product(Context *context, const Machine *machine, const Op *generic,
                                   const OuterProduct *product, Schedule *schedule) {
  int vector = product->vector_loop;
  int vectors = (int)ceil_divide(min_of(max_of(generic->domain.extents[vector]->bounds.max, 1),
                                        machine->vector_registers / 4 * (int64_t)schedule->lanes),
                                 schedule->lanes);
  schedule->columns = product->columns;
  schedule->unroll[vector] = vectors;
  schedule->row_loop = next_outer_loop(generic, vector, product->columns->variables);
  schedule->panels = largest_plain_read(context, product->columns);
  // Steps that take their codes from one word do so by constant shifts.
  bool shares_words = schedule->panels && !uses_loop(schedule->panels->variables, generic, generic->domain.count - 1);
  int rows = register_tile_rows(machine, vectors);
  if (!steps_share_rows(context, generic, product, schedule->row_loop)) {
    unroll_last_reduction(generic, shares_words ? CODES_PER_WORD : MAX_UNROLLED_DEPTH, schedule);
  } else if (vectors == 1) {
    // So narrow a tile is short of loads, and gains from sharing them. A wider one has no registers to keep them in.
    unroll_last_reduction(generic, MAX_UNROLLED_WINDOW, schedule);
    schedule->joins_steps = true;
    rows = count_windows(machine, schedule->unroll[generic->domain.count - 1]);
  }
  if (schedule->row_loop < 0) return;
  schedule->unroll[schedule->row_loop] = has_constant_strides(context, generic, product->rows, schedule->row_loop)
                                             ? rows
                                             : (int)min_of(rows, MAX_SCATTERED_ROWS);
}

// Whether each lane reduces a short row of its own. Unrolled, the gathers of its steps become a transposition.
static bool reduces_short_rows(Context *context, const Op *generic, int vector, double step_cycles) {
  int last = generic->domain.count - 1;
  if (vector < 0 || last < generic->domain.parallel_count) return false;
  const Expr *steps = generic->domain.extents[last];
  if (!expr_is_constant(steps) || (double)steps->value * step_cycles > MAX_SHORT_ROW_CYCLES ||
      steps->value >= MIN_VECTOR_REDUCTION)
    return false;
  ScalarList reads = op_reads(context, generic);
  FOR_EACH (read, reads) {
    Expr *offset = read_offset(context, read);
    if (expr_stride(context, offset, generic->domain.first + vector) == steps &&
        has_unit_stride(context, offset, generic->domain.first + last))
      return true;
  }
  return false;
}

// Independent accumulators hide the latency of their updates; neighbouring windows also share their loads.
static void schedule_window(Context *context, const Machine *machine, const Op *generic, Schedule *schedule) {
  double cycles = scalar_cycles(context, generic_store(generic)->value) / 8;
  FOR_EACH (accumulator, generic->accumulators) cycles += scalar_cycles(context, accumulator.update);
  if (reduces_short_rows(context, generic, schedule->vector_loop, cycles)) {
    unroll_last_reduction(generic, MIN_VECTOR_REDUCTION, schedule);
    return;
  }
  if (cycles > 8 || schedule->vector_loop < 0) return;
  unroll_last_reduction(generic, MAX_UNROLLED_WINDOW, schedule);
  // A long sum shares nothing between rows, and does better to read whole lines at each step.
  int last = generic->domain.count - 1;
  bool is_long = schedule->unroll[last] == 1 && !is_contraction(generic);
  if (!is_long || generic->domain.extents[schedule->vector_loop]->bounds.max < 3 * schedule->lanes) {
    schedule->row_loop = next_outer_loop(generic, schedule->vector_loop, 0);
  }
  int points = (int)max_of(min_of(8, machine->vector_registers * 3 / 8) / generic->accumulators.count, 1);
  if (schedule->row_loop >= 0 && schedule->unroll[last] > 1 && is_contraction(generic))
    points = count_windows(machine, schedule->unroll[last]);
  schedule->unroll[schedule->row_loop >= 0 ? schedule->row_loop : schedule->vector_loop] = points;
}

// The loop along which a read that is gathered across the lanes is contiguous, or -1.
static int find_transposed_loop(Context *context, const Op *generic, int vector) {
  ScalarList reads = op_reads(context, generic);
  FOR_EACH (read, reads) {
    if (type_bytes(read->type) != 4 || read->indices[0]->has_data || !count_gathers(context, generic, read, vector))
      continue;
    for (int loop = 0; loop < vector; loop++) {
      Expr *stride = expr_stride(context, read->indices[0], generic->domain.first + loop);
      bool is_dense = stride && (expr_is(stride, 1) || (expr_is(stride, 2) && reads.count == 2));
      if (is_dense && generic->domain.extents[loop]->bounds.max >= TRANSPOSED_ROWS / 2) return loop;
    }
  }
  return -1;
}

static void schedule_map(Context *context, const Op *generic, Schedule *schedule) {
  VariableSet selectors = find_selector_loops(context, generic);
  for (int loop = 0; loop < generic->domain.count; loop++) {
    if (uses_loop(selectors, generic, loop))
      schedule->unroll[loop] = (int)max_of(generic->domain.extents[loop]->bounds.max, 1);
  }
  if (selectors || schedule->vector_loop < 0 || scalar_cycles(context, generic_store(generic)->value) > 32) return;
  schedule->transposed_loop = find_transposed_loop(context, generic, schedule->vector_loop);
  if (schedule->transposed_loop >= 0) {
    schedule->unroll[schedule->transposed_loop] = TRANSPOSED_ROWS;
  } else if (match_quantizer(generic_store(generic)->value, &(Quantizer){0})) {
    schedule->unroll[schedule->vector_loop] = PACKED_VECTORS;
  }
}

// Whether data picks where whole vectors are read or stored. Finding that place costs more than moving one vector.
static bool moves_rows_by_data(Context *context, const Op *generic, int vector) {
  ExprList exprs = op_exprs(context, generic);
  FOR_EACH (expr, exprs) {
    if (expr->has_data && has_unit_stride(context, expr, generic->domain.first + vector))
      return scalar_cycles(context, generic_store(generic)->value) < 32;
  }
  return false;
}

Schedule choose_schedule(Context *context, const Machine *machine, const Op *generic) {
  const Domain *domain = &generic->domain;
  Schedule schedule = {.vector_loop = generic_vector_loop(generic), .row_loop = -1, .transposed_loop = -1};
  for (int loop = 0; loop < domain->count; loop++) schedule.unroll[loop] = 1;
  schedule.lanes = machine_lanes(machine, generic_reduces(generic) ? generic->accumulators.items[0].update->type
                                                                   : generic_store(generic)->target->type);
  if (schedule.vector_loop >= 0 && !generic_reduces(generic) &&
      moves_rows_by_data(context, generic, schedule.vector_loop)) {
    schedule.unroll[schedule.vector_loop] = VECTORS_PER_INDEX;
  }
  OuterProduct product;
  if (match_outer_product(generic, &product) && columns_are_vectors(context, generic, &product)) {
    schedule_outer_product(context, machine, generic, &product, &schedule);
  } else if (reduces_across_lanes(context, generic)) {
    schedule.vector_loop = domain->count - 1;
    schedule.unroll[schedule.vector_loop] = PARTIAL_SUMS;
    return schedule;
  } else if (generic_reduces(generic)) {
    schedule_window(context, machine, generic, &schedule);
  } else if (generic->opcode == OP_UPDATE) {
    if (schedule.vector_loop >= 0 && domain->count > domain->parallel_count &&
        typical_stride(context, store_offset(context, generic_store(generic)), domain->first + schedule.vector_loop) !=
            1) {
      schedule.unroll[schedule.vector_loop] = 1;
      schedule.vector_loop = -1;  // Each step would scatter what the next has to gather.
    }
  } else {
    schedule_map(context, generic, &schedule);
  }
  int64_t longest = schedule.vector_loop < 0 ? 1 : domain->extents[schedule.vector_loop]->bounds.max;
  while (schedule.lanes > 1 && schedule.lanes / 2 >= longest) schedule.lanes /= 2;
  return schedule;
}

typedef struct {
  Context *context;
  SegmentList segments;
  Expr *end;  // Of the segments so far.
  int width;  // Of one iteration that is not unrolled.
} Cover;

static void cover(Cover *covered, Expr *trips, int unroll, bool is_masked) {
  Context *context = covered->context;
  if (trips->bounds.max < 1 || unroll < 1) return;
  LIST_PUSH(&context->scratch, &covered->segments, (Segment){covered->end, trips, unroll, is_masked});
  covered->end = expr_add(context, covered->end, expr_scale(context, trips, (int64_t)unroll * covered->width));
}

static void cover_times(Cover *covered, int64_t trips, int64_t unroll, bool is_masked) {
  cover(covered, expr_constant(covered->context, trips), (int)unroll, is_masked);
}

// Tiles of two heights that differ by one, so that none is too short to keep the machine busy.
static void cover_evenly(Cover *covered, int64_t extent, int unroll, bool peel) {
  int64_t tiles = ceil_divide(max_of(extent, 1), unroll), height = extent / tiles, taller = extent % tiles;
  int64_t peeled = peel && tiles > 1;
  cover_times(covered, peeled, height + (taller > 0), false);
  cover_times(covered, taller - (peeled && taller), height + 1, false);
  cover_times(covered, tiles - taller - peeled - (peeled && !taller), height, false);
  cover_times(covered, peeled, height, false);
}

static Expr *steps_left(const Cover *covered, Expr *extent, int step, bool rounds_up) {
  Context *context = covered->context;
  Expr *left = expr_subtract(context, extent, covered->end);
  return (rounds_up ? expr_ceil_divide : expr_divide)(context, left,
                                                      expr_constant(context, (int64_t)step * covered->width));
}

// Tiles of `unroll` and of one less, which add up to any extent that is long enough, and then a ladder of short ones.
static void cover_unknown(Cover *covered, Expr *extent, int unroll, bool are_rows) {
  Context *context = covered->context;
  bool is_long = extent->bounds.min >= (int64_t)(unroll - 1) * (unroll - 2);
  if (are_rows && unroll > 2 && (is_long || unroll <= LONGEST_RUNG + 1)) {
    Expr *surplus =
        expr_subtract(context, extent, expr_scale(context, steps_left(covered, extent, unroll, true), unroll - 1));
    cover(covered, is_long ? surplus : expr_max(context, surplus, expr_constant(context, 0)), unroll, false);
    unroll--;
    cover(covered, steps_left(covered, extent, unroll, false), unroll, false);
    if (is_long) return;
  } else {
    cover(covered, steps_left(covered, extent, unroll, false), unroll, false);
  }
  for (int step = LONGEST_RUNG; step > 0; step /= 2) {
    if (step < unroll) cover(covered, steps_left(covered, extent, step, false), step, false);
  }
}

SegmentList schedule_segments(Context *context, const Op *generic, const Schedule *schedule, int loop, bool peel) {
  Expr *extent = generic->domain.extents[loop];
  int unroll = schedule->unroll[loop], lanes = schedule->lanes;
  bool is_vector = loop == schedule->vector_loop;
  Cover covered = {context, {0}, expr_constant(context, 0), is_vector ? lanes : 1};
  if (!is_vector && expr_is_constant(extent) && loop != schedule->transposed_loop) {
    cover_evenly(&covered, extent->value, unroll, peel);
  } else if (!is_vector) {
    cover_unknown(&covered, extent, unroll, loop == schedule->row_loop && schedule->columns);
  } else if (expr_is_constant(extent)) {
    int64_t step = (int64_t)unroll * lanes;
    cover_times(&covered, extent->value / step, unroll, false);
    cover_times(&covered, 1, ceil_divide(extent->value % step, lanes), extent->value % lanes);
  } else if (schedule->columns) {
    bool is_one_panel = extent->bounds.max <= (int64_t)unroll * lanes;
    cover(&covered, is_one_panel ? expr_constant(context, 1) : steps_left(&covered, extent, unroll, true), unroll,
          true);
  } else {
    cover(&covered, steps_left(&covered, extent, unroll, false), unroll, false);
    cover(&covered, steps_left(&covered, extent, 1, true), 1, true);
  }
  return covered.segments;
}
