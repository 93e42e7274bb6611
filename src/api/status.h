// Making statuses. If there is no memory for one, the result is a constant status that says so.
#pragma once

#include "runtime/failure.h"
#include "support/context.h"
#include "tegula/tegula.h"

MUST_USE tegula_status *status_create(tegula_code code, const char *format, ...) PRINTF_LIKE(2, 3);
MUST_USE tegula_status *status_out_of_memory(void);
// `code` is for a failure that is not for lack of memory, nor a device's.
MUST_USE tegula_status *status_from_failure(tegula_code code, const Failure *failure);
MUST_USE tegula_status *status_from_context(tegula_code code, const Context *context);
// Gives a run's status back, or if the run failed after it was cancelled, one that says so instead.
MUST_USE tegula_status *status_unless_cancelled(tegula_status *status);

// Returns what `work` returns, or an out-of-memory status if one of the context's arenas runs out within it.
MUST_USE tegula_status *status_guard(Context *context, tegula_status *(*work)(Context *context, void *state),
                                     void *state);
// Likewise, in a context that lasts only for the call.
MUST_USE tegula_status *status_guard_briefly(tegula_status *(*work)(Context *context, void *state), void *state);
