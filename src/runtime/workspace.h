// All that one run of a plan writes, apart from its outputs. It only grows, so running again allocates nothing.
// A run is `workspace_bind`, then setting each of `inputs` and `outputs`, `workspace_place`, and `plan_execute`.
//
// For a plan with a device its memory is there, and late outputs are its own: `workspace_read_output` copies them out.
#pragma once

#include "runtime/device_ports.h"

typedef enum {
  OWNER_WORKSPACE,  // An unwanted output, or a growing region.
  OWNER_CALLER,     // A late output in memory that the caller has supplied.
  OWNER_RESULT,     // A late output that the run allocates, and the caller frees even after a failure.
} RegionOwner;

// The memory of a region whose size is only known as the plan runs. The owners of outputs are set before placing.
typedef struct {
  RegionOwner owner;
  size_t room_bytes;  // Of another owner's memory.
  Pages pages;
} Growth;

typedef struct {
  const Plan *plan;
  int threads;
  const bool *cancel;   // Optional: see support/cancel.h.
  TensorShape *shapes;  // Of the inputs; set before binding.
  int64_t *slots;
  bool is_bound;
  char **regions;
  char **inputs, **outputs;  // Within `regions`, or else `ports`. NULL stands for an empty input or an unwanted output.
  char **arguments;          // Of the current launch.
  int64_t *symbols;          // Likewise.
  Pages memory;              // Planned buffers, then unwanted outputs, then a scratch area for each thread.
  char *scratch;
  size_t scratch_stride;
  Growth *growths;  // For each output, and then each growing region.
  Pages grown_scratch;
  Pages lent;  // What is left of the memory that it was created in, if any. It then takes no other.
  // For a plan with a device. Or whoever creates the workspace lends it a queue, and gives it only the device's memory.
  Ports *ports;
  Queue *queue;
  bool goes_backwards;  // On every other trip of a loop, so that threads start with what they have just used.
} Workspace;

// NULL if there is no memory. The plan must outlive the workspace.
Workspace *workspace_create(const Plan *plan, int threads);
void workspace_destroy(Workspace *workspace);
// What one thread needs for a run that has bound `slots` and supplies every output. Late sizes take more.
size_t workspace_lent_bytes(const Plan *plan, const int64_t *slots);
// For one such run on the host, in at least that much memory. It is not destroyed.
Workspace *workspace_create_in(const Plan *plan, Pages memory);

static inline char *workspace_output_region(const Workspace *workspace, int output) {
  return workspace->regions[REGION_PORTS + workspace->plan->signature.input_count + output];
}

// Checks `shapes` and computes the slots, unless the shapes are those of the last run.
MUST_USE bool workspace_bind(Workspace *workspace, Failure *failure);
// Gives every region an address.
MUST_USE bool workspace_place(Workspace *workspace, Failure *failure);
// Has a late output or a growing region hold `bytes`. The workspace's own memory may move, and keeps its contents.
// `purpose` is for errors.
MUST_USE bool workspace_grow(Workspace *workspace, int region, size_t bytes, const char *purpose, Failure *failure);
MUST_USE bool workspace_grow_scratch(Workspace *workspace, size_t bytes, const char *purpose, Failure *failure);
// Copies an output once the plan has run.
MUST_USE bool workspace_read_output(const Workspace *workspace, int output, char *target, Failure *failure);
