// A lock that is held for a whole run, which may never end. So a wait for it can be cancelled, and a forked child finds
// it free.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

// Zeroed, it is free.
typedef struct {
  _Atomic pid_t holder;  // The process in which it was taken.
  atomic_int waiter_count;
} Turns;

// False if `cancel`, which may be NULL, ended the wait.
bool turn_begin(Turns *turns, const bool *cancel);
void turn_end(Turns *turns);
