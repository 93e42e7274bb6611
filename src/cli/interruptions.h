// Has SIGINT, SIGTERM and SIGHUP wait while there is something to clean up. The two calls come in pairs, not nested.
#pragma once

#include <stdbool.h>

void interruptions_postpone(void);
// Whether one is waiting, so that long work can give up.
bool interruption_is_waiting(void);
// Ends the process if one is.
void interruptions_resume(void);
