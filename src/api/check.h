// What checking MLIR files and ONNX test folders share.
#pragma once

#include "api/mismatch.h"
#include "api/model.h"
#include "support/text.h"

typedef struct {
  Context *context;
  Text failures;  // A line or more for each.
  const tegula_source *source;
  const tegula_options *options;
  tegula_check_report *report;
  Text operations;
  Map operations_seen;
  tegula_code code;  // Of the first failure.
} Checker;

// Moves the context's errors to the failures. Left there, they would all be copied for each new one.
void checker_collect(Checker *checker);
// Records and destroys `status`, unless it is NULL. Gives whether it was.
bool checker_accept(Checker *checker, const Location *location, tegula_status *status);
// Runs a model for all its outputs, which last as long as the context, and counts its kernels. NULL after a failure.
const tegula_tensor *checker_run(Checker *checker, const Location *location, tegula_model *model,
                                 const tegula_tensor *inputs, int input_count);
// Counts one check, which has failed unless `mismatch` is NULL. Gives whether it was.
bool checker_judge(Checker *checker, const Location *location, const char *mismatch);

void check_mlir_file(Checker *checker);
void check_onnx_folder(Checker *checker, Tolerance tolerance);
