// The process's one thread pool. Workers start on demand, sleep when idle, and start afresh in a forked child.
#pragma once

#include <stdint.h>

enum { POOL_MAX_THREADS = 256 };

// Runs tasks `first` to `end - 1`. No two calls of one job overlap in time with the same `thread`.
typedef void TaskRunner(void *state, int thread, int64_t first, int64_t end);

// Runs every task once, on threads numbered below `threads`, and returns when all are done. The caller is thread 0, and
// works alone if another job has the pool or no worker can be started, so any thread may call this at any time.
void pool_run(int threads, int64_t task_count, TaskRunner *run, void *state);
// The first of the tasks that a thread is dealt. It runs them in order, but another may take the last ones.
int64_t pool_share_start(int threads, int64_t task_count, int thread);
// Ends the workers, unless a job has the pool. The next job starts them again.
void pool_stop(void);
