// The caches of one run. A plan reads a cache's input where its output is, so the rows so far must be there first:
// either the output shares the store of a cache that was fed back, or they are copied.
//
// A run is `caches_begin` once its inputs are bound, `caches_fill` once its workspace is placed, and `caches_end`.
#pragma once

#include "api/model.h"
#include "runtime/rows.h"

typedef struct {
  const char *input;
  const tegula_cache *cache;
} FedCache;

// What tegula_model_step adds to a run, whose inputs stand for these caches in all but their strides.
struct Feedback {
  const tegula_model *owner;
  const FedCache *fed;
  int fed_count;
  bool keeps_dense;      // No output may be a cache.
  bool stays_on_device;  // Every output that the run allocates is a cache on the device, whether or not it is dense.
};

typedef struct {
  Rows source;
  RowStore *fed, *store;  // Of the input and of the output, if they have one.
} Extension;

// Zeroed if the run has no caches.
typedef struct {
  Extension *extensions;  // One for each of the signature's caches.
  RowStore **stores;      // For each output, that of its extension.
  RowStore **copies;      // For each input, the dense copy of a cache that the plan does not extend.
} CacheRun;

// Unless `feedback` allows caches, outputs are left to the caller. End the run after a failure too.
MUST_USE bool caches_begin(CacheRun *run, const tegula_model *model, Workspace *workspace, const Feedback *feedback,
                           Failure *failure);
MUST_USE bool caches_fill(const CacheRun *run, const Workspace *workspace, Failure *failure);
void caches_end(CacheRun *run, const Signature *signature);

// A new user of `store`, for an output whose type and extents are those of `tensor`. `axis` is -1 for one that extends
// nothing. NULL if there is no memory.
tegula_cache *cache_create(const tegula_model *owner, RowStore *store, const tegula_tensor *tensor, int axis);
