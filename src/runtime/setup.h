// How a plan's block of weights is filled, as plain data: small plans compute some from constants, with the kernels of
// the plan itself, and other constants are copied as they are.
#pragma once

#include "runtime/plan.h"
#include "support/mapped_file.h"

typedef struct {
  int64_t element_count, bytes;
  int constant;          // Its place among the constants, or -1 if it is computed.
  int64_t offset_bytes;  // In the block of weights, or -1. What has neither place is a temporary.
  int last_step;         // That uses it.
} SetupTensor;

// The plan has no outputs, and each of its inputs is one of the setup's tensors.
typedef struct {
  Plan plan;
  const int *tensors;
} SetupStep;

typedef struct {
  int step_count, tensor_count;
  const SetupStep *steps;
  const SetupTensor *tensors;
  BytesList constants;
  int64_t weight_bytes;
} Setup;

// `plan` has its code, and its block of weights.
MUST_USE bool setup_run(const Setup *setup, const Plan *plan, int threads, Failure *failure);
