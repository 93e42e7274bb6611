// Each op of the setup runs as a small model of its own, whose inputs are all the values that it takes from outside.
// Between ops, temporaries are freed and the pages of mapped constants dropped as soon as nothing needs them, so that
// loading holds little more than one copy of the weights.
#include "target/cpu/setup.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/executor.h"
#include "support/integers.h"
#include "target/buffer_layout.h"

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
  const Setup *setup;
  Map storage_of;
  StorageList storages;
} Loader;

static void free_temporaries(void *resource) {
  const Loader *loader = resource;
  FOR_EACH (storage, loader->storages) {
    if (storage->is_temporary) free(storage->address);
  }
}

// A buffer without an address is a temporary.
static Storage *add_storage(Loader *loader, Value *value, const void *address) {
  Arena *arena = &loader->context->arena;
  Storage *storage = NEW(arena, Storage);
  *storage = (Storage){.value = value,
                       .address = (char *)address,
                       .bytes = (size_t)buffer_static_bytes(loader->context, value),
                       .is_temporary = !address && !value_is(value, OP_CONSTANT)};
  map_put(arena, &loader->storage_of, value, storage);
  LIST_PUSH(arena, &loader->storages, storage);
  return storage;
}

// For each op of the setup, the storage that it takes from outside.
static StorageList *find_uses(Loader *loader) {
  Context *context = loader->context;
  const Setup *setup = loader->setup;
  FOR_EACH (weight, setup->weights->weights) {
    if (!value_is(weight.value, OP_CONSTANT)) add_storage(loader, weight.value, setup->block + weight.offset_bytes);
  }
  StorageList *uses = NEW_ARRAY(&context->arena, StorageList, setup->function->setup.count);
  FOR_EACH (op, setup->function->setup) {
    if (op->opcode == OP_BUFFER && !map_get(&loader->storage_of, op->result)) add_storage(loader, op->result, NULL);
    ValueList used = op_used_values(context, op);
    FOR_EACH (value, used) {
      Storage *storage = map_get(&loader->storage_of, value);
      if (!storage && value_is(value, OP_CONSTANT)) storage = add_storage(loader, value, value->op->data);
      if (!storage) continue;
      storage->last_user = op;
      LIST_PUSH(&context->arena, &uses[op_index], storage);
    }
    arena_release(&context->scratch);
  }
  return uses;
}

static bool acquire(Storage *storage, Failure *failure) {
  if (!storage->is_temporary || storage->address) return true;
  storage->address = tensor_allocate(storage->bytes);
  return storage->address || failure_out_of_memory(failure, storage->bytes, "computing a constant");
}

static void release(Storage *storage) {
  if (storage->value->op->is_mapped) pages_drop_mapped(storage->address, storage->bytes);
  if (!storage->is_temporary) return;
  free(storage->address);
  storage->address = NULL;
}

static bool execute(const Plan *plan, int threads, StorageList uses, Failure *failure) {
  Workspace *workspace = workspace_create(plan, threads);
  if (!workspace) return failure_out_of_memory(failure, 0, "a workspace");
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
  const Setup *setup = loader->setup;
  Function alone = {.level = LEVEL_VECTOR, .body = {&op, 1, 1}};
  FOR_EACH (storage, uses) {
    if (!acquire(storage, failure)) return false;
    LIST_PUSH(&context->arena, &alone.inputs, (Port){"", storage->value, storage->value->shape, false});
  }
  Plan plan;
  plan_build(context, &context->arena, &alone, setup->kernels, &(WeightLayout){0}, &plan, NULL);
  plan.kernels = setup->functions;
  if (!execute(&plan, setup->threads, uses, failure)) return false;
  FOR_EACH (storage, uses) {
    if (storage->last_user == op) release(storage);
  }
  return true;
}

static void copy_constant(char *target, const Op *constant, int64_t bytes) {
  for (int64_t done = 0; done < bytes; done += COPY_CHUNK_BYTES) {
    const char *source = (const char *)constant->data + done;
    size_t chunk = (size_t)min_of(COPY_CHUNK_BYTES, bytes - done);
    memcpy(target + done, source, chunk);
    if (constant->is_mapped) pages_drop_mapped(source, chunk);
  }
}

bool setup_run(Context *context, const Setup *setup, Failure *failure) {
  Loader *loader = NEW(&context->arena, Loader);
  *loader = (Loader){.context = context, .setup = setup};
  context_defer(context, free_temporaries, loader);
  StorageList *uses = find_uses(loader);
  FOR_EACH (op, setup->function->setup) {
    if (!op->result && !run_op(loader, op, uses[op_index], failure)) return false;
  }
  FOR_EACH (weight, setup->weights->weights) {
    if (!value_is(weight.value, OP_CONSTANT)) continue;
    copy_constant(setup->block + weight.offset_bytes, weight.value->op, buffer_static_bytes(context, weight.value));
  }
  return true;
}
