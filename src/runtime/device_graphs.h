// Graphs, found by the commands that they hold. A sequence is recorded when it comes a second time, and is replayed
// from then on. So nothing has to foresee what will recur, and a graph can never do other than what was asked for.
#pragma once

#include "runtime/device.h"

enum { KEPT_GRAPHS = 16 };

// Launches point into `parameters`, which lies at the same address every time, and all padding is zero.
typedef struct {
  DeviceCommand *commands;
  uint64_t *parameters;
  int command_count, parameter_count;
} CommandList;

typedef struct {
  uint64_t hash;
  DeviceGraph *graph;  // NULL for a sequence that has come once.
  CommandList recorded;
} KeptGraph;

// Zeroed means none. The most recently used is first.
typedef struct {
  KeptGraph entries[KEPT_GRAPHS];
} Graphs;

// Submits the commands, as a graph if they have come lately.
MUST_USE bool graphs_submit(Graphs *graphs, Device *device, DeviceStream *stream, CommandList list, Failure *failure);
void graphs_forget(Graphs *graphs, Device *device);
