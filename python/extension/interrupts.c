// Stops runs, which hold no GIL, on Ctrl-C and on RunOptions.terminate.
#include "native.h"

// Python's header comes first.
#include <pthread.h>

typedef struct Run {
  PyObject *options;
  tegula_cancel *cancel;
  bool is_terminated;
  struct Run *next;
} Run;

static Run *runs;  // Those in progress, under the GIL.

static void forget_runs(void) { runs = NULL; }

bool interrupts_initialize(void) {
  return control_c_initialize() && (!pthread_atfork(NULL, NULL, forget_runs) || PyErr_NoMemory());
}

PyObject *terminate_runs(PyObject *Py_UNUSED(module), PyObject *options) {
  for (Run *run = runs; run; run = run->next) {
    if (run->options != options) continue;
    run->is_terminated = true;
    tegula_cancel_request(run->cancel);
  }
  Py_RETURN_NONE;
}

static void unlist(const Run *run) {
  Run **link = &runs;
  while (*link && *link != run) link = &(*link)->next;
  if (*link) *link = run->next;
}

static bool report_termination(void) {
  return raise_error("Cancelled", PyUnicode_FromString("the run was cancelled, because its options say terminate"));
}

static bool may_start(PyObject *options) {
  if (options == Py_None) return true;
  PyObject *terminate = PyObject_GetAttrString(options, "terminate");
  int is_set = terminate ? PyObject_IsTrue(terminate) : -1;
  Py_XDECREF(terminate);
  return is_set > 0 ? report_termination() : !is_set;
}

static tegula_status *work_without_gil(Work *work, void *state, const tegula_cancel *cancel) {
  PyThreadState *thread = PyEval_SaveThread();
  const tegula_cancel *previous = tegula_cancel_watch(cancel);
  tegula_status *status = work(state);
  tegula_cancel_watch(previous);
  PyEval_RestoreThread(thread);
  return status;
}

// A cancelled run has changed nothing, so it starts again if no signal handler raises an exception.
bool run_interruptibly(Work *work, void *state, PyObject *options) {
  for (;;) {
    tegula_cancel own = {0}, *on_signal = control_c_begin();
    Run run = {options, on_signal ? on_signal : &own, false, runs};
    runs = &run;
    bool starts = !(on_signal && PyErr_CheckSignals()) && may_start(options);
    tegula_status *status = starts ? work_without_gil(work, state, run.cancel) : NULL;
    unlist(&run);
    if (on_signal) control_c_end();
    if (tegula_status_code(status) != TEGULA_CANCELLED) return starts && check_status(status);
    tegula_status_destroy(status);
    if (run.is_terminated) return report_termination();
  }
}
