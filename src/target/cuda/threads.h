// Builds the program of one thread. Copy a Threads to keep its place: entering a loop moves only the copy.
#pragma once

#include "ir/builder.h"

enum { WARP_THREADS = 32, MAX_BLOCK_THREADS = 256 };

typedef struct {
  Builder builder;  // For the innermost block so far.
  int depth;        // The number of variables in scope.
  int count;
  Expr *thread;
} Threads;

// Appends `count` threads to a kernel whose domain is complete. Each may use all 255 registers.
Threads threads_begin(Context *context, Function *function, Op *kernel, int count);
// Enters a loop, and gives its variable.
Expr *threads_enter_loop(Threads *threads, Expr *extent);
void threads_enter_if(Threads *threads, Expr *condition);
void threads_barrier(Threads *threads);
// A statement of one store.
void threads_assign(Threads *threads, Value *target, Expr *index, Scalar *value);
// `value` as it is at this point, in a register of its own. It has no lanes.
Scalar *threads_keep(Threads *threads, Scalar *value);

static inline Expr *vector_lane(Context *context, int64_t width) {
  return expr_variable(context, LANE_VARIABLE, expr_constant(context, width));
}

// False means "not proven".
static inline bool is_multiple(const Expr *expr, int64_t power_of_two) {
  return !(expr_possible_bits(expr) & (uint64_t)(power_of_two - 1));
}
