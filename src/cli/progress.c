// The library works within single long calls, so a thread of its own redraws the line.
#include "progress.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"
// A line that wrapped could not be erased.
#define WITHOUT_WRAPPING(text) "\033[?7l" text "\033[?7h"

static struct {
  pthread_t thread;
  bool has_thread;
  pthread_mutex_t lock;  // Guards the rest.
  pthread_cond_t stopped;
  char *activity;
  bool is_drawn, is_stopped;
} progress = {.lock = PTHREAD_MUTEX_INITIALIZER, .stopped = PTHREAD_COND_INITIALIZER};

// A job in the background leaves the terminal to whatever is in front.
static bool is_in_background(void) {
  pid_t foreground = tcgetpgrp(STDERR_FILENO);
  return foreground > 0 && foreground != getpgrp();
}

// Gives false if the wait was ended by `progress_stop`.
static bool wait_a_second(void) {
  struct timespec deadline;
  clock_gettime(CLOCK_MONOTONIC, &deadline);
  deadline.tv_sec++;
  while (!progress.is_stopped) {
    if (pthread_cond_clockwait(&progress.stopped, &progress.lock, CLOCK_MONOTONIC, &deadline) == ETIMEDOUT) return true;
  }
  return false;
}

static void *redraw_each_second(void *unused) {
  pthread_mutex_lock(&progress.lock);
  for (int seconds = 1; wait_a_second(); seconds++) {
    if (!progress.activity || is_in_background()) continue;
    fprintf(stderr, ERASE_LINE WITHOUT_WRAPPING("[%d s] %s") "\r", seconds, progress.activity);
    progress.is_drawn = true;
  }
  pthread_mutex_unlock(&progress.lock);
  return unused;
}

void progress_start(void) {
  const char *terminal = getenv("TERM");
  if (!isatty(STDERR_FILENO) || (terminal && !strcmp(terminal, "dumb"))) return;
  progress.has_thread = !pthread_create(&progress.thread, NULL, redraw_each_second, NULL);
}

void progress_show(char *activity) {
  pthread_mutex_lock(&progress.lock);
  free(progress.activity);
  progress.activity = activity;
  if (!activity && progress.is_drawn) {
    fputs(ERASE_LINE, stderr);
    progress.is_drawn = false;
  }
  pthread_mutex_unlock(&progress.lock);
}

void progress_hide(void) { progress_show(NULL); }

void progress_stop(void) {
  progress_hide();
  if (!progress.has_thread) return;
  pthread_mutex_lock(&progress.lock);
  progress.is_stopped = true;
  pthread_cond_signal(&progress.stopped);
  pthread_mutex_unlock(&progress.lock);
  pthread_join(progress.thread, NULL);
}
