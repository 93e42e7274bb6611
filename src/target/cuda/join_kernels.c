// Makes one launch of neighbouring kernels that are each too small to need more than a block, such as the gates of a
// recurrent step. A launch takes longer than such work does.
#include "target/cuda/pipeline.h"
#include "transform/common/contraction.h"

enum { MOST_POINTS = 2048, MOST_JOINED = 16 };

static bool is_small_kernel(Context *context, const Op *kernel) {
  if (kernel->opcode != OP_KERNEL || kernel->domain.count || kernel->body.count != 1) return false;
  const Op *op = kernel->body.items[0];
  // Products and attention have generators of their own.
  return op->accumulators.count <= 1 && !match_outer_product(op, &(OuterProduct){0}) &&
         generic_point_count(context, op)->bounds.max <= MOST_POINTS;
}

// A kernel that may yet take in others, and the checks that wait for it. They can, since kernels clamp their indices.
typedef struct {
  Op *kernel;
  Block checks;
  int tensor_count;  // At most.
} Run;

static void end_run(Context *context, Run *run, Block *block) {
  if (run->kernel) LIST_PUSH(&context->arena, block, run->kernel);
  FOR_EACH (check, run->checks) LIST_PUSH(&context->arena, block, check);
  *run = (Run){0};
}

static void extend_run(Context *context, Run *run, Op *next) {
  Op *kernel = run->kernel;
  if (!kernel) {
    run->kernel = next;
    return;
  }
  LIST_PUSH(&context->arena, &kernel->body, next->body.items[0]);
  kernel->expr = expr_add(context, kernel->expr, next->expr);
  kernel->location = location_join(context, kernel->location, next->location);
}

static void join_block(Context *context, Function *function, Block *block) {
  Block ops;
  rebuild_block(context, function, block, &ops);
  Run run = {0};
  FOR_EACH (op, ops) {
    if (op->opcode == OP_LOOP) join_block(context, function, &op->body);
    if (is_small_kernel(context, op)) {
      int tensor_count = op_used_values(context, op).count;
      if (run.kernel && (run.kernel->body.count == MOST_JOINED || run.tensor_count + tensor_count > MAX_JOINED_TENSORS))
        end_run(context, &run, block);
      run.tensor_count += tensor_count;
      extend_run(context, &run, op);
    } else if (run.kernel && op->opcode == OP_CHECK) {
      LIST_PUSH(&context->scratch, &run.checks, op);
    } else {
      if (op->opcode != OP_BUFFER || op->operands.count) end_run(context, &run, block);
      LIST_PUSH(&context->arena, block, op);
    }
  }
  end_run(context, &run, block);
}

static void join_kernels(Context *context, Function *function, const Machine *machine) {
  (void)machine;
  join_block(context, function, &function->setup);
  join_block(context, function, &function->body);
}

const Pass join_kernels_pass = {"join-kernels", LEVEL_TILE, join_kernels};
