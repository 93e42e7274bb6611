#include "runtime/rows.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/pages.h"
#include "runtime/pool.h"
#include "support/integers.h"

enum { MIN_SHARED_COPY_BYTES = 128 << 10 };

RowStore *row_store_create(Rows layout, int64_t filled) {
  RowStore *store = malloc(sizeof(RowStore));
  int64_t bytes = saturating_multiply(saturating_multiply(layout.outer, layout.row_bytes), layout.capacity);
  layout.data = store ? tensor_allocate((size_t)bytes) : NULL;
  if (!layout.data) {
    free(store);
    return NULL;
  }
  *store = (RowStore){layout, layout.capacity > filled, filled, 1};
  return store;
}

RowStore *row_store_retain(RowStore *store) {
  store->user_count++;
  return store;
}

void row_store_release(RowStore *store) {
  if (!store || --store->user_count) return;
  free(store->rows.data);
  free(store);
}

bool row_store_claim(RowStore *store, int64_t from, int64_t to) {
  return store->is_shared && to <= store->rows.capacity && atomic_compare_exchange_strong(&store->filled, &from, to);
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

void rows_copy(Rows target, Rows source, int64_t count, int threads) {
  Copy copy = {target, source, count * target.row_bytes};
  if (copy.bytes)
    pool_run(copy.bytes * target.outer < MIN_SHARED_COPY_BYTES ? 1 : threads, target.outer, copy_runs, &copy);
}
