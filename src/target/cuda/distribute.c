// Turns each kernel into blocks of threads. A kernel of one op gets its grid here. A group has its grid already, and
// its ops follow one another within the block.
#include "support/integers.h"
#include "target/cuda/attention.h"
#include "target/cuda/pipeline.h"
#include "target/cuda/product.h"
#include "target/cuda/spread.h"
#include "target/cuda/transpose.h"
#include "transform/common/generic.h"

static void distribute_group(Context *context, Function *function, Op *kernel, Block ops) {
  int count = WARP_THREADS;
  FOR_EACH (op, ops) {
    if (op->opcode == OP_BUFFER) {
      // A kernel has one amount of shared memory for all sizes.
      Expr **length = op->result->shape.extents;
      *length = expr_constant(context, (*length)->bounds.max);
      LIST_PUSH(&context->arena, &kernel->body, op);
    }
    if (op->stores.count) count = (int)max_of(count, spread_useful_threads(context, op));
  }
  Threads threads = threads_begin(context, function, kernel, count);
  FOR_EACH (op, ops) {
    if (!op->stores.count) continue;
    spread_over_block(threads, op);
    if (op_index < ops.count - 1) threads_barrier(&threads);
  }
}

static void distribute_kernel(Context *context, Function *function, const Machine *machine, Op *kernel) {
  Block ops;
  rebuild_block(context, function, &kernel->body, &ops);
  if (ops.count > 1) {
    distribute_group(context, function, kernel, ops);
  } else if (!attention_over_grid(context, function, machine, kernel, ops.items[0]) &&
             !transpose_over_grid(context, function, kernel, ops.items[0])) {
    spread_over_grid(context, function, kernel, ops.items[0]);
  }
}

static void distribute_block(Context *context, Function *function, const Machine *machine, Block *block) {
  Block ops;
  Builder builder = rebuild_block(context, function, block, &ops);
  FOR_EACH (op, ops) {
    Product product;
    if (op->opcode == OP_KERNEL && op->body.count == 1 &&
        product_match(context, machine, op->body.items[0], &product)) {
      builder.location = op->location;
      product_build(&builder, machine, &product, op->expr);
      continue;
    }
    if (op->opcode == OP_LOOP) distribute_block(context, function, machine, &op->body);
    if (op->opcode == OP_KERNEL) distribute_kernel(context, function, machine, op);
    LIST_PUSH(&context->arena, block, op);
  }
}

static void distribute(Context *context, Function *function, const Machine *machine) {
  distribute_block(context, function, machine, &function->setup);
  distribute_block(context, function, machine, &function->body);
  function->level = LEVEL_VECTOR;
}

const Pass distribute_pass = {"distribute", LEVEL_TILE, distribute};
