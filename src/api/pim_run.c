// Running a PIM program on a caller's tensors. They are cut into samples and converted to the f32 that the simulator
// takes; each run has a context of its own, so runs share nothing that they write.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "api/inputs.h"
#include "api/pim.h"
#include "api/tensor.h"
#include "runtime/pages.h"
#include "support/integers.h"
#include "target/pim/format/manifest.h"
#include "target/pim/simulate/execute.h"

typedef struct {
  Samples samples;
  bool has_own_axis;  // They are stacked on a new first axis, rather than joined along the one that they have.
} Batch;

typedef struct {
  const tegula_model *model;
  TensorList inputs, calibration;
  bool quantizes;
  tegula_tensor *outputs;
  int output_count;
  Context *context;
  Failure failure;
} Run;

// Negative if the shape is not that of some samples.
static int64_t count_samples(const PimPort *port, const tegula_tensor *tensor) {
  int added = tensor->rank - port->rank;
  if (added != 0 && added != 1) return -1;
  for (int axis = 1; axis < tensor->rank; axis++) {
    if (tensor->dims[axis] != port->extents[axis - added]) return -1;
  }
  if (!tensor->rank) return 1;
  int64_t each = added ? 1 : port->extents[0];
  return each && tensor->dims[0] % each == 0 ? tensor->dims[0] / each : -1;
}

static bool report_shape(Failure *failure, const PimPort *port, const tegula_tensor *tensor) {
  failure_report(failure, "input \"%s\": expected shape ", port->name);
  failure_append_shape(failure, (TensorShape){port->rank, port->extents});
  failure_append(failure, ", or several such samples along the first axis, found ");
  failure_append_shape(failure, (TensorShape){tensor->rank, tensor->dims});
  return false;
}

static const float *convert_input(Run *run, const tegula_tensor *tensor) {
  if (!check_input_bytes(tensor, dense_bytes(tensor), &run->failure)) return NULL;
  size_t count = dense_bytes(tensor) / tegula_type_bytes(tensor->type);
  float *values = NEW_ARRAY(&run->context->arena, float, count);
  for (size_t i = 0; i < count; i++) values[i] = (float)tegula_element_get(tensor->type, tensor->data, i);
  return values;
}

static bool take_batch(Run *run, TensorList tensors, Batch *batch) {
  const PimProgram *program = &run->model->pim->program;
  Arena *arena = &run->context->arena;
  Failure *failure = &run->failure;
  TensorShape *shapes = NEW_ARRAY(arena, TensorShape, program->inputs.count);
  if (!take_shapes(run->model, shapes, tensors.items, tensors.count, failure)) return false;
  const float **values = NEW_ARRAY(arena, const float *, program->inputs.count);
  *batch = (Batch){.samples = {1, values}};
  for (int i = 0; i < tensors.count; i++) {
    const tegula_tensor *tensor = &tensors.items[i];
    int number = find_input(run->model, tensor->name, i, failure);
    const PimPort *port = &program->inputs.items[number];
    int64_t count = count_samples(port, tensor);
    if (count < 0) return report_shape(failure, port, tensor);
    if (i && count != batch->samples.count) {
      return failure_report(failure, "input \"%s\": expected %" PRId64 " samples, as in \"%s\", found %" PRId64,
                            port->name, batch->samples.count, tensors.items[0].name, count);
    }
    batch->samples.count = count;
    batch->has_own_axis |= tensor->rank > port->rank;
    if (!(values[number] = convert_input(run, tensor))) return false;
  }
  return true;
}

static bool take_calibration(Run *run, Batch *calibration) {
  if (take_batch(run, run->calibration, calibration) &&
      (calibration->samples.count || failure_report(&run->failure, "expected at least one sample, found none"))) {
    return true;
  }
  return failure_report(&run->failure, "calibration: %s",
                        arena_format(&run->context->arena, "%s", run->failure.message));
}

// The port's number, or -1. `result` gets all but fresh memory.
static int shape_output(Run *run, const Batch *batch, int position, tegula_tensor *result) {
  const tegula_model *model = run->model;
  const tegula_tensor *wanted = &run->outputs[position];
  int number = find_output(model, wanted->name, position, &run->failure);
  if (number < 0) return -1;
  const PimPort *port = &model->pim->program.outputs.items[number];
  int64_t count = batch->samples.count;
  int added = port->rank < MAX_RANK && (batch->has_own_axis || (!port->rank && count != 1));
  *result = (tegula_tensor){wanted->name, (tegula_type)port->type, port->rank + added, {1}, wanted->data, 0};
  memcpy(result->dims + added, port->extents, port->rank * sizeof(int64_t));
  result->dims[0] *= count;
  result->bytes = dense_bytes(result);
  return check_output_room(wanted, result->bytes, &run->failure) ? number : -1;
}

static void convert_output(const float *values, tegula_tensor *tensor) {
  bool rounds = !type_is_float((ElementType)tensor->type);
  for (size_t i = 0; i < tensor->bytes / tegula_type_bytes(tensor->type); i++) {
    tegula_element_set(tensor->type, tensor->data, i, rounds ? nearbyintf(values[i]) : values[i]);
  }
}

// The caller's tensors change only once all of them have their memory.
static tegula_status *deliver(Run *run, tegula_tensor *results, const int *numbers, float *const *values) {
  for (int i = 0; i < run->output_count; i++) {
    if (results[i].data || (results[i].data = tensor_allocate(results[i].bytes))) continue;
    while (i--) {
      if (!run->outputs[i].data) free(results[i].data);
    }
    return status_out_of_memory();
  }
  for (int i = 0; i < run->output_count; i++) {
    convert_output(values[numbers[i]], &results[i]);
    run->outputs[i] = results[i];
  }
  return NULL;
}

static tegula_status *simulate(Context *context, void *state) {
  Run *run = state;
  run->context = context;
  const PimModel *pim = run->model->pim;
  Batch batch, calibration;
  if (!take_batch(run, run->inputs, &batch) || (run->calibration.count && !take_calibration(run, &calibration))) {
    return status_from_failure(TEGULA_BAD_DATA, &run->failure);
  }
  tegula_tensor *results = NEW_ARRAY(&context->arena, tegula_tensor, run->output_count);
  int *numbers = NEW_ARRAY(&context->arena, int, run->output_count);
  for (int i = 0; i < run->output_count; i++) {
    numbers[i] = shape_output(run, &batch, i, &results[i]);
    if (numbers[i] < 0) return status_from_failure(TEGULA_BAD_DATA, &run->failure);
  }
  float **values = NEW_ARRAY(&context->arena, float *, pim->program.outputs.count);
  FOR_EACH (port, pim->program.outputs) {
    int64_t count = saturating_multiply(port_element_count(&port), batch.samples.count);
    values[port_index] = NEW_ARRAY(&context->arena, float, count);
  }
  const Samples *scales_from = run->calibration.count ? &calibration.samples : &batch.samples;
  if (batch.samples.count &&
      !pim_execute(context, &pim->program, &pim->chip, batch.samples, run->quantizes ? scales_from : NULL, values)) {
    return status_from_context(TEGULA_BAD_MODEL, context);
  }
  return deliver(run, results, numbers, values);
}

tegula_status *pim_model_run(const tegula_model *model, const tegula_tensor *inputs, int input_count,
                             tegula_tensor *outputs, int output_count) {
  Run run = {
      .model = model, .inputs = tensor_list(inputs, input_count), .outputs = outputs, .output_count = output_count};
  return status_guard_briefly(simulate, &run);
}

tegula_status *tegula_pim_run_quantized(const tegula_model *model, const tegula_tensor *calibration,
                                        int calibration_count, const tegula_tensor *inputs, int input_count,
                                        tegula_tensor *outputs, int output_count) {
  tegula_status *status = pim_model_require(model);
  if (status) return status;
  if (!is_array(calibration, calibration_count) || !is_array(inputs, input_count) || !is_array(outputs, output_count)) {
    return status_create(TEGULA_BAD_ARGUMENT, "expected arrays of calibration tensors, inputs and outputs");
  }
  Run run = {model,   tensor_list(inputs, input_count), tensor_list(calibration, calibration_count), true,
             outputs, .output_count = output_count};
  return status_unless_cancelled(status_guard_briefly(simulate, &run));
}
