// What a model keeps from one run to the next. Its runs take turns, and one that fails changes nothing.
#pragma once

#include "api/turns.h"
#include "ir/module.h"
#include "runtime/workspace.h"

typedef struct {
  TensorShape shape;
  int64_t bytes;
  char *present, *next;
} StateTensor;

// For the last `count` inputs and outputs of a plan. With none, runs take no turns.
typedef struct {
  int count;
  StateTensor *tensors;
  Turns turns;
} State;

// Zeroed tensors for the module's state ports, which live in `arena`. Call it before any pass.
void state_create(Arena *arena, const Module *module, State *state);
// Sets the shapes of the state's inputs, before the workspace is bound.
void state_describe(const State *state, Workspace *workspace);
// Waits for the run's turn and sets the state's ports, before the workspace is placed. Fails only if the run is
// cancelled, and then there is nothing to release.
MUST_USE bool state_acquire(State *state, Workspace *workspace, Failure *failure);
void state_release(State *state, bool keeps_changes);
