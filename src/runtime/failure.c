#include "runtime/failure.h"

#include <stdio.h>
#include <string.h>

PRINTF_LIKE(3, 0) static void write_from(Failure *failure, size_t start, const char *format, va_list arguments) {
  static const char ellipsis[] = "...";
  size_t room = sizeof(failure->message) - start;
  if ((size_t)vsnprintf(failure->message + start, room, format, arguments) < room) return;
  memcpy(failure->message + sizeof(failure->message) - sizeof(ellipsis), ellipsis, sizeof(ellipsis));
}

bool failure_report(Failure *failure, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  write_from(failure, 0, format, arguments);
  va_end(arguments);
  failure->is_out_of_memory = failure->is_of_device = false;
  return false;
}

bool failure_out_of_memory(Failure *failure, size_t bytes, const char *purpose) {
  failure_report(failure, "out of memory for %s", purpose);
  if (bytes) failure_append(failure, ": cannot allocate %zu bytes", bytes);
  failure->is_out_of_memory = true;
  return false;
}

bool failure_blame_device(Failure *failure) {
  failure->is_of_device = !failure->is_out_of_memory;
  return false;
}

void failure_append(Failure *failure, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  write_from(failure, strlen(failure->message), format, arguments);
  va_end(arguments);
}

bool report_short_input(Failure *failure, const char *name, size_t needed, size_t found) {
  return failure_report(failure, "input \"%s\": expected %zu bytes of data, found %zu", name, needed, found);
}

bool report_short_output(Failure *failure, const char *name, size_t needed, size_t found) {
  return failure_report(failure, "output \"%s\": expected room for %zu bytes, found %zu", name, needed, found);
}
