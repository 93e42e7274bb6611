// The functions that a stand-alone model exports. This folder is not part of the library: it is compiled to bitcode
// with the rest of the runtime, for the plainest CPU of each architecture, and linked into each model.
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/cores.h"
#include "runtime/executor.h"
#include "runtime/idle_workspaces.h"
#include "runtime/pool.h"
#include "runtime/rows.h"
#include "runtime/setup.h"
#include "runtime/standalone/features.h"
#include "runtime/standalone/image.h"
#include "runtime/state.h"
#include "support/cancel.h"

typedef tegula_standalone_tensor Tensor;
typedef tegula_standalone_error Error;
typedef tegula_standalone_code Code;

struct tegula_instance {
  Plan plan;
  int threads;
  Pages weights;
  State state;
  IdleWorkspaces idle;
};

static const tegula_standalone *const description = &standalone_image.description;
static const Signature *const signature = &standalone_image.plan.signature;
static atomic_int instance_count;

static Code report(Code code, const Failure *failure, Error *error) {
  _Static_assert(sizeof(error->message) == sizeof(failure->message), "a message must fit");
  if (error) memcpy(error->message, failure->message, strlen(failure->message) + 1);
  return failure->is_out_of_memory ? TEGULA_STANDALONE_OUT_OF_MEMORY : code;
}

static Code conclude(bool succeeded, const Failure *failure, Error *error) {
  return succeeded ? TEGULA_STANDALONE_OK : report(TEGULA_STANDALONE_BAD_DATA, failure, error);
}

static bool check_cpu(Failure *failure) {
  static atomic_bool is_suitable;
  if (is_suitable) return true;
  return is_suitable = features_check(description->features, description->feature_count, failure);
}

static bool expect(const void *argument, const char *what, Failure *failure) {
  if (argument) return true;
  failure_report(failure, "expected %s, found NULL", what);
  return false;
}

static bool take_shapes(const Tensor *inputs, TensorShape *shapes, Failure *failure) {
  state_describe(signature, shapes);
  for (int i = 0; i < description->input_count; i++) {
    if (!expect(inputs, "inputs", failure)) return false;
    const SignaturePort *port = &signature->inputs[i];
    shapes[i] = (TensorShape){inputs[i].rank, inputs[i].dims};
    if (inputs[i].rank >= 0 && inputs[i].rank <= COUNT_OF(inputs->dims)) continue;
    return failure_report(failure, "input \"%s\": expected rank %d, found %d", port->name, port->rank, inputs[i].rank);
  }
  return true;
}

static size_t room_of(const Tensor *tensor) { return tensor->data ? tensor->bytes : 0; }

static bool bind_inputs(Workspace *workspace, const Tensor *inputs, Failure *failure) {
  if (!take_shapes(inputs, workspace->shapes, failure) || !workspace_bind(workspace, failure)) return false;
  for (int i = 0; i < description->input_count; i++) {
    size_t needed = (size_t)workspace->slots[signature->inputs[i].bytes];
    if (room_of(&inputs[i]) < needed)
      return report_short_input(failure, signature->inputs[i].name, needed, room_of(&inputs[i]));
    workspace->inputs[i] = inputs[i].data;
  }
  return true;
}

static bool is_fresh(const Workspace *workspace, const Tensor *output) {
  return !output->data && !workspace->lent.start;
}

// For the outputs that are late, or for the others.
static bool make_room(Workspace *workspace, const Tensor *outputs, bool is_late, Failure *failure) {
  for (int i = 0; i < description->output_count; i++) {
    const SignaturePort *port = &signature->outputs[i];
    if (port->is_late != is_late) continue;
    size_t needed = (size_t)workspace->slots[port->bytes];
    if (!is_fresh(workspace, &outputs[i])) {
      if (room_of(&outputs[i]) < needed) return report_short_output(failure, port->name, needed, room_of(&outputs[i]));
    } else if (!workspace->outputs[i] && !(workspace->outputs[i] = tensor_allocate(needed))) {
      return failure_out_of_memory(failure, needed, "an output");
    }
  }
  return true;
}

// A plan reads the rows that a cache has so far from its output.
static bool fill_caches(const Workspace *workspace, Failure *failure) {
  for (const SignatureCache *cache = signature->caches; cache < signature->caches + signature->cache_count; cache++) {
    Rows source = dense_rows(workspace, cache, &signature->inputs[cache->input], workspace->inputs[cache->input]);
    Rows target = dense_rows(workspace, cache, &signature->outputs[cache->output], workspace->outputs[cache->output]);
    if (!rows_copy(workspace, target, source, source.capacity, failure)) return false;
  }
  return true;
}

static void describe_output(const SignaturePort *port, const int64_t *slots, Tensor *output) {
  output->rank = port->rank;
  for (int i = 0; i < port->rank; i++) output->dims[i] = slots[port->extents[i]];
  output->bytes = (size_t)slots[port->bytes];
}

static bool run(Workspace *workspace, const Tensor *inputs, Tensor *outputs, Failure *failure) {
  if (!expect(outputs, "outputs", failure)) return false;
  for (int i = 0; i < description->output_count; i++) {
    workspace->outputs[i] = outputs[i].data;
    workspace->growths[i].owner = is_fresh(workspace, &outputs[i]) ? OWNER_RESULT : OWNER_CALLER;
    workspace->growths[i].room_bytes = room_of(&outputs[i]);
  }
  bool succeeded = bind_inputs(workspace, inputs, failure) && make_room(workspace, outputs, false, failure) &&
                   workspace_place(workspace, failure) && fill_caches(workspace, failure) &&
                   plan_execute(workspace, NULL, failure) && make_room(workspace, outputs, true, failure);
  for (int i = 0; i < description->output_count; i++) {
    if (succeeded) describe_output(&signature->outputs[i], workspace->slots, &outputs[i]);
    if (!is_fresh(workspace, &outputs[i])) continue;
    if (succeeded) {
      outputs[i].data = workspace->outputs[i];
    } else {
      free(workspace->outputs[i]);
    }
  }
  return succeeded;
}

// The file's small pages would make every run slower by some hundredths. Each is dropped once it is copied.
static bool move_weights(tegula_instance *instance, Failure *failure) {
  int64_t bytes = description->weight_bytes;
  if (!pages_create(&instance->weights, (size_t)bytes)) return failure_out_of_memory(failure, (size_t)bytes, "weights");
  const char *packed = standalone_image.plan.weights;
  Bytes source = {packed, (size_t)bytes, bytes && pages_are_of_file(packed)};
  instance->plan.weights = instance->weights.start;
  Setup copy = {.tensor_count = 1, .tensors = &(SetupTensor){.bytes = bytes}, .constants = {&source, 1, 1}};
  return setup_run(&copy, &instance->plan, instance->threads, failure);
}

const tegula_standalone *MODEL_describe(void) { return description; }

Code MODEL_create(int threads, tegula_instance **instance, Error *error) {
  Failure failure;
  if (!expect(instance, "a place for the instance", &failure)) return conclude(false, &failure, error);
  *instance = NULL;
  if (!check_cpu(&failure)) return report(TEGULA_STANDALONE_WRONG_CPU, &failure, error);
  tegula_instance *made = calloc(1, sizeof(tegula_instance));
  if (!made) return conclude(failure_out_of_memory(&failure, 0, "an instance"), &failure, error);
  instance_count++;
  made->plan = standalone_image.plan;
  made->threads = threads > 0 ? threads : cores_available();
  bool succeeded = state_create(&made->state, signature, &failure) && move_weights(made, &failure);
  if (succeeded) {
    *instance = made;
  } else {
    MODEL_destroy(made);
  }
  return conclude(succeeded, &failure, error);
}

void MODEL_destroy(tegula_instance *instance) {
  if (!instance) return;
  idle_workspaces_destroy(&instance->idle);
  pages_destroy(&instance->weights);
  state_destroy(&instance->state);
  free(instance);
  // So that the library can be unloaded.
  if (!--instance_count) pool_stop();
}

Code MODEL_run(tegula_instance *instance, const Tensor *inputs, Tensor *outputs, const bool *cancel, Error *error) {
  Failure failure;
  if (!expect(instance, "an instance", &failure)) return conclude(false, &failure, error);
  Workspace *workspace = workspace_borrow(&instance->idle, &instance->plan, instance->threads, cancel);
  if (!workspace) return conclude(failure_out_of_memory(&failure, 0, "a workspace"), &failure, error);
  bool succeeded = state_acquire(&instance->state, workspace, &failure);
  if (succeeded) {
    succeeded = run(workspace, inputs, outputs, &failure);
    state_release(&instance->state, succeeded);
  }
  workspace_return(&instance->idle, workspace);
  if (!succeeded && cancel_is_requested(cancel)) return report(TEGULA_STANDALONE_CANCELLED, &failure, error);
  return conclude(succeeded, &failure, error);
}

static bool measure(const Tensor *inputs, Tensor *outputs, size_t *memory_bytes, Failure *failure) {
  TensorShape shapes[signature->input_count + 1];
  int64_t slots[signature->sizes.slot_count + 1];
  memcpy(slots, signature->sizes.initial_slots, signature->sizes.slot_count * sizeof(int64_t));
  if (!take_shapes(inputs, shapes, failure) || !signature_bind(signature, shapes, slots, failure)) return false;
  for (int i = 0; outputs && i < description->output_count; i++) {
    const SignaturePort *port = &signature->outputs[i];
    describe_output(port, slots, &outputs[i]);
    if (!port->is_late) continue;
    outputs[i].bytes = 0;
    memcpy(outputs[i].dims, description->outputs[i].dims, port->rank * sizeof(int64_t));
  }
  if (memory_bytes) *memory_bytes = workspace_lent_bytes(&standalone_image.plan, slots);
  return true;
}

Code MODEL_measure(const Tensor *inputs, Tensor *outputs, size_t *memory_bytes, Error *error) {
  Failure failure;
  return conclude(measure(inputs, outputs, memory_bytes, &failure), &failure, error);
}

Code MODEL_run_in(void *memory, size_t memory_bytes, const Tensor *inputs, Tensor *outputs, Error *error) {
  Failure failure;
  if (!check_cpu(&failure)) return report(TEGULA_STANDALONE_WRONG_CPU, &failure, error);
  if (signature->state.count) {
    failure_report(&failure,
                   "the model keeps variables or counts its runs for random numbers, and so needs an instance");
    return conclude(false, &failure, error);
  }
  size_t needed;
  if (!expect(memory, "memory", &failure) || !measure(inputs, NULL, &needed, &failure))
    return conclude(false, &failure, error);
  if (memory_bytes < needed) {
    failure_report(&failure, "expected %zu bytes of memory for these inputs, found %zu", needed, memory_bytes);
    return report(TEGULA_STANDALONE_OUT_OF_MEMORY, &failure, error);
  }
  Workspace *workspace = workspace_create_in(&standalone_image.plan, (Pages){memory, memory_bytes});
  return conclude(run(workspace, inputs, outputs, &failure), &failure, error);
}
