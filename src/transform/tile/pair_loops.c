// Runs two like loops that need nothing of each other at once, each on a core of its own: the directions of a
// recurrence then take no hand-over for each step. What lies between the loops moves ahead of them, or behind.
#include "transform/common/contraction.h"
#include "transform/common/cost.h"
#include "transform/common/uses.h"
#include "transform/passes.h"
#include "transform/tile/fold_loops.h"

enum { MAX_OPS_BETWEEN = 24, MAX_ACCESSES = 256 };

// Without indices, of the whole buffer.
typedef struct {
  const Value *buffer;
  Expr *const *indices;
  bool writes;
} Access;

typedef LIST(Access) AccessList;

typedef struct {
  Context *context;
  const Machine *machine;
  Map weights;
} Pairer;

static void add_accesses(Context *context, AccessList *accesses, const Op *op) {
  ScalarList reads = op_reads(context, op);
  FOR_EACH (read, reads) LIST_PUSH(&context->scratch, accesses, (Access){read->tensor, read->indices, false});
  FOR_EACH (store, op->stores) LIST_PUSH(&context->scratch, accesses, (Access){store.target, store.indices, true});
  if (op->opcode == OP_CHECK) LIST_PUSH(&context->scratch, accesses, (Access){op->operands.items[0], NULL, false});
  FOR_EACH (inner, op->body) add_accesses(context, accesses, inner);
}

static bool conflict(Access a, Access b) {
  if (!(a.writes || b.writes) || buffer_storage(a.buffer) != buffer_storage(b.buffer)) return false;
  for (int i = 0; a.buffer == b.buffer && a.indices && b.indices && i < a.buffer->shape.rank; i++) {
    Interval left = a.indices[i]->bounds, right = b.indices[i]->bounds;
    if (left.max < right.min || right.max < left.min) return false;
  }
  return true;
}

static bool depends_on(Context *context, const Op *op, AccessList earlier) {
  AccessList accesses = {0};
  add_accesses(context, &accesses, op);
  if (accesses.count > MAX_ACCESSES || earlier.count > MAX_ACCESSES) return true;
  FOR_EACH (access, accesses) {
    FOR_EACH (other, earlier) {
      if (conflict(access, other)) return true;
    }
  }
  return false;
}

static Expr *step_work(Context *context, const Op *loop) {
  Expr *work = expr_constant(context, 0);
  FOR_EACH (op, loop->body) {
    if (op->opcode == OP_KERNEL) work = expr_add(context, work, op->expr);
  }
  return work;
}

// Its weights stay in one core's cache, and more cores would not share a step to any gain.
static bool suits_one_core(const Pairer *pairer, const Op *loop) {
  const Machine *machine = pairer->machine;
  double bytes = weight_bytes(pairer->context, &pairer->weights, loop),
         cycles = (double)expr_estimate(step_work(pairer->context, loop)) / machine_lanes(machine, TYPE_F32);
  return bytes > 0 && bytes <= 0.65 * (double)machine->l2_bytes && (machine->cores <= 2 || cycles < PARALLEL_CYCLES) &&
         cycles * (double)expr_estimate(loop->expr) >= PARALLEL_CYCLES;
}

static bool can_pair(const Pairer *pairer, const Op *loop) {
  return loop->opcode == OP_LOOP && loop_can_fold(loop, true) && suits_one_core(pairer, loop);
}

static void build_pair(Builder *builder, const Op *const loops[2]) {
  Context *context = builder->context;
  Op *kernel = build_op(builder, OP_KERNEL);
  kernel->domain = domain_of_shape(&(Shape){1, {expr_constant(context, 2)}});
  kernel->expr = expr_constant(context, 0);
  Builder within = builder_within(builder, kernel);
  Expr *is_second = expr_offset(context, domain_variable(context, &kernel->domain, 0), -1);
  for (int i = 0; i < 2; i++) {
    Builder task = build_if_holds(&within, 1, i ? is_second : expr_condition_not(context, is_second));
    fold_loop_into(&task, kernel, 2, loops[i]);
  }
}

// Gives how many of `ops`, which start with a loop, it has built in another order; 0 if that loop has no partner.
static int pair_with_next(const Pairer *pairer, Builder *builder, Block ops) {
  Context *context = pairer->context;
  const Op *first = ops.items[0];
  Block ahead = {0}, behind = {0};
  AccessList delayed = {0};
  add_accesses(context, &delayed, first);
  for (int i = 1; i < ops.count && i <= MAX_OPS_BETWEEN; i++) {
    Op *op = ops.items[i];
    bool waits = depends_on(context, op, delayed);
    if (op->opcode == OP_LOOP) {
      if (waits || op->expr != first->expr || step_work(context, op) != step_work(context, first) ||
          !can_pair(pairer, op))
        return 0;
      FOR_EACH (moved, ahead) LIST_PUSH(&context->arena, builder->block, moved);
      build_pair(builder, (const Op *[]){first, op});
      FOR_EACH (moved, behind) LIST_PUSH(&context->arena, builder->block, moved);
      return i + 1;
    }
    // Kernels may rely on a check, and buffers on a size, with no access in common.
    if (op->opcode == OP_BIND || (waits && op->opcode != OP_KERNEL) || (op->result && op->operands.count)) return 0;
    if (waits) add_accesses(context, &delayed, op);
    LIST_PUSH(&context->scratch, waits ? &behind : &ahead, op);
  }
  return 0;
}

static void pair_loops(Context *context, Function *function, const Machine *machine) {
  if (machine->cores < 2) return;
  Pairer pairer = {context, machine, find_weights(context, function)};
  Block ops;
  Builder builder = rebuild_block(context, function, &function->body, &ops);
  for (int i = 0; i < ops.count;) {
    Block rest = {ops.items + i, ops.count - i, 0};
    int taken = can_pair(&pairer, ops.items[i]) ? pair_with_next(&pairer, &builder, rest) : 0;
    if (!taken) LIST_PUSH(&context->arena, builder.block, ops.items[i]);
    i += taken ? taken : 1;
  }
}

const Pass pair_loops_pass = {"pair-loops", LEVEL_TILE, pair_loops};
