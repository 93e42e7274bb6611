// The workspaces of one plan that no run is using. A run takes one and puts it back. There is no lock, so a fork cannot
// leave one held.
#pragma once

#include "runtime/workspace.h"

// Zeroed means none.
typedef struct {
  Workspace *_Atomic items[256];
} IdleWorkspaces;

// An idle one, or else a new one; NULL if there is no memory.
Workspace *workspace_borrow(IdleWorkspaces *idle, const Plan *plan, int threads, const bool *cancel);
// Accepts NULL.
void workspace_return(IdleWorkspaces *idle, Workspace *workspace);
void idle_workspaces_destroy(IdleWorkspaces *idle);
