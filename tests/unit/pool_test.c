#include "runtime/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "runtime/clock.h"
#include "support/arena.h"
#include "support/unit_test.h"

typedef struct {
  int threads;
  int *visits;  // Plain integers, so that a sanitizer sees a job whose end does not publish its writes.
  atomic_bool is_running[POOL_MAX_THREADS];
  atomic_bool misused_a_thread;
} Tally;

static void tally_tasks(void *state, int thread, int64_t first, int64_t end) {
  Tally *tally = state;
  if (thread >= tally->threads || atomic_exchange(&tally->is_running[thread], true)) tally->misused_a_thread = true;
  for (int64_t task = first; task < end; task++) tally->visits[task]++;
  tally->is_running[thread] = false;
}

static bool runs_each_task_once(int threads, int task_count) {
  Tally tally = {.threads = threads, .visits = calloc(task_count + 1, sizeof(int))};
  pool_run(threads, task_count, tally_tasks, &tally);
  bool correct = !tally.misused_a_thread && !tally.visits[task_count];
  for (int i = 0; i < task_count; i++) correct &= tally.visits[i] == 1;
  free(tally.visits);
  return correct;
}

static void every_task_runs_once_at_any_thread_count(void **state) {
  (void)state;
  static const int thread_counts[] = {1, 2, 3, 7, 32}, task_counts[] = {0, 1, 2, 3, 31, 256, 257, 100003};
  for (int i = 0; i < COUNT_OF(thread_counts); i++) {
    for (int j = 0; j < COUNT_OF(task_counts); j++) assert_true(runs_each_task_once(thread_counts[i], task_counts[j]));
  }
}

// Returns `failures` with one added for each wrong job.
static void *run_many_jobs(void *failures) {
  for (int i = 0; i < 5000; i++) *(atomic_int *)failures += !runs_each_task_once(2 + i % 4, 2 + i % 13);
  return failures;
}

static void jobs_from_several_threads_do_not_mix(void **state) {
  (void)state;
  atomic_int failures = 0;
  pthread_t callers[4];
  for (int i = 0; i < COUNT_OF(callers); i++)
    assert_int_equal(pthread_create(&callers[i], NULL, run_many_jobs, &failures), 0);
  for (int i = 0; i < COUNT_OF(callers); i++) pthread_join(callers[i], NULL);
  assert_int_equal(failures, 0);
}

// Waits until `count` reaches `target`, for a few seconds at most.
static bool await(const atomic_int *count, int target) {
  int64_t deadline = clock_nanoseconds() + 10000000000;
  while (*count < target && clock_nanoseconds() < deadline) sched_yield();
  return *count >= target;
}

typedef struct {
  atomic_int arrived, met;
  int threads, first_task[POOL_MAX_THREADS];
} Meeting;

// Each thread's first task waits for the others', so the job needs all of its threads.
static void meet(void *state, int thread, int64_t first, int64_t end) {
  (void)end;
  Meeting *meeting = state;
  if (meeting->arrived >= meeting->threads) return;
  meeting->first_task[thread] = (int)first;
  meeting->arrived++;
  meeting->met += await(&meeting->arrived, meeting->threads);
}

static bool all_threads_take_part(void) {
  usleep(50000);  // Long enough for the workers to fall asleep.
  Meeting meeting = {.threads = 3};
  pool_run(3, 30, meet, &meeting);
  for (int thread = 0; thread <= 3; thread++) assert_int_equal(pool_share_start(3, 30, thread), 10 * thread);
  return meeting.met == 3 && meeting.first_task[0] == 0 && meeting.first_task[1] == 10 && meeting.first_task[2] == 20;
}

static void sleeping_workers_wake_and_start_on_their_own_ranges(void **state) {
  (void)state;
  for (int i = 0; i < 3; i++) assert_true(all_threads_take_part());
}

static void stall_on_first_task(void *state, int thread, int64_t first, int64_t end) {
  (void)thread;
  atomic_int *done = state;
  if (first > 0 || await(done, 19)) *done += (int)(end - first);
}

static void the_range_of_a_stalled_thread_is_stolen(void **state) {
  (void)state;
  usleep(50000);
  atomic_int done = 0;
  pool_run(2, 20, stall_on_first_task, &done);
  assert_int_equal(done, 20);
}

static void run_nested_job(void *failures, int thread, int64_t first, int64_t end) {
  (void)thread;
  for (int64_t task = first; task < end; task++) *(atomic_int *)failures += !runs_each_task_once(3, 50);
}

static void a_job_runs_while_the_pool_is_busy(void **state) {
  (void)state;
  atomic_int failures = 0;
  pool_run(3, 12, run_nested_job, &failures);
  assert_int_equal(failures, 0);
}

static void a_forked_child_gets_workers_of_its_own(void **state) {
  (void)state;
  assert_true(all_threads_take_part());
  pid_t child = fork();
  if (!child) _exit(!all_threads_take_part());
  int status = -1;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_equal(status, 0);
}

static void idle_workers_use_no_time(void **state) {
  (void)state;
  assert_true(runs_each_task_once(2, 100));
  usleep(50000);
  clock_t start = clock();
  usleep(200000);
  assert_in_range(clock() - start, 0, CLOCKS_PER_SEC / 50);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_task_runs_once_at_any_thread_count),
      cmocka_unit_test(jobs_from_several_threads_do_not_mix),
      cmocka_unit_test(sleeping_workers_wake_and_start_on_their_own_ranges),
      cmocka_unit_test(the_range_of_a_stalled_thread_is_stolen),
      cmocka_unit_test(a_job_runs_while_the_pool_is_busy),
      cmocka_unit_test(a_forked_child_gets_workers_of_its_own),
      cmocka_unit_test(idle_workers_use_no_time),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
