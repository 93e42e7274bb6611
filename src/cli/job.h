// A compiled model with its inputs and outputs: what `run`, `bench`, `compare` and `simulate` share.
#pragma once

#include "arguments.h"
#include "inputs.h"

typedef struct {
  tegula_model *model;
  const tegula_description *description;
  double compile_seconds;
  Tensors inputs, calibration;
  bool quantizes, has_invented_inputs;
  tegula_tensor *outputs;  // Those that --output names, or else the model's, from the latest run.
  int output_count;
} Job;

// Compiles or loads the model, and reads the inputs that the arguments name. Release `job` whatever the result.
ExitStatus job_prepare(Job *job, const Arguments *arguments);
// Makes up the inputs that were not given. A run that fails then says so.
ExitStatus job_invent_inputs(Job *job);
// As `check`, for the result of a run on the job's inputs.
ExitStatus job_check_run(const Job *job, tegula_status *result);
ExitStatus job_run(Job *job);
void job_release(Job *job);

double clock_seconds(void);
