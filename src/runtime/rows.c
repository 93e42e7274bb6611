#include "runtime/rows.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/pool.h"
#include "support/integers.h"

enum { MIN_SHARED_COPY_BYTES = 128 << 10 };

static void free_rows(char *data, HeapBlock *block) {
  if (block) {
    heap_free(block);
  } else {
    free(data);
  }
}

RowStore *row_store_create(Heap *heap, Rows layout, int64_t filled, Failure *failure) {
  size_t bytes = (size_t)saturating_multiply(saturating_multiply(layout.outer, layout.row_bytes), layout.capacity);
  HeapBlock *block = heap ? heap_allocate(heap, bytes, "an output", failure) : NULL;
  layout.data = block ? block->data : heap ? NULL : device_allocate(NULL, bytes, "a cache", failure);
  if (!layout.data) return NULL;
  RowStore *store = malloc(sizeof(RowStore));
  if (store) {
    *store = (RowStore){layout, block, layout.capacity > filled, filled, 1};
  } else {
    free_rows(layout.data, block);
    failure_out_of_memory(failure, 0, "an output");
  }
  return store;
}

RowStore *row_store_retain(RowStore *store) {
  store->user_count++;
  return store;
}

void row_store_release(RowStore *store) {
  if (!store || --store->user_count) return;
  free_rows(store->rows.data, store->block);
  free(store);
}

bool row_store_claim(RowStore *store, int64_t from, int64_t to) {
  return store->is_shared && to <= store->rows.capacity && atomic_compare_exchange_strong(&store->filled, &from, to);
}

Rows dense_rows(const Workspace *workspace, const SignatureCache *cache, const SignaturePort *port, char *data) {
  Rows rows = {data, 1, workspace->slots[port->extents[cache->axis]], cache->element_bytes};
  for (int i = 0; i < port->rank; i++) {
    int64_t *size = i < cache->axis ? &rows.outer : &rows.row_bytes;
    if (i != cache->axis) *size = saturating_multiply(*size, workspace->slots[port->extents[i]]);
  }
  return rows;
}

typedef struct {
  Rows target, source;
  int64_t bytes;
} Copy;

static void copy_runs(void *state, int thread, int64_t first, int64_t end) {
  (void)thread;
  const Copy *copy = state;
  for (int64_t run = first; run < end; run++) {
    int64_t start = run * copy->target.row_bytes;
    memcpy(copy->target.data + start * copy->target.capacity, copy->source.data + start * copy->source.capacity,
           (size_t)copy->bytes);
  }
}

bool rows_copy(const Workspace *workspace, Rows target, Rows source, int64_t count, Failure *failure) {
  Copy copy = {target, source, count * target.row_bytes};
  if (workspace->queue) {
    DeviceCopy runs = {target.data,
                       source.data,
                       (size_t)copy.bytes,
                       (size_t)target.outer,
                       (size_t)(target.capacity * target.row_bytes),
                       (size_t)(source.capacity * source.row_bytes)};
    return queue_copy_located(workspace->queue, runs, true, failure);
  }
  int threads = copy.bytes * target.outer < MIN_SHARED_COPY_BYTES ? 1 : workspace->threads;
  if (copy.bytes) pool_run(threads, target.outer, copy_runs, &copy);
  return true;
}
