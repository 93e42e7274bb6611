#include "runtime/idle_workspaces.h"

#include <stdatomic.h>

static Workspace *find_workspace(IdleWorkspaces *idle, const Plan *plan, int threads) {
  for (int i = 0; i < COUNT_OF(idle->items); i++) {
    if (!atomic_load_explicit(&idle->items[i], memory_order_relaxed)) continue;
    Workspace *workspace = atomic_exchange(&idle->items[i], NULL);
    if (workspace) return workspace;
  }
  return workspace_create(plan, threads);
}

Workspace *workspace_borrow(IdleWorkspaces *idle, const Plan *plan, int threads, const bool *cancel) {
  Workspace *workspace = find_workspace(idle, plan, threads);
  // A store would take the line from the pool's workers.
  if (workspace && workspace->cancel != cancel) workspace->cancel = cancel;
  return workspace;
}

void workspace_return(IdleWorkspaces *idle, Workspace *workspace) {
  for (int i = 0; workspace && i < COUNT_OF(idle->items); i++) {
    Workspace *vacant = NULL;
    if (atomic_compare_exchange_strong(&idle->items[i], &vacant, workspace)) return;
  }
  workspace_destroy(workspace);
}

void idle_workspaces_destroy(IdleWorkspaces *idle) {
  for (int i = 0; i < COUNT_OF(idle->items); i++) workspace_destroy(idle->items[i]);
}
