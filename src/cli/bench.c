// `tegula bench`. The first run, which sizes the workspace and wakes the threads, is reported apart from the others.
#include <stdlib.h>

#include "bench_report.h"
#include "commands.h"

enum { LEAST_DEFAULT_RUNS = 3, MOST_DEFAULT_RUNS = 100000, DEFAULT_SECONDS = 1 };

static ExitStatus time_run(Job *job, double *seconds) {
  double start = clock_seconds();
  ExitStatus status = job_run(job);
  *seconds = clock_seconds() - start;
  return status;
}

static int compare_seconds(const void *left, const void *right) {
  return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

// `runs` of 0 asks for as many as fit the default time.
static ExitStatus time_runs(Job *job, int runs, BenchReport *report) {
  int least = runs ? runs : LEAST_DEFAULT_RUNS, most = runs ? runs : MOST_DEFAULT_RUNS, count = 0;
  double *seconds = allocate(most, sizeof(double)), deadline = clock_seconds() + DEFAULT_SECONDS;
  double next_announcement = 0;
  ExitStatus status = SUCCESS;
  while (!status && count < most && (count < least || clock_seconds() < deadline)) {
    if (clock_seconds() >= next_announcement) {
      announce("timing run %d", count + 1);
      next_announcement = clock_seconds() + 0.25;  // Doing so at each run would disturb the short ones.
    }
    status = time_run(job, &seconds[count++]);
  }
  qsort(seconds, count, sizeof(double), compare_seconds);
  report->runs = count;
  report->min_seconds = seconds[0];
  report->median_seconds = (seconds[(count - 1) / 2] + seconds[count / 2]) / 2;
  report->max_seconds = seconds[count - 1];
  free(seconds);
  return status;
}

static ExitStatus measure(Job *job, const Arguments *arguments, BenchReport *report) {
  announce("warming up");
  if (job_invent_inputs(job) || time_run(job, &report->first_run_seconds)) return FAILURE;
  ExitStatus status = time_runs(job, arguments->runs, report);
  if (status || !arguments->profile) return status;
  announce("timing each kernel");
  return check(tegula_model_profile(job->model, job->inputs.items, job->inputs.count, report->runs, &report->profile));
}

ExitStatus command_bench(const Arguments *arguments) {
  if (arguments_target_pim(arguments)) return fail_usage("bench times this machine: run and simulate time a PIM chip");
  const tegula_options *options = &arguments->options;
  Job job;
  BenchReport report = {.job = &job,
                        .path = arguments->source.path,
                        .target = options->target ? options->target : "cpu",
                        .threads = options->threads ? options->threads : tegula_default_threads()};
  ExitStatus status = job_prepare(&job, arguments);
  if (!status) status = measure(&job, arguments, &report);
  if (!status) (arguments->json ? bench_report_print_json : bench_report_print)(&report);
  tegula_profile_destroy(report.profile);
  job_release(&job);
  return status;
}
