#include "support/cancel.h"

static _Thread_local const bool *watched;

const bool *cancel_watched(void) { return watched; }

const bool *cancel_watch(const bool *flag) {
  const bool *previous = watched;
  watched = flag;
  return previous;
}
