#include "api/status.h"

#include <stdio.h>
#include <stdlib.h>

#include "support/cancel.h"

struct tegula_status {
  tegula_code code;
  char *message;
};

static const tegula_status no_memory = {TEGULA_OUT_OF_MEMORY, "out of memory"};

tegula_status *status_out_of_memory(void) { return (tegula_status *)&no_memory; }

tegula_status *status_create(tegula_code code, const char *format, ...) {
  tegula_status *status = malloc(sizeof(tegula_status));
  if (!status) return status_out_of_memory();
  status->code = code;
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(&status->message, format, arguments);
  va_end(arguments);
  if (length >= 0) return status;
  free(status);
  return status_out_of_memory();
}

tegula_status *status_from_failure(tegula_code code, const Failure *failure) {
  if (failure->is_of_device) code = TEGULA_DEVICE_FAILURE;
  return status_create(failure->is_out_of_memory ? TEGULA_OUT_OF_MEMORY : code, "%s", failure->message);
}

tegula_status *status_from_context(tegula_code code, const Context *context) {
  return status_create(code, "%s", context->error);
}

tegula_status *status_unless_cancelled(tegula_status *status) {
  if (!status || !cancel_is_requested(cancel_watched())) return status;
  tegula_status_destroy(status);
  return status_create(TEGULA_CANCELLED, CANCELLED_MESSAGE);
}

tegula_status *status_guard(Context *context, tegula_status *(*work)(Context *context, void *state), void *state) {
  jmp_buf on_exhaustion;
  context_unwind_to(context, &on_exhaustion);
  if (!setjmp(on_exhaustion)) return work(context, state);
  if (!context->error) return status_out_of_memory();
  return status_create(TEGULA_OUT_OF_MEMORY, "%s\n%s", no_memory.message, context->error);
}

tegula_status *status_guard_briefly(tegula_status *(*work)(Context *context, void *state), void *state) {
  Context context = {0};
  tegula_status *status = status_guard(&context, work, state);
  context_release(&context);
  return status;
}

tegula_code tegula_status_code(const tegula_status *status) { return status ? status->code : TEGULA_OK; }

const char *tegula_status_message(const tegula_status *status) { return status ? status->message : ""; }

void tegula_status_destroy(tegula_status *status) {
  if (!status || status == &no_memory) return;
  free(status->message);
  free(status);
}

void tegula_free(void *memory) { free(memory); }
