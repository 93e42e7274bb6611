#include "api/state.h"

#include "support/cancel.h"
#include "support/fork.h"

void state_create(Arena *arena, const Module *module, State *state) {
  int count = module->state_count;
  *state = (State){.count = count, .tensors = NEW_ARRAY(arena, StateTensor, count)};
  for (int i = 0; i < count; i++) {
    const Value *value = module->function->inputs.items[module->function->inputs.count - count + i].value;
    int64_t *extents = NEW_ARRAY(arena, int64_t, value->shape.rank), bytes = type_bytes(value->type);
    for (int j = 0; j < value->shape.rank; j++) bytes *= extents[j] = value->shape.extents[j]->value;
    state->tensors[i] = (StateTensor){
        {value->shape.rank, extents}, bytes, NEW_ARRAY(arena, char, bytes), NEW_ARRAY(arena, char, bytes)};
  }
}

void state_describe(const State *state, Workspace *workspace) {
  int first = workspace->plan->signature.input_count - state->count;
  for (int i = 0; i < state->count; i++) workspace->shapes[first + i] = state->tensors[i].shape;
}

bool state_acquire(State *state, Workspace *workspace, Failure *failure) {
  if (!state->count) return true;
  if (!turn_begin(&state->turns, workspace->cancel)) return failure_report(failure, CANCELLED_MESSAGE);
  const Signature *signature = &workspace->plan->signature;
  for (int i = 0; i < state->count; i++) {
    workspace->inputs[signature->input_count - state->count + i] = state->tensors[i].present;
    workspace->outputs[signature->output_count - state->count + i] = state->tensors[i].next;
  }
  return true;
}

void state_release(State *state, bool keeps_changes) {
  if (!state->count) return;
  fork_postpone();  // A child gets all of a run's changes, or none.
  for (int i = 0; keeps_changes && i < state->count; i++) {
    StateTensor *tensor = &state->tensors[i];
    char *spare = tensor->present;
    tensor->present = tensor->next;
    tensor->next = spare;
  }
  fork_allow();
  turn_end(&state->turns);
}
