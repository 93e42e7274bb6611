// A step takes as long as its slowest part: the arithmetic, the reads of shared memory, the reads of the second-level
// cache, or a latency that too few blocks are there to hide. Large tiles move the fewest bytes, and small ones, slices
// and splits keep more multiprocessors and warps busy. The figures are in cycles, for one multiprocessor of an H100.
#include "target/cuda/product_tiling.h"

#include <math.h>

#include "support/integers.h"
#include "transform/common/generic.h"

enum {
  EPILOGUE_BYTES = 16 << 10,  // The most that it adds to the shared memory of the slots.
  SMALL_SLOT_BYTES = 8 << 10,
  SHARED_BYTES = 224 << 10,
  REGISTERS = 1 << 16,
  MAX_THREAD_REGISTERS = 240,
  SCHEDULERS = 4,
  MULTIPLY_ADDS_PER_CYCLE = 128,
  TENSOR_BYTES_PER_CYCLE = 2560,  // Products, times the bytes of a factor.
  SHARED_BYTES_PER_CYCLE = 128,
  CACHE_BYTES_PER_CYCLE = 48,
  ALL_CACHE_BYTES_PER_CYCLE = 4400,  // For the whole GPU.
  LOAD_CYCLES = 400,
  BARRIER_CYCLES = 50,
  LAUNCH_CYCLES = 2000,
  SPECIAL_CYCLES = 16,     // For each result of a thread, if the epilogue has a special function.
  PARTIAL_SUM_PASSES = 6,  // What storing and adding the parts of split sums costs, in reads of them.
  MIN_SHARED_DEPTH = 64,   // Shorter sums run in index order.
  MAX_PARTS = 8,
  MAX_MULTIPLY_ADDS = 1024,
  MAX_SPLITS = 64,
  TIER_COUNT = 3,
  TIER_FACTOR = 16,
};

typedef struct {
  const Machine *machine;
  const Product *product;
  Fetching fetchings[2];
  int vector_registers[2];  // What each vector that a thread fetches keeps alive.
  int64_t sizes[PRODUCT_AXES];
  bool has_special_epilogue;
} Problem;

static int64_t factor_bytes(const Tiling *tiling) { return type_bytes(tiling->multiplier.types[0]); }

static int64_t slot_bytes(const Tiling *tiling) {
  return (tiling->multiplier.shape[0] + tiling->multiplier.shape[1]) * tiling->depth * factor_bytes(tiling);
}

static int64_t warp_extent(const Tiling *tiling, int axis) {
  return tiling->multiplier.shape[axis] / tiling->multiplier.warps[axis];
}

static int64_t step_count(const Problem *problem, const Tiling *tiling) {
  return ceil_divide(problem->sizes[PRODUCT_DEPTH], tiling->depth * tiling->splits);
}

static int64_t vectors_in_step(const Problem *problem, const Tiling *tiling, int operand) {
  return ceil_divide(tiling->multiplier.shape[operand] * tiling->depth,
                     (int64_t)multiplier_threads(&tiling->multiplier) * problem->fetchings[operand].vectors.width);
}

// The bytes of both operands that each lane reads for one step of the sum, on average.
static double lane_bytes(const Tiling *tiling) {
  double rows = (double)warp_extent(tiling, 0), columns = (double)warp_extent(tiling, 1);
  return (tiling->multiplier.uses_tensor_cores ? (rows + columns) / WARP_THREADS : rows / 4 + columns / 8) *
         (double)factor_bytes(tiling);
}

// The sums, two sets of fragments, the fetches, and a few more for addresses.
static int64_t thread_registers(const Problem *problem, const Tiling *tiling) {
  const Multiplier *multiplier = &tiling->multiplier;
  int64_t sums = warp_extent(tiling, 0) * warp_extent(tiling, 1) / WARP_THREADS;
  // With no loop to hold them back, multiply-adds may all be moved behind the last load.
  bool loads_all = !multiplier->uses_tensor_cores && step_count(problem, tiling) == 1;
  int64_t depth = (loads_all ? tiling->depth : 2 * multiplier_depth(multiplier)) / multiplier->slices;
  int64_t count =
      (sums * type_bytes(multiplier_sum_type(multiplier)) + (int64_t)(lane_bytes(tiling) * (double)depth)) / 4;
  for (int i = 0; i < 2; i++) count += vectors_in_step(problem, tiling, i) * problem->vector_registers[i];
  return count + 24;
}

// Of each thread in a step.
static double fetch_instructions(const Problem *problem, const Tiling *tiling) {
  int64_t count = 0;
  for (int i = 0; i < 2; i++) count += vectors_in_step(problem, tiling, i) * (2 + problem->vector_registers[i]);
  return (double)count;
}

// If nothing were waited for.
static double step_cycles(const Problem *problem, const Tiling *tiling, double busy_cores) {
  const Multiplier *multiplier = &tiling->multiplier;
  double products = (double)(multiplier->shape[0] * multiplier->shape[1] * tiling->depth);
  double threads = multiplier_threads(multiplier);
  double issued = fetch_instructions(problem, tiling) * threads / WARP_THREADS / SCHEDULERS;
  double shared = threads * lane_bytes(tiling) * (double)tiling->depth / (double)multiplier->slices;
  // Multiply-adds read each value in several lanes, some of which share a pass.
  if (!multiplier->uses_tensor_cores) shared *= 0.75;
  double arithmetic = multiplier->uses_tensor_cores ? products * (double)factor_bytes(tiling) / TENSOR_BYTES_PER_CYCLE
                                                    : products / MULTIPLY_ADDS_PER_CYCLE;
  double parts[] = {arithmetic + issued / 2, (shared + (double)slot_bytes(tiling)) / SHARED_BYTES_PER_CYCLE,
                    (double)slot_bytes(tiling) / fmin(CACHE_BYTES_PER_CYCLE, ALL_CACHE_BYTES_PER_CYCLE / busy_cores)};
  // They overlap, but never quite.
  return fmax(fmax(parts[0], parts[1]), parts[2]) + (parts[0] + parts[1] + parts[2]) / 8;
}

static double total_cycles(const Problem *problem, const Tiling *tiling) {
  const Multiplier *multiplier = &tiling->multiplier;
  const int64_t *sizes = problem->sizes;
  double blocks = (double)sizes[PRODUCT_BATCH] * (double)tiling->splits, cores = problem->machine->cores;
  for (int axis = 0; axis < 2; axis++) blocks *= (double)ceil_divide(sizes[axis], multiplier->shape[axis]);
  int64_t steps = step_count(problem, tiling), threads = multiplier_threads(multiplier);
  int64_t resident = min_of(SHARED_BYTES / (min_of(tiling->slots, steps) * slot_bytes(tiling)),
                            REGISTERS / (threads * thread_registers(problem, tiling)));
  double turns = ceil(blocks / cores), waves = ceil(turns / (double)resident);
  double sums = (double)(multiplier->shape[0] * multiplier->shape[1]);
  double work =
      (double)steps * step_cycles(problem, tiling, fmin(blocks, cores)) + sums * (double)(2 + multiplier->slices) / 16;
  bool is_asynchronous = problem->fetchings[0].is_asynchronous && problem->fetchings[1].is_asynchronous;
  double waits = 2 * LOAD_CYCLES + (double)steps * (BARRIER_CYCLES + fetch_instructions(problem, tiling));
  if (problem->has_special_epilogue) waits += SPECIAL_CYCLES * sums / (double)threads;
  double latency = (double)steps * LOAD_CYCLES / (is_asynchronous ? (double)(tiling->slots - 1) : 1);
  double cycles = fmax(turns * work, waves * latency) + waves * waits;
  if (tiling->splits == 1) return cycles;
  return cycles + LAUNCH_CYCLES +
         PARTIAL_SUM_PASSES * blocks * sums * type_bytes(multiplier_sum_type(multiplier)) / ALL_CACHE_BYTES_PER_CYCLE;
}

// Halves the longer side of each warp's part. False if it gets too small for an instruction.
static bool arrange_warps(Tiling *tiling, int64_t count) {
  Multiplier *multiplier = &tiling->multiplier;
  multiplier->warps[0] = multiplier->warps[1] = 1;
  for (; count > 1; count /= 2) multiplier->warps[warp_extent(tiling, 1) >= warp_extent(tiling, 0)] *= 2;
  return warp_extent(tiling, 0) >= 16 && warp_extent(tiling, 1) >= 8;
}

// A step is unrolled whole. Longer ones gain little, and cost time to compile and room in the instruction cache.
static bool is_too_much_code(const Tiling *tiling) {
  const Multiplier *multiplier = &tiling->multiplier;
  int64_t products = multiplier->shape[0] * multiplier->shape[1] * tiling->depth / multiplier_threads(multiplier);
  return tiling->depth > MAX_PARTS * multiplier_depth(multiplier) ||
         (!multiplier->uses_tensor_cores && products > MAX_MULTIPLY_ADDS);
}

// Gives the tiling its slots, if it can be built at all.
static bool complete(const Problem *problem, Tiling *tiling) {
  int64_t least = multiplier_depth(&tiling->multiplier), length = problem->sizes[PRODUCT_DEPTH];
  int64_t steps = step_count(problem, tiling), bytes = slot_bytes(tiling);
  if (tiling->depth < least || (tiling->depth > least && tiling->depth >= 2 * length)) return false;
  if (is_too_much_code(tiling) || (tiling->splits - 1) * steps * tiling->depth >= length) return false;
  tiling->slots = min_of((problem->machine->block_bytes - EPILOGUE_BYTES) / bytes, bytes > SMALL_SLOT_BYTES ? 4 : 6);
  if (tiling->slots < 3) return false;
  if (expr_is_constant(problem->product->extents[PRODUCT_DEPTH])) tiling->slots = min_of(tiling->slots, steps + 1);
  int64_t registers = thread_registers(problem, tiling);
  tiling->reads_early = registers <= MAX_THREAD_REGISTERS - MAX_EARLY_REGISTERS;
  return registers <= MAX_THREAD_REGISTERS;
}

typedef struct {
  Tiling tiling;
  double cycles;
} Choice;

static void try_depths(const Problem *problem, Tiling tiling, Choice *best) {
  const Expr *length = problem->product->extents[PRODUCT_DEPTH];
  bool may_split = expr_is_constant(length) && length->value >= MIN_SHARED_DEPTH;
  for (tiling.depth = 4; tiling.depth * factor_bytes(&tiling) <= 512; tiling.depth *= 2) {
    for (tiling.splits = 1; tiling.splits <= (may_split ? MAX_SPLITS : 1); tiling.splits += 1 + tiling.splits / 4) {
      double cycles = complete(problem, &tiling) ? total_cycles(problem, &tiling) : INFINITY;
      if (cycles < best->cycles) *best = (Choice){tiling, cycles};
    }
  }
}

static Choice choose_tiling(const Problem *problem) {
  const Product *product = problem->product;
  Tiling tiling = {.multiplier = {{product->factors[0]->type, product->factors[1]->type}, product->uses_tensor_cores}};
  Multiplier *multiplier = &tiling.multiplier;
  int64_t most_slices = product->extents[PRODUCT_DEPTH]->bounds.max >= MIN_SHARED_DEPTH ? 4 : 1;
  Choice best = {.cycles = INFINITY};
  for (multiplier->shape[0] = 16; multiplier->shape[0] <= 256; multiplier->shape[0] *= 2) {
    for (multiplier->shape[1] = 8; multiplier->shape[1] <= 256; multiplier->shape[1] *= 2) {
      for (int64_t warps = SCHEDULERS; warps <= MAX_BLOCK_THREADS / WARP_THREADS; warps *= 2) {
        for (multiplier->slices = 1; multiplier->slices <= most_slices; multiplier->slices *= 2) {
          if (arrange_warps(&tiling, warps / multiplier->slices)) try_depths(problem, tiling, &best);
        }
      }
    }
  }
  return best;
}

// A fetch keeps a mask or an address; one of a window keeps its place in the image, and one that is no copy its values.
static int count_vector_registers(Context *context, const Matrix *matrix, Fetching fetching) {
  ScalarList nodes = scalar_nodes(context, matrix->element);
  int count = matrix->is_zero_padded[0] && matrix->is_zero_padded[1] ? 1 : 2;
  FOR_EACH (node, nodes) {
    count += node->opcode == SCALAR_GUARD;
    if (node->tensor && !fetching.is_asynchronous)
      count += 2 + (int)ceil_divide((int64_t)fetching.vectors.width * type_bytes(node->type), 4);
  }
  return count;
}

static int64_t value_with_unit_symbols(Context *context, Expr *extent) {
  ExprList symbols = expr_symbols(context, extent);
  FOR_EACH (symbol, symbols)
    extent = rewrite_expr(&(Rewriter){.context = context, .symbol = symbol, .symbol_value = expr_constant(context, 1)},
                          extent);
  return max_of(expr_estimate(extent), 1);
}

// Symbolic rows and columns start small and grow from tier to tier, and so does the batch if nothing else can.
static void assume_sizes(Context *context, Problem *problem, int tier) {
  Expr *const *extents = problem->product->extents;
  bool has_static_tiles = expr_is_constant(extents[PRODUCT_ROWS]) && expr_is_constant(extents[PRODUCT_COLUMNS]);
  for (int axis = 0; axis < PRODUCT_AXES; axis++) {
    static const int64_t least[PRODUCT_AXES] = {16, 16, 256, 1};
    int64_t size = max_of(value_with_unit_symbols(context, extents[axis]), least[axis]);
    for (int i = 0; i < tier && (axis != PRODUCT_BATCH || has_static_tiles); i++)
      size = saturating_multiply(size, TIER_FACTOR);
    problem->sizes[axis] = max_of(min_of(size, extents[axis]->bounds.max), 1);
  }
}

static double result_count(const Problem *problem) {
  return (double)problem->sizes[PRODUCT_BATCH] * (double)problem->sizes[PRODUCT_ROWS] *
         (double)problem->sizes[PRODUCT_COLUMNS];
}

TilingList product_tilings(Context *context, const Machine *machine, const Product *product) {
  Problem problem = {
      .machine = machine, .product = product, .has_special_epilogue = op_has_special_function(context, product->op)};
  Expr *const *extents = product->extents;
  for (int i = 0; i < 2; i++) {
    Matrix matrix = product_operand(context, product, i, expr_variable(context, 0, extents[PRODUCT_BATCH]));
    problem.fetchings[i] = stage_examine(context, &matrix);
    problem.vector_registers[i] = count_vector_registers(context, &matrix, problem.fetchings[i]);
  }
  Expr *results =
      expr_product(context, 3, (Expr *[]){extents[PRODUCT_BATCH], extents[PRODUCT_ROWS], extents[PRODUCT_COLUMNS]});
  TilingList tilings = {0};
  double smaller = 0;
  for (int tier = 0; tier < TIER_COUNT; smaller = result_count(&problem), tier++) {
    assume_sizes(context, &problem, tier);
    if (result_count(&problem) == smaller) break;
    Choice choice = choose_tiling(&problem);
    choice.tiling.applies = expr_constant(context, 0);
    if (tier) {
      // Another kernel has to earn the time that it takes to compile.
      Tiling *last = &tilings.items[tilings.count - 1];
      if (last->splits == 1 && total_cycles(&problem, last) < 1.3 * choice.cycles) continue;
      double threshold = fmin(sqrt(smaller * result_count(&problem)), MAX_EXTENT);
      Expr *is_smaller = expr_subtract(context, expr_constant(context, (int64_t)threshold), results);
      last->applies = expr_min(context, last->applies, is_smaller);
      choice.tiling.applies = expr_condition_not(context, is_smaller);
    }
    LIST_PUSH(&context->scratch, &tilings, choice.tiling);
  }
  return tilings;
}
