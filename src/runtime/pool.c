// A job's tasks are grouped into batches and dealt out as one contiguous range for each thread, in thread order, so a
// thread meets the same part of consecutive kernels and finds it in its cache. A thread takes batches from the front
// of its own range, then from the back of the others'.
//
// A range is one atomic word, and storing it is the whole hand-over. A job ends when its batches are done, not when its
// workers have reported in, so a worker that is asleep or descheduled delays nobody: its range is stolen. In return a
// worker may look at the job only while it holds a batch that it has not reported, which keeps the job from ending.
#include "runtime/pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/clock.h"
#include "runtime/cores.h"
#include "support/integers.h"

enum {
  LINE_PAIR_BYTES = 128,  // Cache lines are fetched in pairs.
  BATCHES_PER_THREAD = 128,
  WORKER_STACK_BYTES = 4 << 20,
  // A waiting thread spins, then offers its core to others between looks, and then sleeps.
  SPIN_NANOSECONDS = 50000,
  AWAKE_NANOSECONDS = 1000000,
  SPINS_PER_CLOCK_READ = 64,
};

// The next batch is in the low half, and the end in the high half.
typedef uint32_t Range;
enum { RANGE_END_SHIFT = 16 };
_Static_assert((POOL_MAX_THREADS * BATCHES_PER_THREAD) >> RANGE_END_SHIFT == 0, "batch numbers must fit half a range");

typedef struct {
  alignas(LINE_PAIR_BYTES) _Atomic Range range;
  atomic_bool must_stop;
  alignas(LINE_PAIR_BYTES) _Atomic uint32_t is_asleep;
  pthread_t handle;
} Thread;

typedef struct {
  TaskRunner *run;
  void *state;
  int64_t task_count, batch_size;
  int threads;
} Job;

static struct {
  alignas(LINE_PAIR_BYTES) atomic_bool is_taken;  // Its holder owns the next two members and writes the job.
  int worker_count, cores;
  alignas(LINE_PAIR_BYTES) Job job;
  atomic_bool is_crowded;  // The job has more threads than there are cores, so spinning would hold up work.
  alignas(LINE_PAIR_BYTES) _Atomic uint32_t unfinished_batches;
  Thread threads[POOL_MAX_THREADS];
} pool;

static void sleep_while_equal(_Atomic uint32_t *word, uint32_t value) {
  syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL, NULL, 0);
}

static void wake(Thread *thread) {
  if (atomic_load(&thread->is_asleep) && atomic_exchange(&thread->is_asleep, false)) {
    syscall(SYS_futex, &thread->is_asleep, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
  }
}

static void relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
}

typedef bool Condition(Thread *thread);

static bool spin_until(Condition *holds, Thread *thread) {
  if (holds(thread)) return true;
  bool is_crowded = atomic_load_explicit(&pool.is_crowded, memory_order_relaxed);
  int64_t start = clock_nanoseconds(), limit = is_crowded ? SPIN_NANOSECONDS : AWAKE_NANOSECONDS;
  for (int64_t waited = 0; waited < limit; waited = clock_nanoseconds() - start) {
    if (is_crowded || waited > SPIN_NANOSECONDS) sched_yield();
    for (int i = 0; i < SPINS_PER_CLOCK_READ; i++) {
      if (holds(thread)) return true;
      relax();
    }
  }
  return false;
}

static void wait_until(Condition *holds, Thread *thread) {
  while (!spin_until(holds, thread)) {
    atomic_store(&thread->is_asleep, true);
    if (!holds(thread)) sleep_while_equal(&thread->is_asleep, true);
    atomic_store(&thread->is_asleep, false);
  }
}

static int range_next(Range range) { return (int)(range & ((1U << RANGE_END_SHIFT) - 1)); }
static int range_end(Range range) { return (int)(range >> RANGE_END_SHIFT); }
static Range range_of(int next, int end) { return (Range)next | (Range)end << RANGE_END_SHIFT; }

// Returns a batch of `owner`, or -1 if it has none.
static int take_batch(Thread *owner, bool from_back) {
  Range range = atomic_load_explicit(&owner->range, memory_order_relaxed);
  for (;;) {
    int next = range_next(range), end = range_end(range);
    if (next == end) return -1;
    Range rest = from_back ? range_of(next, end - 1) : range_of(next + 1, end);
    if (atomic_compare_exchange_weak(&owner->range, &range, rest)) return from_back ? end - 1 : next;
  }
}

// Returns how many batches it ran.
static uint32_t drain(int owner, int thread) {
  uint32_t count = 0;
  for (int batch; (batch = take_batch(&pool.threads[owner], owner != thread)) >= 0; count++) {
    const Job *job = &pool.job;
    int64_t first = batch * job->batch_size;
    job->run(job->state, thread, first, min_of(first + job->batch_size, job->task_count));
  }
  return count;
}

static uint32_t steal(int thread) {
  uint32_t count = 0;
  for (int i = 1; i < pool.job.threads; i++) count += drain((thread + i) % pool.job.threads, thread);
  return count;
}

static bool has_orders(Thread *thread) {
  Range range = atomic_load(&thread->range);
  return range_next(range) != range_end(range) || atomic_load(&thread->must_stop);
}

static bool job_is_done(Thread *thread) {
  (void)thread;
  return !atomic_load(&pool.unfinished_batches);
}

static void *work(void *argument) {
  Thread *self = argument;
  int number = (int)(self - pool.threads);
  for (;;) {
    wait_until(has_orders, self);
    if (atomic_load_explicit(&self->must_stop, memory_order_relaxed)) return NULL;
    __builtin_prefetch(&pool.job);
    uint32_t count = drain(number, number);
    if (!count) continue;
    count += steal(number);
    if (atomic_fetch_sub(&pool.unfinished_batches, count) == count) wake(&pool.threads[0]);
  }
}

// Signals are for the host program's own threads.
static bool start_worker(Thread *thread) {
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes)) return false;
  pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
  sigset_t all, previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  bool started = !pthread_create(&thread->handle, &attributes, work, thread);
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  pthread_attr_destroy(&attributes);
  return started;
}

static void forget_workers(void) { memset(&pool, 0, sizeof(pool)); }
// At the first job it could be too late for a fork that has begun.
__attribute__((constructor)) static void forget_workers_after_fork(void) { pthread_atfork(NULL, NULL, forget_workers); }

static bool take_pool(void) { return !atomic_exchange_explicit(&pool.is_taken, true, memory_order_acquire); }

// Returns how many of `threads` exist.
static int gather_threads(int threads) {
  if (!pool.cores) pool.cores = cores_available();
  while (pool.worker_count + 1 < threads && start_worker(&pool.threads[pool.worker_count + 1])) pool.worker_count++;
  return (int)min_of(threads, pool.worker_count + 1);
}

static int threads_for(int threads, int64_t task_count) {
  return (int)min_of(min_of(threads, POOL_MAX_THREADS), task_count);
}
static int64_t batch_size_for(int threads, int64_t task_count) {
  return ceil_divide(task_count, (int64_t)threads * BATCHES_PER_THREAD);
}
static int first_batch(int threads, int batches, int thread) { return (batches * thread + threads - 1) / threads; }

int64_t pool_share_start(int threads, int64_t task_count, int thread) {
  threads = threads_for(threads, task_count);
  if (!thread || thread >= threads) return thread ? task_count : 0;
  int64_t batch_size = batch_size_for(threads, task_count);
  return batch_size * first_batch(threads, (int)ceil_divide(task_count, batch_size), thread);
}

static void deal(int threads, int64_t task_count, TaskRunner *run, void *state) {
  int64_t batch_size = batch_size_for(threads, task_count);
  int batches = (int)ceil_divide(task_count, batch_size);
  pool.job = (Job){run, state, task_count, batch_size, threads};
  atomic_store_explicit(&pool.is_crowded, threads > pool.cores, memory_order_relaxed);
  atomic_store_explicit(&pool.unfinished_batches, (uint32_t)batches, memory_order_relaxed);
  for (int i = 0; i < threads; i++) {
    Range range = range_of(first_batch(threads, batches, i), first_batch(threads, batches, i + 1));
    atomic_store_explicit(&pool.threads[i].range, range, memory_order_release);
  }
  // Without a fence this can miss a worker that is just falling asleep, which then sits out one job.
  for (int i = 1; i < threads; i++) wake(&pool.threads[i]);
}

void pool_run(int threads, int64_t task_count, TaskRunner *run, void *state) {
  if (task_count <= 0) return;
  threads = threads_for(threads, task_count);
  if (threads <= 1 || !take_pool()) {
    run(state, 0, 0, task_count);
    return;
  }
  deal(gather_threads(threads), task_count, run, state);
  uint32_t count = drain(0, 0);
  count += steal(0);
  atomic_fetch_sub(&pool.unfinished_batches, count);
  wait_until(job_is_done, &pool.threads[0]);
  atomic_store_explicit(&pool.is_taken, false, memory_order_release);
}

void pool_stop(void) {
  if (!take_pool()) return;
  for (; pool.worker_count; pool.worker_count--) {
    Thread *worker = &pool.threads[pool.worker_count];
    worker->must_stop = true;
    wake(worker);
    pthread_join(worker->handle, NULL);
    worker->must_stop = false;
  }
  atomic_store_explicit(&pool.is_taken, false, memory_order_release);
}
