// Brings tiles of a matrix from global memory into shared memory, and from there into registers.
//
// The matrix is a formula, so a transposition, the windows of a convolution and the decoding of narrow weights are all
// the same case. Where it is a plain read of aligned neighbours the copies are asynchronous, with padding as their
// mask; anything else is computed in registers on the way. The swizzle is searched for the one layout that reads it.
#pragma once

#include "target/cuda/matrix.h"

// The least that an asynchronous copy moves.
enum { MIN_COPY_BYTES = 4 };

typedef struct {
  Scalar *element;  // Of the two matrix variables, and of any others in scope. Guards protect its reads.
  Expr *extents[2];
  // Along which axes a tile that hangs over the end needs zeros there, as it does along a sum. Along the others it
  // repeats elements, which is cheaper; the matrix must then not be empty.
  bool is_zero_padded[2];
} Matrix;

// How a thread best reads a matrix, whatever the tile.
typedef struct {
  MatrixVectors vectors;
  bool is_asynchronous;
} Fetching;

Fetching stage_examine(Context *context, const Matrix *matrix);

typedef struct {
  Matrix matrix;
  Fetching fetching;
  Layout writer, shared;
  Value *buffer;  // Has several slots, each for one tile.
} Stage;

// Declares the shared memory for tiles that `reader` holds whole. That memory may be another buffer's before the first
// op that uses it and after the last, so a barrier belongs between two such lives.
Stage stage_create(Threads *threads, const Matrix *matrix, Layout reader, int64_t slots);
// The same for tiles of `shape` that are read one `part` at a time, so that no instruction spans two parts.
Stage stage_create_in_parts(Threads *threads, const Matrix *matrix, Layout part, const int64_t shape[2], int64_t slots);

// A tile on its way through registers. It has none if the copies are asynchronous.
typedef struct {
  ValueList registers;
  Expr *slot;
} Fetch;

// Starts to bring the tile at `origin`, a multiple of its shape, into a slot. It is there for all threads after
// stage_finish, stage_commit, a stage_await that covers it, and a barrier. Work before stage_finish hides the latency.
Fetch stage_fetch(Threads *threads, const Stage *stage, Expr *const origin[2], Expr *slot);
void stage_finish(Threads *threads, const Stage *stage, const Fetch *fetch);
// Makes a group of the fetches since the last one, and waits until at most the last `pending` groups are unfinished.
void stage_commit(Threads *threads);
void stage_await(Threads *threads, int64_t pending);

// The registers of `part`, which is the reader or a corner of it, when that is moved to `origin` within the tile.
Scalar **stage_load(Threads *threads, const Stage *stage, Layout part, const int64_t origin[2], Expr *slot);
