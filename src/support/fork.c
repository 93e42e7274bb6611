// Those who postpone share a lock, and a fork takes it alone: first, or overlapping compilations would starve it.
#include "support/fork.h"

#include <pthread.h>

static pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static _Thread_local int depth;

void fork_postpone(void) {
  if (!depth++) pthread_rwlock_rdlock(&gate);
}

void fork_allow(void) {
  if (!--depth) pthread_rwlock_unlock(&gate);
}

// A signal handler that forks cannot wait for the thread that it has interrupted.
static void close_gate(void) {
  if (!depth) pthread_rwlock_wrlock(&gate);
}

static void open_gate(void) {
  if (!depth) pthread_rwlock_unlock(&gate);
}

static void start_child(void) {
  gate = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
  if (depth) pthread_rwlock_rdlock(&gate);
}

__attribute__((constructor)) static void handle_forks(void) { pthread_atfork(close_gate, open_gate, start_child); }
