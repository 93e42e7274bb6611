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
// `value` as it is at this point, in a register of its own. It has no lanes.
Scalar *threads_keep(Threads *threads, Scalar *value);
