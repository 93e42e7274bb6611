// Each op of the setup runs as a small model of its own, whose inputs are all the values that it takes from outside.
// Between ops, temporaries are freed and the pages of mapped constants dropped as soon as nothing needs them, so that
// loading holds little more than one copy of the weights. On a device, a constant that an op reads is a temporary too.
#include "target/setup.h"

#include <string.h>

#include "runtime/executor.h"
#include "support/integers.h"
#include "target/buffer_layout.h"
#include "target/plan_builder.h"

enum { COPY_CHUNK_BYTES = 4 << 20 };

typedef struct {
  Value *value;
  char *address;  // NULL while a temporary is not allocated.
  size_t bytes;
  bool is_temporary;
  const Op *last_user;
} Storage;

typedef LIST(Storage *) StorageList;

typedef struct {
  Context *context;
  const Program *program;
  const Plan *plan;
  int threads;
  Queue *queue;  // NULL on the host.
  Map storage_of;
  StorageList storages;
} Loader;

static void release_loader(void *resource) {
  const Loader *loader = resource;
  FOR_EACH (storage, loader->storages) {
    if (storage->is_temporary) device_free(loader->plan->device, storage->address);
  }
  queue_destroy(loader->queue);
}

// A value without an address is a temporary, unless it is an empty constant of the host.
static Storage *add_storage(Loader *loader, Value *value, const void *address) {
  Arena *arena = &loader->context->arena;
  Storage *storage = NEW(arena, Storage);
  *storage = (Storage){.value = value,
                       .address = (char *)address,
                       .bytes = (size_t)buffer_static_bytes(loader->context, value),
                       .is_temporary = !address && (loader->queue || !value_is(value, OP_CONSTANT))};
  map_put(arena, &loader->storage_of, value, storage);
  LIST_PUSH(arena, &loader->storages, storage);
  return storage;
}

// For each op of the setup, the storage that it takes from outside.
static StorageList *find_uses(Loader *loader) {
  Context *context = loader->context;
  Block setup = loader->program->function->setup;
  FOR_EACH (weight, loader->program->weights.weights) {
    if (!value_is(weight.value, OP_CONSTANT))
      add_storage(loader, weight.value, loader->plan->weights + weight.offset_bytes);
  }
  StorageList *uses = NEW_ARRAY(&context->arena, StorageList, setup.count);
  FOR_EACH (op, setup) {
    if (op->opcode == OP_BUFFER && !map_get(&loader->storage_of, op->result)) add_storage(loader, op->result, NULL);
    ValueList used = op_used_values(context, op);
    FOR_EACH (value, used) {
      Storage *storage = map_get(&loader->storage_of, value);
      if (!storage && value_is(value, OP_CONSTANT))
        storage = add_storage(loader, value, loader->queue ? NULL : value->op->data);
      if (!storage) continue;
      storage->last_user = op;
      LIST_PUSH(&context->arena, &uses[op_index], storage);
    }
    arena_release(&context->scratch);
  }
  return uses;
}

static bool copy_constant(const Loader *loader, char *target, const Value *constant, Failure *failure) {
  int64_t bytes = buffer_static_bytes(loader->context, constant);
  for (int64_t done = 0; done < bytes; done += COPY_CHUNK_BYTES) {
    const char *source = (const char *)constant->op->data + done;
    size_t chunk = (size_t)min_of(COPY_CHUNK_BYTES, bytes - done);
    if (!loader->queue) {
      memcpy(target + done, source, chunk);
    } else if (!queue_copy(loader->queue, COMMAND_UPLOAD, plain_copy(target + done, source, chunk), failure) ||
               !queue_finish(loader->queue, failure)) {
      return false;
    }
    if (constant->op->is_mapped) pages_drop_mapped(source, chunk);
  }
  return true;
}

static bool acquire(const Loader *loader, Storage *storage, Failure *failure) {
  if (!storage->is_temporary || storage->address) return true;
  storage->address = device_allocate(loader->plan->device, storage->bytes, "computing a constant", failure);
  if (!storage->address) return false;
  return !value_is(storage->value, OP_CONSTANT) || copy_constant(loader, storage->address, storage->value, failure);
}

static void release(const Loader *loader, Storage *storage) {
  if (storage->is_temporary) {
    device_free(loader->plan->device, storage->address);
    storage->address = NULL;
  } else if (storage->value->op->is_mapped) {
    pages_drop_mapped(storage->address, storage->bytes);
  }
}

static bool execute(const Loader *loader, const Plan *plan, StorageList uses, Failure *failure) {
  Workspace *workspace = workspace_create(plan, loader->threads);
  if (!workspace) return failure_out_of_memory(failure, 0, "a workspace");
  workspace->queue = loader->queue;
  FOR_EACH (storage, uses) {
    workspace->shapes[storage_index] = (TensorShape){1, &storage->value->shape.extents[0]->value};
    workspace->inputs[storage_index] = storage->address;
  }
  bool succeeded = workspace_bind(workspace, failure) && workspace_place(workspace, failure) &&
                   plan_execute(workspace, NULL, failure);
  workspace_destroy(workspace);
  return succeeded;
}

static bool run_op(Loader *loader, Op *op, StorageList uses, Failure *failure) {
  Context *context = loader->context;
  Function alone = {.level = LEVEL_VECTOR, .body = {&op, 1, 1}};
  FOR_EACH (storage, uses) {
    if (!acquire(loader, storage, failure)) return false;
    LIST_PUSH(&context->arena, &alone.inputs, (Port){"", storage->value, storage->value->shape, false});
  }
  Program program = {&alone, loader->program->kernels, .is_for_device = loader->program->is_for_device};
  Plan plan;
  plan_build(context, &context->arena, &program, &plan);
  plan.kernels = loader->plan->kernels;
  plan.launches = loader->plan->launches;
  if (!execute(loader, &plan, uses, failure)) return false;
  FOR_EACH (storage, uses) {
    if (storage->last_user == op) release(loader, storage);
  }
  return true;
}

bool setup_run(Context *context, const Program *program, const Plan *plan, int threads, Failure *failure) {
  Loader *loader = NEW(&context->arena, Loader);
  *loader = (Loader){.context = context, .program = program, .plan = plan, .threads = threads};
  context_defer(context, release_loader, loader);
  if (plan->device && !(loader->queue = queue_create(plan->device, failure))) return false;
  StorageList *uses = find_uses(loader);
  FOR_EACH (op, program->function->setup) {
    if (!op->result && !run_op(loader, op, uses[op_index], failure)) return false;
  }
  FOR_EACH (weight, program->weights.weights) {
    char *target = (char *)plan->weights + weight.offset_bytes;
    if (value_is(weight.value, OP_CONSTANT) && !copy_constant(loader, target, weight.value, failure)) return false;
  }
  return true;
}
