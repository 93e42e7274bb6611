// Memory for a tensor that grows along one axis, and that several of its stages share. It is `outer` runs, each with
// room for `capacity` rows. A stage is the first rows of each run, and those never change: rows are only ever added
// at the high-water mark, by the one run that moves it.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "runtime/device_heap.h"
#include "runtime/workspace.h"

typedef struct {
  char *data;
  int64_t outer, capacity, row_bytes;
} Rows;

typedef struct {
  Rows rows;
  HeapBlock *block;  // Holds the rows if they are on a device.
  bool is_shared;    // It was made with room to spare.
  _Atomic int64_t filled;
  atomic_int user_count;
} RowStore;

// With one user, and `filled` rows yet to be written. `layout.data` is ignored. Without a heap it is on the host. NULL
// on failure.
RowStore *row_store_create(Heap *heap, Rows layout, int64_t filled, Failure *failure);
RowStore *row_store_retain(RowStore *store);
// Accepts NULL.
void row_store_release(RowStore *store);
// Gives the caller rows [from, to) to write, unless another has them already.
MUST_USE bool row_store_claim(RowStore *store, int64_t from, int64_t to);

// One end of a cache as a bound workspace sees it, with no room to spare.
Rows dense_rows(const Workspace *workspace, const SignatureCache *cache, const SignaturePort *port, char *data);
// The first `count` rows of each run. The two differ only in capacity. The target is where the workspace's memory is.
MUST_USE bool rows_copy(const Workspace *workspace, Rows target, Rows source, int64_t count, Failure *failure);
