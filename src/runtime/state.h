// What a model keeps from one run to the next. Its runs take turns, and one that fails changes nothing.
#pragma once

#include "runtime/turns.h"
#include "runtime/workspace.h"

// Zeroed, it is that of a signature without state, whose runs take no turns.
typedef struct {
  char *copies[2];  // Each has all the tensors. A run reads one and writes the other.
  int present;
  Turns turns;
} State;

// Destroy it after a failure too.
MUST_USE bool state_create(State *state, const Signature *signature, Failure *failure);
void state_destroy(State *state);

// Sets the state's own among the shapes of all the inputs.
void state_describe(const Signature *signature, TensorShape *shapes);
// Waits for the run's turn and sets the state's ports, before the workspace is placed. Fails only if the run is
// cancelled, and then there is nothing to release.
MUST_USE bool state_acquire(State *state, Workspace *workspace, Failure *failure);
void state_release(State *state, bool keeps_changes);
