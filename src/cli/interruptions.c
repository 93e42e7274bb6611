// A mask would not do: another thread would take the signal instead.
#include "interruptions.h"

#include <signal.h>

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP};
enum { SIGNAL_COUNT = sizeof ending_signals / sizeof ending_signals[0] };

static sighandler_t previous[SIGNAL_COUNT];
static volatile sig_atomic_t waiting_signal;

static void note_signal(int number) { waiting_signal = number; }

void interruptions_postpone(void) {
  for (int i = 0; i < SIGNAL_COUNT; i++) {
    previous[i] = signal(ending_signals[i], note_signal);
    if (previous[i] == SIG_IGN) signal(ending_signals[i], SIG_IGN);
  }
}

bool interruption_is_waiting(void) { return waiting_signal; }

void interruptions_resume(void) {
  for (int i = 0; i < SIGNAL_COUNT; i++) signal(ending_signals[i], previous[i]);
  if (waiting_signal) raise(waiting_signal);
}
