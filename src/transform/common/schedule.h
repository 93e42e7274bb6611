// How a generic over flat buffers uses the vector registers: which loop runs across the lanes, and how many iterations
// of each loop are done at once. Matrix products, convolutions, windows and maps differ only in these numbers.
#pragma once

#include "transform/common/contraction.h"

typedef struct {
  int vector_loop;  // A parallel loop, the last reduction loop, or -1 for none.
  int lanes;
  int unroll[MAX_LOOPS];  // In vectors for the vector loop. Of the other reduction loops, only the last is unrolled.
  int row_loop;           // The unrolled parallel loop whose iterations share loads, or -1.
  int transposed_loop;    // Unrolled in powers of two, so that neighbouring gathers become a transposition; or -1.
  Scalar *columns;        // Of an outer product; otherwise NULL.
  Scalar *panels;         // The read that the columns come from, or NULL.
  bool joins_steps;       // The unrolled steps of an outer product share their loads, and so are one statement.
} Schedule;

Schedule choose_schedule(Context *context, const Machine *machine, const Op *generic);
// Whether a register tile would load its columns as whole vectors, or has nothing better to do.
bool columns_are_vectors(Context *context, const Op *generic, const OuterProduct *product);

// One iteration of the loops built so far.
typedef struct {
  Builder builder;
  int depth;                // The number of loops around it.
  Expr *starts[MAX_LOOPS];  // The first point's value of each of the generic's variables.
  int unroll[MAX_LOOPS];
  bool is_masked;
} Tile;

// A stretch of a loop: `trips` iterations from `start`, each `unroll` (vectors) long.
typedef struct {
  Expr *start, *trips;
  int unroll;
  bool is_masked;  // Its lanes may pass the end.
} Segment;

typedef LIST(Segment) SegmentList;

// The stretches that cover a loop. With `peel`, the first and last iterations have stretches of their own, so that the
// guards of a padded window fold away.
SegmentList schedule_segments(Context *context, const Op *generic, const Schedule *schedule, int loop, bool peel);
