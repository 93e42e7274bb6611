// A run's inputs and outputs on their way to and from a device. Each has a fixed place there, so that runs repeat their
// commands exactly wherever the caller's tensors lie. Those of the host pass through pinned memory, in one copy each
// way. A tensor on the device is used where it is if it is aligned, and is large, or a cache, or one of a set
// of tensors that keeps coming back and so earns a graph of its own.
//
// A run is `ports_place`, `ports_send`, its steps, `ports_fetch`, `queue_finish` and `ports_deliver`.
#pragma once

#include "runtime/device_queue.h"
#include "runtime/plan.h"

// In the order in which they lie.
typedef enum { ROUTE_UPLOADED, ROUTE_DOWNLOADED, ROUTE_COPIED, ROUTE_NONE } Route;

typedef struct {
  Route route;
  size_t offset_bytes, bytes;
} PortRoute;

enum { REMEMBERED_SETS = 4 };

// The addresses of the tensors that a run could use where they are.
typedef struct {
  uint64_t hash;
  int run_count;
} TensorSet;

typedef struct {
  const Plan *plan;
  char **tensors;  // The caller's inputs and then its outputs, each on the host or the device. NULL if there is none.
  PortRoute *routes;
  size_t ends_bytes[ROUTE_NONE];  // Of the places of each route.
  Pages places, pinned;
  TensorSet recent[REMEMBERED_SETS];  // The latest is first.
} Ports;

// NULL if there is no memory.
Ports *ports_create(const Plan *plan);
// Accepts NULL, and no queue if there never was one.
void ports_destroy(Ports *ports, Queue *queue);

// Sets the region of each port that is not late, to NULL if it has no tensor or is the input of a cache.
MUST_USE bool ports_place(Ports *ports, Queue *queue, const int64_t *slots, char **regions, Failure *failure);
MUST_USE bool ports_send(const Ports *ports, Queue *queue, Failure *failure);
MUST_USE bool ports_fetch(const Ports *ports, Queue *queue, Failure *failure);
void ports_deliver(const Ports *ports);
