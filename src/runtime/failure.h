// Why a run failed. The message is built in place, so that a failure can be reported without allocating.
#pragma once

#include <stdbool.h>

#include "support/arena.h"

typedef struct {
  bool is_out_of_memory, is_of_device;  // Otherwise the inputs are at fault.
  char message[1024];                   // Ends in "..." if it was cut short.
} Failure;

// These start a message, and need no initialised `failure`. They always return false. `bytes` may be 0 if unknown.
bool failure_report(Failure *failure, const char *format, ...) PRINTF_LIKE(2, 3);
bool failure_out_of_memory(Failure *failure, size_t bytes, const char *purpose);

// Marks a failure as a device's, unless it is for lack of memory. Always returns false.
bool failure_blame_device(Failure *failure);

void failure_append(Failure *failure, const char *format, ...) PRINTF_LIKE(2, 3);
// That the memory supplied for a port is too small.
bool report_short_input(Failure *failure, const char *name, size_t needed, size_t found);
bool report_short_output(Failure *failure, const char *name, size_t needed, size_t found);
