// Checks of the public interface's statuses. They are inline, for a test that links only the layout library.
#pragma once

#include <string.h>

#include "tegula/tegula.h"
#include "unit_test.h"

// Destroys the status.
static inline void expect_status(tegula_status *status, tegula_code code, const char *words) {
  if (!strstr(tegula_status_message(status), words) || tegula_status_code(status) != code) {
    fail_msg("expected code %d and \"%s\", found %d and \"%s\"", code, words, tegula_status_code(status),
             tegula_status_message(status));
  }
  tegula_status_destroy(status);
}

static inline void expect_success(tegula_status *status) {
  if (status) fail_msg("%s", tegula_status_message(status));
}
