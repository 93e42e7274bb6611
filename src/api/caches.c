#include "api/caches.h"

#include <stdlib.h>

#include "api/inputs.h"
#include "support/integers.h"

// A cache that is fed back gets room for half as many rows again, so that copying costs a constant for each row.
enum { LEAST_SPARE_ROWS = 64 };

typedef struct {
  tegula_cache view;  // First, so that the view leads back here.
  const tegula_model *owner;
  int64_t owner_created_at;
  RowStore *store;
  int axis;
} CacheHandle;

tegula_cache *cache_create(const tegula_model *owner, RowStore *store, const tegula_tensor *tensor, int axis) {
  CacheHandle *handle = malloc(sizeof(CacheHandle));
  if (!handle) return NULL;
  *handle =
      (CacheHandle){{*tensor, .is_shared = store->is_shared}, owner, owner->created_at, row_store_retain(store), axis};
  int64_t stride = (int64_t)tegula_type_bytes(tensor->type);
  for (int i = tensor->rank; i-- > 0;) {
    handle->view.strides_bytes[i] = stride;
    stride *= i == axis ? store->rows.capacity : tensor->dims[i];
  }
  handle->view.tensor.name = NULL;
  handle->view.tensor.data = store->rows.data;
  handle->view.tensor.bytes = (size_t)stride;
  return &handle->view;
}

bool tegula_cache_belongs_to(const tegula_cache *cache, const tegula_model *model) {
  const CacheHandle *handle = (const CacheHandle *)cache;
  return handle && model && handle->owner == model && handle->owner_created_at == model->created_at;
}

void tegula_cache_destroy(tegula_cache *cache) {
  if (cache) row_store_release(((CacheHandle *)cache)->store);
  free(cache);
}

static int64_t length_of(const Workspace *workspace, const SignaturePort *port, int axis) {
  return workspace->slots[port->extents[axis]];
}

static bool make_dense(CacheRun *run, Heap *heap, Workspace *workspace, int input, const CacheHandle *handle,
                       Failure *failure) {
  Rows rows = handle->store->rows;
  rows.capacity = handle->view.tensor.dims[handle->axis];
  RowStore *copy = run->copies[input] = row_store_create(heap, rows, rows.capacity, failure);
  if (!copy) return false;
  workspace->inputs[input] = copy->rows.data;
  return rows_copy(workspace, copy->rows, handle->store->rows, rows.capacity, failure);
}

static bool take_feedback(CacheRun *run, const tegula_model *model, Workspace *workspace, const Feedback *feedback,
                          Failure *failure) {
  const Signature *signature = &model->plan.signature;
  for (int i = 0; i < feedback->fed_count; i++) {
    const CacheHandle *handle = (const CacheHandle *)feedback->fed[i].cache;
    int input = find_input(model, feedback->fed[i].input, 0, failure);
    if (input < 0) return false;
    const SignatureCache *cache = signature->inputs[input].cache;
    if (cache && cache->axis == handle->axis) {
      run->extensions[cache - signature->caches].fed = handle->store;
    } else if (handle->store->is_shared && !make_dense(run, model->heap, workspace, input, handle, failure)) {
      return false;
    }
  }
  return true;
}

// The caches that share a symbol need the same room: that of one which can grow where it is, if there is one.
static void choose_room(const CacheRun *run, Workspace *workspace) {
  const Signature *signature = &workspace->plan->signature;
  for (int can_grow = 0; can_grow < 2; can_grow++) {
    for (int i = 0; i < signature->cache_count; i++) {
      const SignatureCache *cache = &signature->caches[i];
      const RowStore *fed = run->extensions[i].fed;
      int64_t past = length_of(workspace, &signature->inputs[cache->input], cache->axis),
              total = length_of(workspace, &signature->outputs[cache->output], cache->axis);
      if (fed && !can_grow) workspace->slots[cache->spare] = max_of(total / 2, LEAST_SPARE_ROWS);
      if (fed && can_grow && fed->is_shared && fed->filled == past && total <= fed->rows.capacity)
        workspace->slots[cache->spare] = fed->rows.capacity - total;
    }
  }
}

static bool provide_store(CacheRun *run, Heap *heap, Workspace *workspace, int number, Failure *failure) {
  const Signature *signature = &workspace->plan->signature;
  const SignatureCache *cache = &signature->caches[number];
  Extension *extension = &run->extensions[number];
  Rows rows = dense_rows(workspace, cache, &signature->outputs[cache->output], NULL);
  int64_t past = length_of(workspace, &signature->inputs[cache->input], cache->axis), total = rows.capacity;
  rows.capacity += workspace->slots[cache->spare];
  RowStore *fed = extension->fed;
  bool grows = fed && fed->rows.capacity == rows.capacity && row_store_claim(fed, past, total);
  run->stores[cache->output] = extension->store =
      grows ? row_store_retain(fed) : row_store_create(heap, rows, total, failure);
  if (!extension->store) return false;
  workspace->outputs[cache->output] = extension->store->rows.data;
  return true;
}

bool caches_begin(CacheRun *run, const tegula_model *model, Workspace *workspace, const Feedback *feedback,
                  Failure *failure) {
  const Signature *signature = &model->plan.signature;
  *run = (CacheRun){0};
  if (!signature->cache_count && !(feedback && feedback->fed_count)) return true;
  size_t port_count = (size_t)signature->input_count + (size_t)signature->output_count;
  run->extensions = calloc(1, signature->cache_count * sizeof(Extension) + port_count * sizeof(void *));
  if (!run->extensions) return failure_out_of_memory(failure, 0, "the list of caches");
  run->stores = (RowStore **)(run->extensions + signature->cache_count);
  run->copies = run->stores + signature->output_count;
  if (feedback && !take_feedback(run, model, workspace, feedback, failure)) return false;
  for (int i = 0; i < signature->cache_count; i++) {
    const SignatureCache *cache = &signature->caches[i];
    Extension *extension = &run->extensions[i];
    workspace->slots[cache->spare] = 0;
    extension->source = extension->fed ? extension->fed->rows
                                       : dense_rows(workspace, cache, &signature->inputs[cache->input],
                                                    workspace->inputs[cache->input]);
  }
  if (!feedback || feedback->keeps_dense || (model->heap && !feedback->stays_on_device)) return true;
  choose_room(run, workspace);
  for (int i = 0; i < signature->cache_count; i++) {
    if (!provide_store(run, model->heap, workspace, i, failure)) return false;
  }
  return true;
}

bool caches_fill(const CacheRun *run, const Workspace *workspace, Failure *failure) {
  const Signature *signature = &workspace->plan->signature;
  for (int i = 0; i < signature->cache_count; i++) {
    const SignatureCache *cache = &signature->caches[i];
    const Extension *extension = &run->extensions[i];
    if (extension->store && extension->store == extension->fed) continue;
    Rows target = dense_rows(workspace, cache, &signature->outputs[cache->output],
                             workspace_output_region(workspace, cache->output));
    target.capacity += workspace->slots[cache->spare];
    int64_t past = length_of(workspace, &signature->inputs[cache->input], cache->axis);
    if (!rows_copy(workspace, target, extension->source, past, failure)) return false;
  }
  return true;
}

void caches_end(CacheRun *run, const Signature *signature) {
  if (!run->extensions) return;
  for (int i = 0; i < signature->cache_count; i++) row_store_release(run->extensions[i].store);
  for (int i = 0; i < signature->input_count; i++) row_store_release(run->copies[i]);
  free(run->extensions);
}
