// Cuts generics into tasks for the threads, and outer products also into blocks for the caches. No reduction is ever
// shared between tasks.
#include <math.h>

#include "support/integers.h"
#include "transform/common/cost.h"
#include "transform/common/quotients.h"
#include "transform/common/schedule.h"
#include "transform/passes.h"
#include "transform/tile/loop_nest.h"
#include "transform/tile/tile_product.h"

enum { MIN_UPDATE_COLUMNS = 64 };  // Each task of a scatter walks all the indices.

// Strips the loop at which the work reaches a task's worth, and all the loops outside it.
static void share_out(LoopNest *nest, const Machine *machine, const CostModel *model) {
  const Op *op = nest->generic;
  Schedule schedule = choose_schedule(nest->builder.context, machine, op);
  int64_t extents[MAX_LOOPS] = {0};
  for (int loop = 0; loop < op->domain.count; loop++)
    extents[loop] = max_of(expr_estimate(op->domain.extents[loop]), 1);
  double cycles = cost_cycles(model, extents);
  for (int loop = 0; loop < op->domain.parallel_count; loop++) {
    bool is_vector = loop == schedule.vector_loop;
    if (loop > 0 && !is_vector && loop != schedule.transposed_loop && schedule.unroll[loop] > 1) return;
    cycles /= (double)extents[loop];
    int64_t multiple = (int64_t)schedule.unroll[loop] * (is_vector ? schedule.lanes : 1);
    int64_t size = (int64_t)fmin(ceil(TASK_CYCLES / fmax(cycles, 1e-3)), (double)MAX_EXTENT);
    if (is_vector && op->opcode == OP_UPDATE) size = max_of(size, MIN_UPDATE_COLUMNS);
    nest_strip(nest, loop, is_vector ? round_up(size, multiple) : even_strip(op->domain.extents[loop], size, multiple));
    if (cycles < 2 * TASK_CYCLES || multiple > 1) return;
  }
}

static bool is_done_in_panels(Context *context, const CostModel *model) {
  if (!model->is_outer_product) return false;
  return columns_are_vectors(context, model->generic, &model->product) ||
         (model->decode_cycles && !expr_is(outer_product_row_count(context, model->generic, &model->product), 1));
}

static bool has_panels(Context *context, const CostModel *model) {
  const Scalar *read = largest_plain_read(context, model->product.columns);
  return read && find_divisor(read_offset(context, read), model->generic->domain.first + model->product.vector_loop);
}

// Within a task's own loops, only packed weights still need cutting into their panels.
static void tile_nested(Context *context, Function *function, const Machine *machine, Block *block) {
  Block ops;
  Builder builder = rebuild_block(context, function, block, &ops);
  FOR_EACH (op, ops) {
    LoopNest nest = {builder, NULL, op};
    tile_nested(context, function, machine, &op->body);
    CostModel model = op->stores.count ? cost_model(context, machine, op) : (CostModel){0};
    if (is_done_in_panels(context, &model) && has_panels(context, &model)) {
      tile_product(&nest, &model);
    } else {
      nest_add(&nest, op);
    }
  }
}

static void tile_kernel(Context *context, Function *function, const Machine *machine, Op *kernel) {
  Block ops;
  Builder builder = rebuild_block(context, function, &kernel->body, &ops);
  FOR_EACH (op, ops) {
    LoopNest nest = {builder, NULL, op};
    tile_nested(context, function, machine, &op->body);
    if (op->stores.count) {
      CostModel model = cost_model(context, machine, op);
      bool is_small = !generic_point_count(context, op)->is_dynamic && cost_total_cycles(&model) < PARALLEL_CYCLES;
      if (ops.count == 1 && !is_small) nest.kernel = kernel;
      if (is_done_in_panels(context, &model)) {
        tile_product(&nest, &model);
        continue;
      }
      if (nest.kernel) share_out(&nest, machine, &model);
    }
    nest_add(&nest, nest.generic);
  }
}

static void tile_block(Context *context, Function *function, const Machine *machine, const Block *block) {
  FOR_EACH (op, *block) {
    if (op->opcode == OP_LOOP) tile_block(context, function, machine, &op->body);
    if (op->opcode == OP_KERNEL) tile_kernel(context, function, machine, op);
  }
}

static void tile_loops(Context *context, Function *function, const Machine *machine) {
  tile_block(context, function, machine, &function->setup);
  tile_block(context, function, machine, &function->body);
}

const Pass tile_loops_pass = {"tile-loops", LEVEL_TILE, tile_loops};
