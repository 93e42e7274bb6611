#include "runtime/state.h"

#include <stdlib.h>
#include <unistd.h>

#include "support/cancel.h"
#include "support/integers.h"

enum { ALIGNMENT = 16 };

// A static size is in its slot from the start.
static size_t room_for(const Signature *signature, int tensor) {
  Slot bytes = signature->inputs[signature->input_count - signature->state.count + tensor].bytes;
  return (size_t)round_up(signature->sizes.initial_slots[bytes], ALIGNMENT);
}

bool state_create(State *state, const Signature *signature, Failure *failure) {
  int count = signature->state.count;
  if (!count) return true;
  size_t bytes = 0;
  for (int i = 0; i < count; i++) bytes += room_for(signature, i);
  for (int i = 0; i < COUNT_OF(state->copies); i++) {
    state->copies[i] = calloc(1, bytes + 1);
    if (!state->copies[i]) return failure_out_of_memory(failure, bytes, "the model's state");
  }
  return !signature->state.ends_in_key ||
         !getentropy(state->copies[0] + bytes - room_for(signature, count - 1), sizeof(uint64_t)) ||
         failure_report(failure, "expected a seed for random numbers from the system, found none");
}

void state_destroy(State *state) {
  for (int i = 0; i < COUNT_OF(state->copies); i++) free(state->copies[i]);
}

void state_describe(const Signature *signature, TensorShape *shapes) {
  int count = signature->state.count;
  for (int i = 0; i < count; i++) shapes[signature->input_count - count + i] = signature->state.shapes[i];
}

bool state_acquire(State *state, Workspace *workspace, Failure *failure) {
  const Signature *signature = &workspace->plan->signature;
  int count = signature->state.count;
  if (!count) return true;
  if (!turn_begin(&state->turns, workspace->cancel)) return failure_report(failure, CANCELLED_MESSAGE);
  size_t offset = 0;
  for (int i = 0; i < count; offset += room_for(signature, i++)) {
    workspace->inputs[signature->input_count - count + i] = state->copies[state->present] + offset;
    workspace->outputs[signature->output_count - count + i] = state->copies[!state->present] + offset;
  }
  return true;
}

void state_release(State *state, bool keeps_changes) {
  if (!state->copies[0]) return;
  state->present ^= keeps_changes;  // One store, so that a forked child gets all of a run's changes, or none.
  turn_end(&state->turns);
}
