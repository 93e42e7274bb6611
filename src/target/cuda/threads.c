#include "target/cuda/threads.h"

#include <assert.h>

Threads threads_begin(Context *context, Function *function, Op *kernel, int count) {
  assert(count % WARP_THREADS == 0 && count <= MAX_BLOCK_THREADS);
  Builder outside = {context, function, &kernel->body, kernel->location};
  Op *op = build_op(&outside, OP_THREADS);
  op->domain = (Domain){kernel->domain.count, 1, 1, {expr_constant(context, count)}};
  return (Threads){builder_within(&outside, op), kernel->domain.count + 1, count,
                   domain_variable(context, &op->domain, 0)};
}

Expr *threads_enter_loop(Threads *threads, Expr *extent) {
  Expr *variable = expr_variable(threads->builder.context, threads->depth, extent);
  if (!expr_is(extent, 1)) threads->builder = build_for(&threads->builder, threads->depth++, extent);
  return variable;
}

void threads_enter_if(Threads *threads, Expr *condition) {
  if (!expr_always_holds(threads->builder.context, condition))
    threads->builder = build_if_holds(&threads->builder, threads->depth++, condition);
}

void threads_barrier(Threads *threads) {
  build_op(&threads->builder, threads->count > WARP_THREADS ? OP_BARRIER : OP_WARP_BARRIER);
}

void threads_assign(Threads *threads, Value *target, Expr *index, Scalar *value) {
  op_add_store(threads->builder.context, build_op(&threads->builder, OP_ASSIGN), target, index, value, NULL);
}

Scalar *threads_keep(Threads *threads, Scalar *value) {
  Context *context = threads->builder.context;
  Value *kept = build_register(&threads->builder, value->type, 1);
  Expr *zero = expr_constant(context, 0);
  threads_assign(threads, kept, zero, value);
  return scalar_read(context, kept, &zero);
}
