// Has Ctrl-C cancel the main thread's runs, through a signal handler that goes in front of Python's.
//
// `signal.signal` displaces it, and to look for that before each run would take a system call. A watchdog looks
// instead, for as long as runs keep coming. If it finds the handler gone, it cancels the run for the signal that may
// have been missed, and the next attempt puts the handler back.
#include "native.h"

// Python's header comes first.
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

enum { TICK_MICROSECONDS = 100000, ASLEEP = 0, IDLE_TICKS = 10, RUNNING };

static struct {
  unsigned long main_thread;
  tegula_cancel cancel;
  _Atomic(sighandler_t) python_handler;  // Only ever one: any other might chain to ours.
  atomic_bool is_displaced;
  atomic_int ticks_left;  // Until the watchdog sleeps.
  sem_t alarm;
  bool has_watchdog;
} watch;

static void handle_signal(int number) {
  sighandler_t python_handler = watch.python_handler;
  python_handler(number);
  tegula_cancel_request(&watch.cancel);
}

static bool finds_python_handler(struct sigaction *action) {
  if (sigaction(SIGINT, NULL, action) || action->sa_flags & SA_SIGINFO) return false;
  if (action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN) return false;
  if (!watch.python_handler) watch.python_handler = action->sa_handler;
  return action->sa_handler == watch.python_handler;
}

static void install_handler(void) {
  watch.is_displaced = false;
  struct sigaction action;
  if (!finds_python_handler(&action)) return;
  action.sa_handler = handle_signal;
  sigaction(SIGINT, &action, NULL);
}

static void *keep_watch(void *unused) {
  for (;;) {
    usleep(TICK_MICROSECONDS);
    if (finds_python_handler(&(struct sigaction){0})) {
      watch.is_displaced = true;
      tegula_cancel_request(&watch.cancel);
    }
    int left = watch.ticks_left;
    if (left == RUNNING || !atomic_compare_exchange_strong(&watch.ticks_left, &left, left - 1)) continue;
    while (left - 1 == ASLEEP && sem_wait(&watch.alarm)) {
    }
  }
  return unused;
}

static void wake_watchdog(void) {
  if (watch.has_watchdog) {
    sem_post(&watch.alarm);
    return;
  }
  sem_init(&watch.alarm, 0, 0);
  sigset_t all, previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  pthread_t watchdog;
  watch.has_watchdog = !pthread_create(&watchdog, NULL, keep_watch, NULL) && !pthread_detach(watchdog);
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

// A run within a signal handler, within a run, has to do without.
tegula_cancel *control_c_begin(void) {
  if (PyThread_get_thread_ident() != watch.main_thread) return NULL;
  int left = atomic_exchange(&watch.ticks_left, RUNNING);
  if (left == ASLEEP || watch.is_displaced) install_handler();
  if (left == ASLEEP) wake_watchdog();
  if (left == RUNNING) return NULL;
  __atomic_store_n(&watch.cancel.is_requested, false, __ATOMIC_RELAXED);
  return &watch.cancel;
}

void control_c_end(void) { atomic_store_explicit(&watch.ticks_left, IDLE_TICKS, memory_order_release); }

static void start_child(void) {
  watch.main_thread = PyThread_get_thread_ident();
  watch.ticks_left = ASLEEP;
  watch.has_watchdog = false;
}

bool control_c_initialize(void) {
  PyObject *threading = PyImport_ImportModule("threading");
  PyObject *thread = threading ? PyObject_CallMethod(threading, "main_thread", NULL) : NULL;
  PyObject *ident = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
  if (ident) watch.main_thread = PyLong_AsUnsignedLong(ident);
  Py_XDECREF(ident);
  Py_XDECREF(thread);
  Py_XDECREF(threading);
  (void)finds_python_handler(&(struct sigaction){0});
  return !PyErr_Occurred() && (!pthread_atfork(NULL, NULL, start_child) || PyErr_NoMemory());
}
