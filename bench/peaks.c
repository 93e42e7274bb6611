// Prints the f32 FMA peak of THREADS threads in GFLOP/s, and then the GB/s at which they read memory. Build it with
// -O2 -march=native -pthread.
//
// For the first, each thread keeps enough independent chains of the host's widest vectors in registers to hide the
// FMA's latency. For the second, each sums its share of a buffer far larger than the caches. All threads run each short
// trial together; the fastest trial is the one that the rest of the machine disturbed least.

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 24 };
#elif defined(__AVX__)
enum { LANES = 8, CHAINS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, CHAINS = 24 };
#else
enum { LANES = 4, CHAINS = 12 };
#endif
enum { STEPS = 1000000, FMA_TRIALS = 200, READ_TRIALS = 20, TRIALS = FMA_TRIALS + READ_TRIALS, MAX_THREADS = 4096 };
// One stream cannot keep a core's prefetchers busy.
enum { BUFFER_BYTES = 1 << 30, STREAMS = 4 };

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));

static double now_seconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

// Clang splits 512-bit vectors on some CPUs unless the function asks for them.
#if defined(__clang__)
__attribute__((min_vector_width(512)))
#endif
static void
run_chains(void) {
  volatile Vector opaque = (Vector){0} + 0.5f;  // Hides the operands from the optimiser, and keeps the results alive.
  Vector half = opaque, chains[CHAINS];
#pragma GCC unroll 32
  for (int i = 0; i < CHAINS; i++) chains[i] = opaque;
  for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 32
    for (int i = 0; i < CHAINS; i++) chains[i] = chains[i] * half + half;
  }
#pragma GCC unroll 32
  for (int i = 0; i < CHAINS; i++) opaque = chains[i];
}

static void read_streams(const Vector *vectors, size_t stream_length) {
  Vector sums[STREAMS] = {0};
  for (size_t step = 0; step < stream_length; step++) {
#pragma GCC unroll 32
    for (int i = 0; i < STREAMS; i++) sums[i] += vectors[i * stream_length + step];
  }
  volatile Vector kept;
  for (int i = 0; i < STREAMS; i++) kept = sums[i];
  (void)kept;
}

typedef struct {
  pthread_t thread;
  Vector *share;
  size_t stream_length;
  pthread_barrier_t *barrier;
  double start_seconds[TRIALS], end_seconds[TRIALS];
} Worker;

static void *run_trials(void *argument) {
  Worker *worker = argument;
  // Untouched pages would all be the one page of zeros.
  memset(worker->share, 0x3f, STREAMS * worker->stream_length * sizeof(Vector));
  for (int trial = 0; trial < TRIALS; trial++) {
    pthread_barrier_wait(worker->barrier);
    worker->start_seconds[trial] = now_seconds();
    if (trial < FMA_TRIALS)
      run_chains();
    else
      read_streams(worker->share, worker->stream_length);
    worker->end_seconds[trial] = now_seconds();
  }
  return NULL;
}

// From the first thread's start to the last one's end, so that threads which share a core do not count twice.
static double trial_seconds(const Worker *workers, long count, int trial) {
  double start = workers[0].start_seconds[trial], end = workers[0].end_seconds[trial];
  for (long i = 1; i < count; i++) {
    if (workers[i].start_seconds[trial] < start) start = workers[i].start_seconds[trial];
    if (workers[i].end_seconds[trial] > end) end = workers[i].end_seconds[trial];
  }
  return end - start;
}

static double best_seconds(const Worker *workers, long count, int first_trial, int end_trial) {
  double best = trial_seconds(workers, count, first_trial);
  for (int trial = first_trial + 1; trial < end_trial; trial++) {
    double seconds = trial_seconds(workers, count, trial);
    if (seconds < best) best = seconds;
  }
  return best;
}

int main(int argument_count, char **arguments) {
  long count = argument_count == 2 ? strtol(arguments[1], NULL, 10) : 0;
  if (count < 1 || count > MAX_THREADS) {
    fprintf(stderr, "usage: peaks THREADS (1 to %d)\n", MAX_THREADS);
    return 2;
  }
  static Vector buffer[BUFFER_BYTES / sizeof(Vector)];
  // An odd length keeps the streams out of each other's cache sets.
  size_t stream_length = (BUFFER_BYTES / sizeof(Vector) / STREAMS / (size_t)count - 1) | 1;
  static Worker workers[MAX_THREADS];
  static pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, NULL, (unsigned)count);
  for (long i = 0; i < count; i++) {
    workers[i] =
        (Worker){.share = buffer + i * STREAMS * stream_length, .stream_length = stream_length, .barrier = &barrier};
    if (pthread_create(&workers[i].thread, NULL, run_trials, &workers[i]) != 0) {
      fprintf(stderr, "peaks: cannot start thread %ld of %ld\n", i + 1, count);
      return 1;
    }
  }
  for (long i = 0; i < count; i++) pthread_join(workers[i].thread, NULL);

  double operations = 2.0 * LANES * CHAINS * STEPS, bytes = (double)(STREAMS * stream_length * sizeof(Vector));
  printf("%.1f %.1f\n", 1e-9 * operations * (double)count / best_seconds(workers, count, 0, FMA_TRIALS),
         1e-9 * bytes * (double)count / best_seconds(workers, count, FMA_TRIALS, TRIALS));
  return 0;
}
