// Compiles a vector-level function for the host, to run until the context is released.
#pragma once

#include "ir_fixture.h"
#include "runtime/executor.h"
#include "target/cpu/program.h"

typedef struct {
  Program program;
  int64_t workspace_bytes;
  CpuImage image;
  Plan plan;
  Workspace *workspace;
  Failure failure;
} Loaded;

Loaded *load_function(Context *context, Function *function);
// The workspace's shapes, inputs and outputs are set.
bool loaded_run(Loaded *loaded);
