// Cancelling work through a flag that another thread, or a signal handler, sets. It stays set for as long as the work
// lasts, so whoever skips a part can rely on its caller seeing the flag too.
#pragma once

#include <stdbool.h>

#define CANCELLED_MESSAGE "the run was cancelled"

// NULL is never set.
static inline bool cancel_is_requested(const bool *flag) { return flag && __atomic_load_n(flag, __ATOMIC_RELAXED); }

// The flag that this thread's runs heed, or NULL.
const bool *cancel_watched(void);
// Returns the previous one.
const bool *cancel_watch(const bool *flag);
