// Stores a tile of sums into global memory through any formula, in coalesced vectors.
#pragma once

#include "target/cuda/matrix.h"

typedef struct {
  Store store;  // Of the two matrix variables and any others in scope, with accumulator 0 for the sum.
  Expr *extents[2];
  Map early;  // From each read that is made already to its register.
} Epilogue;

enum { MAX_EARLY_REGISTERS = 48 };

// Optional: makes the formula's reads now, if so many registers hold them, so that the sums need not wait for them.
void epilogue_read_early(Threads *threads, Epilogue *epilogue, Layout layout, Expr *const origin[2]);

// `sums` has one scalar for each register of `layout`, whose third axis, if any, holds partial sums to add up. The tile
// is at `origin`, a multiple of its shape, and may hang over the end. It may pass through shared memory that earlier
// buffers had, so all threads must be done with those.
void epilogue_store(Threads *threads, const Epilogue *epilogue, Layout layout, Scalar *const *sums,
                    Expr *const origin[2]);
