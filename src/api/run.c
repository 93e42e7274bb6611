// Running and profiling. A run borrows a workspace from its model, so runs share nothing that they write but its state.
#include <stdlib.h>

#include "api/caches.h"
#include "api/inputs.h"
#include "api/targets.h"
#include "support/cancel.h"

// Up to this many outputs are tracked on the stack.
enum { FEW_OUTPUTS = 128 };

// Where one wanted output goes. The caller's tensor is only written once the run has succeeded.
typedef struct {
  int port;
  void *data;
  size_t bytes;
  // That the caller gets instead. It holds `data`, or if that is NULL the store of a cache's output.
  tegula_cache *cache;
} Destination;

typedef struct {
  tegula_model *model;
  Workspace *workspace;
  const Feedback *feedback;
  CacheRun caches;
} Run;

static Workspace *borrow_workspace(tegula_model *model) {
  return workspace_borrow(&model->idle_workspaces, &model->plan, model->threads, cancel_watched());
}

static void describe_output(const Run *run, int number, tegula_tensor *output) {
  const SignaturePort *port = &run->model->plan.signature.outputs[number];
  output->type = run->model->description.outputs[number].type;
  output->rank = port->rank;
  for (int i = 0; i < port->rank; i++) output->dims[i] = run->workspace->slots[port->extents[i]];
}

static bool share_store(const Run *run, RowStore *store, int axis, Destination *destination, Failure *failure) {
  tegula_tensor tensor = {0};
  describe_output(run, destination->port, &tensor);
  destination->cache = cache_create(run->feedback->owner, store, &tensor, axis);
  return destination->cache || failure_out_of_memory(failure, 0, "a cache");
}

static bool make_room_on_device(const Run *run, Destination *destination, Failure *failure) {
  RowStore *store = row_store_create(run->model->heap, (Rows){NULL, 1, 1, (int64_t)destination->bytes}, 1, failure);
  bool succeeded = store && share_store(run, store, -1, destination, failure);
  if (succeeded) destination->data = store->rows.data;
  row_store_release(store);
  return succeeded;
}

static bool make_room(const Run *run, const tegula_tensor *output, Destination *destination, Failure *failure) {
  const Workspace *workspace = run->workspace;
  destination->bytes = (size_t)workspace->slots[workspace->plan->signature.outputs[destination->port].bytes];
  if (!check_output_room(output, destination->bytes, failure)) return false;
  if (destination->data) return true;
  if (run->feedback && run->feedback->stays_on_device) return make_room_on_device(run, destination, failure);
  destination->data = tensor_allocate(destination->bytes);
  return destination->data || failure_out_of_memory(failure, destination->bytes, "an output");
}

// On the host, a late output is computed into the first destination that asks for it.
static bool choose_destination(const Run *run, const tegula_tensor *output, int guess, Destination *destination,
                               Failure *failure) {
  const tegula_model *model = run->model;
  Workspace *workspace = run->workspace;
  int port = find_output(model, output->name, guess, failure);
  if (port < 0) return false;
  *destination = (Destination){.port = port, .data = output->data};
  const SignaturePort *planned = &model->plan.signature.outputs[port];
  if (run->caches.stores && run->caches.stores[port])
    return share_store(run, run->caches.stores[port], planned->cache->axis, destination, failure);
  Growth *growth = &workspace->growths[port];
  if (!planned->is_late) {
    if (!make_room(run, output, destination, failure)) return false;
  } else if (growth->owner == OWNER_WORKSPACE && !workspace->queue) {
    growth->owner = output->data ? OWNER_CALLER : OWNER_RESULT;
    growth->room_bytes = output->bytes;
  } else {
    return true;
  }
  workspace->outputs[port] = destination->data;
  return true;
}

// Takes the memory of a late output back from the workspace, whether or not the run has succeeded so far. Then fills a
// destination that the output was not computed into.
static bool settle_destination(const Run *run, const tegula_tensor *output, Destination *destination, bool succeeded,
                               Failure *failure) {
  Workspace *workspace = run->workspace;
  int port = destination->port;
  if (workspace->plan->signature.outputs[port].is_late) {
    Growth *growth = &workspace->growths[port];
    if (growth->owner != OWNER_WORKSPACE) destination->data = workspace->outputs[port];
    growth->owner = OWNER_WORKSPACE;
    succeeded = succeeded && make_room(run, output, destination, failure);
  }
  if (!succeeded || !destination->data || destination->data == workspace->outputs[port]) return succeeded;
  return workspace_read_output(workspace, port, destination->data, failure);
}

static void deliver(const Run *run, Destination destination, tegula_tensor *output) {
  if (destination.cache) {
    *output = (tegula_tensor){output->name, TEGULA_CACHE, .data = destination.cache};
    return;
  }
  describe_output(run, destination.port, output);
  output->data = destination.data;
  output->bytes = destination.bytes;
}

static bool prepare_memory(const Run *run, Failure *failure) {
  return workspace_place(run->workspace, failure) && caches_fill(&run->caches, run->workspace, failure);
}

static bool execute(const Run *run, Failure *failure) {
  tegula_model *model = run->model;
  if (!state_acquire(&model->state, run->workspace, failure)) return false;
  bool succeeded = prepare_memory(run, failure) && model->target->execute(model, run->workspace, NULL, failure);
  state_release(&model->state, succeeded);
  return succeeded;
}

static bool produce_outputs(const Run *run, tegula_tensor *outputs, int count, Failure *failure) {
  Destination few[FEW_OUTPUTS], *destinations = count <= FEW_OUTPUTS ? few : calloc(count, sizeof(Destination));
  if (!destinations) return failure_out_of_memory(failure, 0, "the list of outputs");
  int chosen = 0;
  while (chosen < count && choose_destination(run, &outputs[chosen], chosen, &destinations[chosen], failure)) chosen++;
  bool succeeded = chosen == count && execute(run, failure);
  for (int i = 0; i < chosen; i++)
    succeeded = settle_destination(run, &outputs[i], &destinations[i], succeeded, failure);
  for (int i = 0; i < chosen; i++) {
    if (succeeded) {
      deliver(run, destinations[i], &outputs[i]);
    } else if (destinations[i].cache) {
      tegula_cache_destroy(destinations[i].cache);
    } else if (!outputs[i].data) {
      free(destinations[i].data);
    }
  }
  if (destinations != few) free(destinations);
  return succeeded;
}

// `failure` is NULL for a run that has succeeded.
static tegula_status *finish(Run *run, const Failure *failure) {
  caches_end(&run->caches, &run->model->plan.signature);
  workspace_return(&run->model->idle_workspaces, run->workspace);
  return failure ? status_unless_cancelled(status_from_failure(TEGULA_BAD_DATA, failure)) : NULL;
}

tegula_status *model_run(tegula_model *model, const tegula_tensor *inputs, int input_count, tegula_tensor *outputs,
                         int output_count, const Feedback *feedback) {
  if (model->target->run)
    return status_unless_cancelled(model->target->run(model, inputs, input_count, outputs, output_count));
  Run run = {model, borrow_workspace(model), feedback, {0}};
  if (!run.workspace) return status_out_of_memory();
  Failure failure;
  bool succeeded = bind_inputs(model, run.workspace, inputs, input_count, &failure) &&
                   caches_begin(&run.caches, model, run.workspace, feedback, &failure) &&
                   produce_outputs(&run, outputs, output_count, &failure);
  return finish(&run, succeeded ? NULL : &failure);
}

static tegula_kernel_counters mean_counters(DeviceCounters sum, int run_count) {
  return (tegula_kernel_counters){sum.instructions / run_count,        sum.shared_accesses / run_count,
                                  sum.bank_conflicts / run_count,      sum.global_accesses / run_count,
                                  sum.global_transactions / run_count, sum.loop_bank_conflicts / run_count,
                                  sum.global_bytes / run_count};
}

// The profile, its kernels and their counters are one allocation.
static tegula_profile *summarize(const Plan *plan, const StepTotals *totals, int run_count) {
  tegula_profile *profile = calloc(
      1, sizeof(tegula_profile) + plan->step_count * (sizeof(tegula_kernel_profile) + sizeof(tegula_kernel_counters)));
  if (!profile) return NULL;
  tegula_kernel_profile *kernels = (tegula_kernel_profile *)(profile + 1);
  tegula_kernel_counters *counters = (tegula_kernel_counters *)(kernels + plan->step_count);
  profile->kernels = kernels;
  if (plan->device && plan->device->has_counters) profile->counters = counters;
  for (int i = 0; i < plan->step_count; i++) {
    const Step *step = &plan->steps[i];
    if (step->kind != STEP_LAUNCH) continue;
    counters[profile->kernel_count] = mean_counters(totals[i].counters, run_count);
    kernels[profile->kernel_count++] = (tegula_kernel_profile){
        .name = step->name,
        .nodes = step->nodes,
        .node_count = step->node_count,
        .launches = totals[i].launches / run_count,
        .seconds = (double)totals[i].counters.nanoseconds * 1e-9 / run_count,
        .flops = totals[i].flops / run_count,
    };
  }
  return profile;
}

static tegula_status *measure(tegula_model *model, const tegula_tensor *inputs, int input_count, int run_count,
                              StepTotals *totals) {
  Workspace *workspace = borrow_workspace(model);
  if (!workspace) return status_out_of_memory();
  Run run = {model, workspace, NULL, {0}};
  Failure failure;
  if (!bind_inputs(model, workspace, inputs, input_count, &failure) ||
      !caches_begin(&run.caches, model, workspace, NULL, &failure) ||
      !state_acquire(&model->state, workspace, &failure))
    return finish(&run, &failure);
  bool succeeded = prepare_memory(&run, &failure);
  for (int i = 0; succeeded && i < run_count; i++)
    succeeded = model->target->execute(model, workspace, totals, &failure);
  state_release(&model->state, false);
  return finish(&run, succeeded ? NULL : &failure);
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
