// Running and profiling. A run borrows a workspace from its model, so runs share nothing that they write but its state.
#include <stdlib.h>
#include <string.h>

#include "api/inputs.h"
#include "api/targets.h"

// Up to this many outputs are tracked on the stack.
enum { FEW_OUTPUTS = 128 };

// Where one wanted output goes. The caller's tensor is only written once the run has succeeded.
typedef struct {
  int port;
  void *data;
  size_t bytes;
} Destination;

static Workspace *borrow_workspace(tegula_model *model) {
  for (int i = 0; i < MAX_IDLE_WORKSPACES; i++) {
    if (!atomic_load_explicit(&model->idle_workspaces[i], memory_order_relaxed)) continue;
    Workspace *workspace = atomic_exchange(&model->idle_workspaces[i], NULL);
    if (workspace) return workspace;
  }
  return workspace_create(&model->plan, model->threads);
}

static void return_workspace(tegula_model *model, Workspace *workspace) {
  for (int i = 0; workspace && i < MAX_IDLE_WORKSPACES; i++) {
    Workspace *vacant = NULL;
    if (atomic_compare_exchange_strong(&model->idle_workspaces[i], &vacant, workspace)) return;
  }
  workspace_destroy(workspace);
}

static bool make_room(const Workspace *workspace, const tegula_tensor *output, Destination *destination,
                      Failure *failure) {
  destination->bytes = (size_t)workspace->slots[workspace->plan->signature.outputs[destination->port].bytes];
  if (!check_output_room(output, destination->bytes, failure)) return false;
  if (!destination->data) destination->data = tensor_allocate(destination->bytes);
  return destination->data || failure_out_of_memory(failure, destination->bytes, "an output");
}

// A late output is computed into the first destination that asks for it.
static bool choose_destination(const tegula_model *model, Workspace *workspace, const tegula_tensor *output, int guess,
                               Destination *destination, Failure *failure) {
  int port = find_output(model, output->name, guess, failure);
  if (port < 0) return false;
  *destination = (Destination){.port = port, .data = output->data};
  Growth *growth = &workspace->growths[port];
  if (!model->plan.signature.outputs[port].is_late) {
    if (!make_room(workspace, output, destination, failure)) return false;
  } else if (growth->owner == OWNER_WORKSPACE) {
    growth->owner = output->data ? OWNER_CALLER : OWNER_RESULT;
    growth->room_bytes = output->bytes;
  } else {
    return true;
  }
  workspace->outputs[port] = destination->data;
  return true;
}

// Takes the memory of a late output back from the workspace, whether or not the run has succeeded so far.
static bool settle_destination(Workspace *workspace, const tegula_tensor *output, Destination *destination,
                               bool succeeded, Failure *failure) {
  if (!workspace->plan->signature.outputs[destination->port].is_late) return succeeded;
  Growth *growth = &workspace->growths[destination->port];
  if (growth->owner != OWNER_WORKSPACE) destination->data = workspace->outputs[destination->port];
  growth->owner = OWNER_WORKSPACE;
  return succeeded && make_room(workspace, output, destination, failure);
}

static void deliver(const tegula_model *model, const Workspace *workspace, Destination destination,
                    tegula_tensor *output) {
  // An output that was asked for twice was computed into one of its destinations.
  const char *computed = workspace->outputs[destination.port];
  if (computed != destination.data) memcpy(destination.data, computed, destination.bytes);
  const SignaturePort *port = &model->plan.signature.outputs[destination.port];
  output->type = model->description.outputs[destination.port].type;
  output->rank = port->rank;
  for (int i = 0; i < port->rank; i++) output->dims[i] = workspace->slots[port->extents[i]];
  output->data = destination.data;
  output->bytes = destination.bytes;
}

static bool execute(tegula_model *model, Workspace *workspace, Failure *failure) {
  state_acquire(&model->state, workspace);
  bool succeeded = workspace_place(workspace, failure) && model->target->execute(model, workspace, NULL, failure);
  state_release(&model->state, succeeded);
  return succeeded;
}

static bool produce_outputs(tegula_model *model, Workspace *workspace, tegula_tensor *outputs, int count,
                            Failure *failure) {
  Destination few[FEW_OUTPUTS], *destinations = count <= FEW_OUTPUTS ? few : calloc(count, sizeof(Destination));
  if (!destinations) return failure_out_of_memory(failure, 0, "the list of outputs");
  int chosen = 0;
  while (chosen < count &&
         choose_destination(model, workspace, &outputs[chosen], chosen, &destinations[chosen], failure)) {
    chosen++;
  }
  bool succeeded = chosen == count && execute(model, workspace, failure);
  for (int i = 0; i < chosen; i++)
    succeeded = settle_destination(workspace, &outputs[i], &destinations[i], succeeded, failure);
  for (int i = 0; i < chosen; i++) {
    if (succeeded) {
      deliver(model, workspace, destinations[i], &outputs[i]);
    } else if (!outputs[i].data) {
      free(destinations[i].data);
    }
  }
  if (destinations != few) free(destinations);
  return succeeded;
}

tegula_status *model_run(tegula_model *model, const tegula_tensor *inputs, int input_count, tegula_tensor *outputs,
                         int output_count) {
  if (model->target->run) return model->target->run(model, inputs, input_count, outputs, output_count);
  Workspace *workspace = borrow_workspace(model);
  if (!workspace) return status_out_of_memory();
  Failure failure;
  bool succeeded = bind_inputs(model, workspace, inputs, input_count, &failure) &&
                   produce_outputs(model, workspace, outputs, output_count, &failure);
  return_workspace(model, workspace);
  return succeeded ? NULL : status_from_failure(TEGULA_BAD_DATA, &failure);
}

// The profile and its kernels are one allocation.
static tegula_profile *summarize(const Plan *plan, const StepTotals *totals, int run_count) {
  tegula_profile *profile = calloc(1, sizeof(tegula_profile) + plan->step_count * sizeof(tegula_kernel_profile));
  if (!profile) return NULL;
  tegula_kernel_profile *kernels = (tegula_kernel_profile *)(profile + 1);
  profile->kernels = kernels;
  for (int i = 0; i < plan->step_count; i++) {
    const Step *step = &plan->steps[i];
    if (step->kind != STEP_LAUNCH) continue;
    kernels[profile->kernel_count++] = (tegula_kernel_profile){
        .name = step->name,
        .nodes = step->nodes,
        .node_count = step->node_count,
        .launches = totals[i].launches / run_count,
        .seconds = (double)totals[i].nanoseconds * 1e-9 / run_count,
        .flops = totals[i].flops / run_count,
    };
  }
  return profile;
}

static tegula_status *measure(tegula_model *model, const tegula_tensor *inputs, int input_count, int run_count,
                              StepTotals *totals) {
  Workspace *workspace = borrow_workspace(model);
  if (!workspace) return status_out_of_memory();
  Failure failure;
  bool succeeded = bind_inputs(model, workspace, inputs, input_count, &failure);
  state_acquire(&model->state, workspace);
  succeeded = succeeded && workspace_place(workspace, &failure);
  for (int i = 0; succeeded && i < run_count; i++)
    succeeded = model->target->execute(model, workspace, totals, &failure);
  state_release(&model->state, false);
  return_workspace(model, workspace);
  return succeeded ? NULL : status_from_failure(TEGULA_BAD_DATA, &failure);
}

tegula_status *model_profile(tegula_model *model, const tegula_tensor *inputs, int input_count, int run_count,
                             tegula_profile **profile) {
  StepTotals *totals = calloc(model->plan.step_count + 1, sizeof(StepTotals));
  if (!totals) return status_out_of_memory();
  tegula_status *status = measure(model, inputs, input_count, run_count, totals);
  if (!status) *profile = summarize(&model->plan, totals, run_count);
  free(totals);
  return status || *profile ? status : status_out_of_memory();
}

void tegula_profile_destroy(tegula_profile *profile) { free(profile); }
