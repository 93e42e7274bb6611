// What Loop, Scan and SequenceMap share: trips that carry tensors and containers, and stack further tensors.
#pragma once

#include "import/onnx/node.h"

enum { MAX_UNROLLED_TRIPS = 1024 };

typedef struct {
  Builder *builder;
  Expr *number;
  Value **arguments;
  // To be filled in: the next carried values and then those to stack, and whether to go on, if that can be false.
  Value **yields, *condition;
} Trip;

typedef struct {
  Expr *trip_count;  // As in Repetition.
  Value *condition;
  ValueList initial;
  int yield_count;
  bool (*build_trip)(Node *node, const void *state, Trip *trip);  // Called any number of times.
  const void *state;
} Iteration;

// There is a result for each yield.
MUST_USE bool iteration_build(Node *node, Builder *builder, const Iteration *iteration, Value **results);
