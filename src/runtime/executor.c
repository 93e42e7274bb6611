#include "runtime/executor.h"

#include <inttypes.h>
#include <stdalign.h>
#include <string.h>

#include "runtime/clock.h"
#include "runtime/pool.h"
#include "support/cancel.h"
#include "support/integers.h"

// What a worker needs of a launch, in one cache line.
typedef struct {
  alignas(BUFFER_ALIGNMENT) KernelFunction *kernel;
  char *const *arguments;
  const int64_t *symbols;
  char *scratch;
  size_t scratch_stride;
  const Step *step;
  const Workspace *workspace;
  int64_t mirrored_tasks;  // How many there are if each thread goes through its share backwards; otherwise 0.
} Launch;

static int64_t share_start(const Workspace *workspace, const Stream *stream, int thread) {
  return pool_share_start(workspace->threads, workspace->slots[stream->task_count], thread);
}

// After the last task of its own share, or one that it stole, a thread goes on to the next launch.
static const char *find_upcoming(const Launch *launch, int thread, int64_t task) {
  const Workspace *workspace = launch->workspace;
  const Stream *stream = &launch->step->stream;
  if (!stream->exists) return NULL;
  int64_t next = task + 1;
  if (launch->step->next_stream.exists &&
      (task < share_start(workspace, stream, thread) || next >= share_start(workspace, stream, thread + 1))) {
    stream = &launch->step->next_stream;
    next = share_start(workspace, stream, thread);
  }
  int64_t offset_bytes = stream->offset_bytes;
  for (int i = 0; i < COUNT_OF(stream->moves) && stream->moves[i].stride_bytes; i++) {
    const StreamMove *move = &stream->moves[i];
    offset_bytes += next / max_of(workspace->slots[move->repeats], 1) % max_of(workspace->slots[move->period], 1) *
                    move->stride_bytes;
  }
  return workspace->regions[REGION_WEIGHTS] + offset_bytes;
}

// The task that is as far from the end of its thread's share as this one is from the start.
static int64_t mirror_task(const Launch *launch, int thread, int64_t task) {
  for (int threads = launch->workspace->threads;; thread = (thread + 1) % threads) {
    int64_t first = pool_share_start(threads, launch->mirrored_tasks, thread),
            end = pool_share_start(threads, launch->mirrored_tasks, thread + 1);
    if (first <= task && task < end) return first + end - 1 - task;
  }
}

static void run_tasks(void *state, int thread, int64_t first, int64_t end) {
  static const bool never = false;
  const Launch *launch = state;
  const bool *cancel = launch->workspace->cancel ? launch->workspace->cancel : &never;
  char *scratch = launch->scratch + thread * launch->scratch_stride;
  for (int64_t task = first; task < end && !cancel_is_requested(cancel); task++)
    launch->kernel(launch->arguments, launch->symbols, scratch,
                   launch->mirrored_tasks ? mirror_task(launch, thread, task) : task,
                   find_upcoming(launch, thread, task), cancel);
}

static char *resolve(const Workspace *workspace, Address address) {
  return workspace->regions[address.region] + workspace->slots[address.offset_bytes];
}

static void run_launch(Workspace *workspace, const Step *step) {
  int64_t task_count = workspace->slots[step->count];
  for (int i = 0; i < step->argument_count; i++) {
    // The launches of a loop repeat their arguments, and a store would take the line from the other cores.
    char *argument = resolve(workspace, step->arguments[i]);
    if (workspace->arguments[i] != argument) workspace->arguments[i] = argument;
  }
  for (int i = 0; i < step->symbol_count; i++) workspace->symbols[i] = workspace->slots[step->symbols[i]];
  Launch launch = {workspace->plan->kernels[step->kernel],
                   workspace->arguments,
                   workspace->symbols,
                   workspace->scratch,
                   workspace->scratch_stride,
                   step,
                   workspace,
                   workspace->goes_backwards && !step->stream.exists ? task_count : 0};
  pool_run(workspace->threads, task_count, run_tasks, &launch);
}

static bool queue_step(Workspace *workspace, const Step *step, DeviceCounters *counters, Failure *failure) {
  int64_t blocks = workspace->slots[step->count];
  if (!blocks) return true;
  DeviceLaunch launch = workspace->plan->launches[step->kernel];
  launch.parameter_count = step->argument_count + step->symbol_count;
  uint64_t *parameter = queue_launch(workspace->queue, launch, blocks, failure);
  if (!parameter) return false;
  for (int i = 0; i < step->argument_count; i++) *parameter++ = (uintptr_t)resolve(workspace, step->arguments[i]);
  for (int i = 0; i < step->symbol_count; i++) *parameter++ = (uint64_t)workspace->slots[step->symbols[i]];
  return !counters || queue_measure(workspace->queue, counters, failure);
}

static bool time_launch(Workspace *workspace, const Step *step, StepTotals *totals, Failure *failure) {
  totals->launches++;
  totals->flops += (double)workspace->slots[step->flops];
  if (workspace->queue) return queue_step(workspace, step, &totals->counters, failure);
  int64_t start = clock_nanoseconds();
  run_launch(workspace, step);
  totals->counters.nanoseconds += clock_nanoseconds() - start;
  return true;
}

static bool read_argument(const Workspace *workspace, const Step *step, void *value, size_t bytes, Failure *failure) {
  const char *source = resolve(workspace, step->arguments[0]);
  if (workspace->queue) return queue_read(workspace->queue, value, source, bytes, failure);
  memcpy(value, source, bytes);
  return true;
}

static bool run_check(const Workspace *workspace, const Step *step, Failure *failure) {
  const char *flag = resolve(workspace, step->arguments[0]);
  if (workspace->queue) return queue_check(workspace->queue, flag, step->flag_lasts, step->message, failure);
  return *flag || failure_report(failure, "%s", step->message);
}

static bool run_steps(Workspace *workspace, const Step *steps, int count, StepTotals *totals, Failure *failure);

static bool run_loop(Workspace *workspace, const Step *loop, StepTotals *totals, Failure *failure) {
  for (int64_t trip = 0, trip_count = workspace->slots[loop->count]; trip < trip_count; trip++) {
    char goes_on = 1;
    if (loop->argument_count && !read_argument(workspace, loop, &goes_on, 1, failure)) return false;
    if (!goes_on) break;
    workspace->slots[loop->symbol] = trip;
    workspace->goes_backwards = trip % 2;
    if (!run_steps(workspace, loop + 1, loop->body_length, totals, failure)) return false;
  }
  workspace->goes_backwards = false;
  return true;
}

static bool run_bind(Workspace *workspace, const Step *step, Failure *failure) {
  int64_t *value = &workspace->slots[step->symbol];
  if (!read_argument(workspace, step, value, sizeof(*value), failure)) return false;
  return (*value >= step->least && *value <= step->greatest) ||
         failure_report(failure, "%s, found %" PRId64, step->message, *value);
}

static bool report_requirement(const Workspace *workspace, const Step *step, Failure *failure) {
  failure_report(failure, "%s", step->message);
  for (int i = 0; i < step->symbol_count; i++)
    signature_append_symbol(&workspace->plan->signature, step->symbols[i], workspace->slots, !i, failure);
  return false;
}

static bool run_step(Workspace *workspace, const Step *step, StepTotals *totals, Failure *failure) {
  int64_t *slots = workspace->slots;
  switch (step->kind) {
    case STEP_LAUNCH:
      if (totals) return time_launch(workspace, step, &totals[step - workspace->plan->steps], failure);
      if (workspace->queue) return queue_step(workspace, step, NULL, failure);
      run_launch(workspace, step);
      break;
    case STEP_LOOP: return run_loop(workspace, step, totals, failure);
    case STEP_CHECK: return run_check(workspace, step, failure);
    case STEP_REQUIRE: return slots[step->count] >= 0 || report_requirement(workspace, step, failure);
    case STEP_BIND: return run_bind(workspace, step, failure);
    case STEP_SIZES:
      return sizes_evaluate(step->instructions, step->instruction_count, slots) ||
             failure_report(failure, "%s", step->message);
    case STEP_GROW: return workspace_grow(workspace, step->region, (size_t)slots[step->count], step->message, failure);
    case STEP_SCRATCH: return workspace_grow_scratch(workspace, (size_t)slots[step->count], step->message, failure);
  }
  return true;
}

// A cancelled launch leaves its results unfinished, so the flag is also read after the last step.
static bool run_steps(Workspace *workspace, const Step *steps, int count, StepTotals *totals, Failure *failure) {
  for (const Step *step = steps; !cancel_is_requested(workspace->cancel); step += 1 + step->body_length) {
    if (step >= steps + count) return true;
    if (!run_step(workspace, step, totals, failure)) return false;
  }
  return failure_report(failure, CANCELLED_MESSAGE);
}

// The queue finishes even after a failure, which a failed check that came before it then replaces.
static bool execute_on_device(Workspace *workspace, StepTotals *totals, Failure *failure) {
  const Ports *ports = workspace->ports;
  Queue *queue = workspace->queue;
  bool succeeded = (!ports || ports_send(ports, queue, failure)) &&
                   run_steps(workspace, workspace->plan->steps, workspace->plan->step_count, totals, failure) &&
                   (!ports || ports_fetch(ports, queue, failure));
  if (!queue_finish(queue, failure) || !succeeded) return false;
  if (ports) ports_deliver(ports);
  return true;
}

bool plan_execute(Workspace *workspace, StepTotals *totals, Failure *failure) {
  if (workspace->queue) return execute_on_device(workspace, totals, failure);
  return run_steps(workspace, workspace->plan->steps, workspace->plan->step_count, totals, failure);
}
