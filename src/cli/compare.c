// `tegula compare`
#include <string.h>

#include "commands.h"
#include "job.h"

static ExitStatus compare(Job *job, const Arguments *arguments, tegula_model *against, const char *against_name) {
  int count;
  if (job_invent_inputs(job)) return FAILURE;
  announce("comparing with %s", against_name);
  tegula_status *status =
      tegula_compare(job->model, against, job->inputs.items, job->inputs.count, arguments->tolerance, &count);
  if (status) return count < 0 ? job_check_run(job, status) : check(status);
  const char *target = arguments->options.target ? arguments->options.target : "cpu";
  say("%s agrees with %s on %d value%s", target, against_name, count, plural(count));
  return SUCCESS;
}

static bool is_cuda(const char *target) { return target && !strncmp(target, "cuda", strlen("cuda")); }

// Options that describe a processor pass only to a target of the same kind.
ExitStatus command_compare(const Arguments *arguments) {
  tegula_options options = arguments->options;
  options.target = arguments->against ? arguments->against : "reference";
  if (is_cuda(options.target) != is_cuda(arguments->options.target)) {
    options.cpu = options.precision = NULL;
    options.device = 0;
  }
  if (strcmp(options.target, "cpu") != 0) options.triple = NULL;
  if (!is_cuda(options.target) && strcmp(options.target, "cpu") != 0) options.precision = NULL;
  Job job;
  tegula_model *against = NULL;
  ExitStatus status = job_prepare(&job, arguments);
  if (!status) status = check(tegula_model_open(&arguments->source, &options, &against));
  if (!status) status = compare(&job, arguments, against, options.target);
  tegula_model_destroy(against);
  job_release(&job);
  return status;
}
