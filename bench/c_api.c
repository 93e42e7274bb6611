// Times a model through the C interface: `c_api MODEL THREADS SECONDS INPUT.pb...`, with the inputs in the model's
// order.
//
// It prints the seconds of compiling, of the first run and of the median run, and the number of runs. Then, for each
// output of the last run, it prints the shape on a line and writes the elements to the file `output_N`.

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <tegula/tegula.h>
#include <time.h>

enum { MAX_TENSORS = 16, LEAST_RUNS = 3, MOST_RUNS = 1 << 20, FIRST_INPUT_ARGUMENT = 4 };

typedef struct {
  tegula_model *model;
  tegula_tensor inputs[MAX_TENSORS], outputs[MAX_TENSORS];
  int input_count, output_count;
} Call;

static double now_seconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void require(bool condition, const char *message) {
  if (condition) return;
  fprintf(stderr, "%s\n", message);
  exit(EXIT_FAILURE);
}

static void check(tegula_status *status) { require(!status, tegula_status_message(status)); }

static void bind_tensors(Call *call, char **input_paths) {
  const tegula_description *description = tegula_model_describe(call->model);
  call->output_count = description->output_count;
  require(call->input_count == description->input_count, "expected a file for each input");
  require(call->input_count <= MAX_TENSORS && call->output_count <= MAX_TENSORS, "too many inputs or outputs");
  for (int i = 0; i < call->input_count; i++) {
    check(tegula_tensor_read(input_paths[i], &call->inputs[i]));
    call->inputs[i].name = description->inputs[i].name;
  }
  for (int i = 0; i < call->output_count; i++) call->outputs[i].name = description->outputs[i].name;
}

// Every run allocates its outputs, as one from Python does.
static double time_run(Call *call) {
  double start = now_seconds();
  for (int i = 0; i < call->output_count; i++) {
    tegula_free(call->outputs[i].data);
    call->outputs[i].data = NULL;
  }
  check(tegula_model_run(call->model, call->inputs, call->input_count, call->outputs, call->output_count));
  return now_seconds() - start;
}

static int compare_seconds(const void *left, const void *right) {
  return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

static void print_median(Call *call, double seconds) {
  static double durations[MOST_RUNS];
  int count = 0;
  double deadline = now_seconds() + seconds;
  while (count < LEAST_RUNS || (count < MOST_RUNS && now_seconds() < deadline)) durations[count++] = time_run(call);
  qsort(durations, count, sizeof(double), compare_seconds);
  printf("%.9f %d\n", durations[count / 2], count);
}

static void write_output(const tegula_tensor *output, int index) {
  for (int axis = 0; axis < output->rank; axis++) printf("%" PRId64 " ", output->dims[axis]);
  putchar('\n');
  char path[32];
  snprintf(path, sizeof path, "output_%d", index);
  FILE *file = fopen(path, "wb");
  require(file && fwrite(output->data, 1, output->bytes, file) == output->bytes && !fclose(file), "cannot write");
}

int main(int argument_count, char **arguments) {
  require(argument_count >= FIRST_INPUT_ARGUMENT, "usage: c_api MODEL THREADS SECONDS INPUT.pb...");
  static Call call;
  call.input_count = argument_count - FIRST_INPUT_ARGUMENT;
  tegula_options options = {.threads = (int)strtol(arguments[2], NULL, 10)};
  double start = now_seconds();
  check(tegula_model_open(&(tegula_source){.path = arguments[1]}, &options, &call.model));
  printf("%.9f ", now_seconds() - start);
  bind_tensors(&call, arguments + FIRST_INPUT_ARGUMENT);
  printf("%.9f ", time_run(&call));
  print_median(&call, strtod(arguments[3], NULL));
  for (int i = 0; i < call.output_count; i++) write_output(&call.outputs[i], i);
  tegula_model_destroy(call.model);
  return EXIT_SUCCESS;
}
