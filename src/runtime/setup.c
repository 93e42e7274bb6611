// Between steps, temporaries are freed and the pages of mapped constants dropped as soon as nothing needs them, so that
// loading holds little more than one copy of the weights. On a device, a constant that a step reads is a temporary too.
#include "runtime/setup.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/executor.h"
#include "runtime/pool.h"
#include "support/integers.h"

enum { COPY_CHUNK_BYTES = 2 << 20 };

typedef struct {
  const Setup *setup;
  const Plan *plan;
  int threads;
  Queue *queue;        // NULL on the host.
  char **temporaries;  // For each tensor, while it has memory of its own.
} Loader;

typedef struct {
  char *target;
  Bytes source;
} Transfer;

static Bytes chunk_of(Bytes source, int64_t number) {
  int64_t start = number * COPY_CHUNK_BYTES;
  return (Bytes){(const char *)source.data + start, (size_t)min_of(COPY_CHUNK_BYTES, (int64_t)source.size - start),
                 source.is_mapped};
}

static void drop(Bytes bytes) {
  if (bytes.is_mapped) pages_drop_mapped(bytes.data, bytes.size);
}

static void copy_chunks(void *state, int thread, int64_t first, int64_t end) {
  (void)thread;
  const Transfer *transfer = state;
  for (int64_t i = first; i < end; i++) {
    Bytes chunk = chunk_of(transfer->source, i);
    memcpy(transfer->target + i * COPY_CHUNK_BYTES, chunk.data, chunk.size);
    drop(chunk);
  }
}

static bool copy_constant(const Loader *loader, char *target, const SetupTensor *tensor, Failure *failure) {
  Bytes source = loader->setup->constants.items[tensor->constant];
  int64_t chunk_count = ceil_divide((int64_t)source.size, COPY_CHUNK_BYTES);
  if (!loader->queue) pool_run(loader->threads, chunk_count, copy_chunks, &(Transfer){target, source});
  for (int64_t i = 0; loader->queue && i < chunk_count; i++) {
    Bytes chunk = chunk_of(source, i);
    char *place = target + i * COPY_CHUNK_BYTES;
    if (!queue_copy(loader->queue, COMMAND_UPLOAD, plain_copy(place, chunk.data, chunk.size), failure) ||
        !queue_finish(loader->queue, failure)) {
      return false;
    }
    drop(chunk);
  }
  return true;
}

static bool acquire(const Loader *loader, int number, char **address, Failure *failure) {
  const SetupTensor *tensor = &loader->setup->tensors[number];
  char **temporary = &loader->temporaries[number];
  if (tensor->constant >= 0 && !loader->queue) {
    *address = (char *)loader->setup->constants.items[tensor->constant].data;
  } else if (tensor->constant < 0 && tensor->offset_bytes >= 0) {
    *address = (char *)loader->plan->weights + tensor->offset_bytes;
  } else if (*temporary) {
    *address = *temporary;
  } else {
    *address = *temporary = device_allocate(loader->plan->device, tensor->bytes, "computing a constant", failure);
    return *temporary && (tensor->constant < 0 || copy_constant(loader, *temporary, tensor, failure));
  }
  return true;
}

static void release(const Loader *loader, int number) {
  if (loader->temporaries[number]) device_free(loader->plan->device, loader->temporaries[number]);
  loader->temporaries[number] = NULL;
  int constant = loader->setup->tensors[number].constant;
  if (constant >= 0) drop(loader->setup->constants.items[constant]);
}

static bool execute(const Loader *loader, const SetupStep *step, Workspace *workspace, Failure *failure) {
  workspace->queue = loader->queue;
  for (int i = 0; i < step->plan.signature.input_count; i++) {
    workspace->shapes[i] = (TensorShape){1, &loader->setup->tensors[step->tensors[i]].element_count};
    if (!acquire(loader, step->tensors[i], &workspace->inputs[i], failure)) return false;
  }
  return workspace_bind(workspace, failure) && workspace_place(workspace, failure) &&
         plan_execute(workspace, NULL, failure);
}

static bool run_step(const Loader *loader, int number, Failure *failure) {
  const SetupStep *step = &loader->setup->steps[number];
  Plan plan = step->plan;
  plan.kernels = loader->plan->kernels;
  plan.launches = loader->plan->launches;
  Workspace *workspace = workspace_create(&plan, loader->threads);
  if (!workspace) return failure_out_of_memory(failure, 0, "a workspace");
  bool succeeded = execute(loader, step, workspace, failure);
  workspace_destroy(workspace);
  for (int i = 0; i < plan.signature.input_count; i++) {
    if (loader->setup->tensors[step->tensors[i]].last_step == number) release(loader, step->tensors[i]);
  }
  return succeeded;
}

// Copies come last: they need no room beyond their own, and a step needs its whole source beside its result.
static bool fill_weights(const Loader *loader, Failure *failure) {
  const Setup *setup = loader->setup;
  for (int i = 0; i < setup->step_count; i++) {
    if (!run_step(loader, i, failure)) return false;
  }
  for (const SetupTensor *tensor = setup->tensors; tensor < setup->tensors + setup->tensor_count; tensor++) {
    if (tensor->constant < 0 || tensor->offset_bytes < 0) continue;
    if (!copy_constant(loader, (char *)loader->plan->weights + tensor->offset_bytes, tensor, failure)) return false;
  }
  return true;
}

bool setup_run(const Setup *setup, const Plan *plan, int threads, Failure *failure) {
  Loader loader = {setup, plan, threads, .temporaries = calloc(setup->tensor_count + 1, sizeof(char *))};
  if (!loader.temporaries) return failure_out_of_memory(failure, 0, "computing the weights");
  bool succeeded =
      (!plan->device || (loader.queue = queue_create(plan->device, failure))) && fill_weights(&loader, failure);
  for (int i = 0; !succeeded && i < setup->tensor_count; i++) release(&loader, i);
  queue_destroy(loader.queue);
  free(loader.temporaries);
  return succeeded;
}
