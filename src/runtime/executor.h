// Runs the steps of a plan: each launch is one fork and join on the thread pool, or a command to a device.
#pragma once

#include "runtime/workspace.h"

typedef struct {
  int64_t launches;
  double flops;
  DeviceCounters counters;  // The host counts only time.
} StepTotals;

// The workspace is bound and placed. Launches are added to `totals`, which has one entry for each step or is NULL.
MUST_USE bool plan_execute(Workspace *workspace, StepTotals *totals, Failure *failure);
