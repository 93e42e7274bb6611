#include "job.h"

#include <stdlib.h>
#include <time.h>

double clock_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void choose_outputs(Job *job, const Arguments *arguments) {
  job->output_count = arguments->output_count ? arguments->output_count : job->description->output_count;
  job->outputs = allocate(job->output_count, sizeof(tegula_tensor));
  for (int i = 0; i < job->output_count; i++)
    job->outputs[i].name = arguments->output_count ? arguments->outputs[i] : job->description->outputs[i].name;
}

ExitStatus job_prepare(Job *job, const Arguments *arguments) {
  *job = (Job){.quantizes = arguments->quantize};
  double start = clock_seconds();
  ExitStatus status =
      check(arguments->command == SIMULATE ? tegula_pim_load(arguments->source.path, &arguments->pim.chip, &job->model)
                                           : tegula_model_open(&arguments->source, &arguments->options, &job->model));
  if (status) return status;
  job->compile_seconds = clock_seconds() - start;
  job->description = tegula_model_describe(job->model);
  choose_outputs(job, arguments);
  if (arguments->no_values) return SUCCESS;
  status = inputs_read(arguments->inputs, arguments->input_count, job->description, &job->inputs);
  if (status) return status;
  return inputs_read(arguments->calibrations, arguments->calibration_count, job->description, &job->calibration);
}

ExitStatus job_invent_inputs(Job *job) {
  int given_count = job->inputs.count;
  ExitStatus status = inputs_invent(job->description, &job->inputs);
  job->has_invented_inputs = job->inputs.count > given_count;
  return status;
}

ExitStatus job_check_run(const Job *job, tegula_status *result) {
  ExitStatus status = check(result);
  if (status && job->has_invented_inputs) fail("inputs were made up: --dim and --input choose their sizes and values");
  return status;
}

static void clear_outputs(Job *job) {
  for (int i = 0; i < job->output_count; i++) {
    tegula_free(job->outputs[i].data);
    job->outputs[i] = (tegula_tensor){.name = job->outputs[i].name};
  }
}

ExitStatus job_run(Job *job) {
  clear_outputs(job);
  int count = job->output_count;
  if (job->quantizes) {
    return check(tegula_pim_run_quantized(job->model, job->calibration.items, job->calibration.count, job->inputs.items,
                                          job->inputs.count, job->outputs, count));
  }
  return job_check_run(job, tegula_model_run(job->model, job->inputs.items, job->inputs.count, job->outputs, count));
}

void job_release(Job *job) {
  if (!job->description) return;
  clear_outputs(job);
  free(job->outputs);
  tensors_release(&job->inputs);
  tensors_release(&job->calibration);
  tegula_model_destroy(job->model);
}
