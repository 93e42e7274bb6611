// Runs a stand-alone model whose prefix is `model` on the tensors of standard input, and writes its outputs likewise.
// A tensor is its size in bytes, its rank and its extents, each as an int64_t, and then its data.
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

enum { THREADS = 2 };

static void require(int holds, const char *message) {
  if (holds) return;
  (void)fprintf(stderr, "%s\n", message);
  exit(1);
}

static void read_bytes(void *data, size_t size) { require(fread(data, 1, size, stdin) == size, "the input is short"); }

static void write_bytes(const void *data, size_t size) {
  require(fwrite(data, 1, size, stdout) == size, "cannot write");
}

static void read_tensor(tegula_standalone_tensor *tensor) {
  int64_t sizes[2];
  read_bytes(sizes, sizeof(sizes));
  *tensor =
      (tegula_standalone_tensor){.data = malloc((size_t)sizes[0]), .bytes = (size_t)sizes[0], .rank = (int)sizes[1]};
  read_bytes(tensor->dims, (size_t)tensor->rank * sizeof(int64_t));
  read_bytes(tensor->data, tensor->bytes);
}

static void write_tensor(const tegula_standalone_tensor *tensor) {
  write_bytes((int64_t[]){(int64_t)tensor->bytes, tensor->rank}, 2 * sizeof(int64_t));
  write_bytes(tensor->dims, (size_t)tensor->rank * sizeof(int64_t));
  write_bytes(tensor->data, tensor->bytes);
}

int main(void) {
  const tegula_standalone *model = model_describe();
  tegula_standalone_tensor *inputs = calloc((size_t)(model->input_count + model->output_count), sizeof(*inputs)),
                           *outputs = inputs + model->input_count;
  tegula_standalone_error error;
  tegula_instance *instance;
  require(!model_create(THREADS, &instance, &error), error.message);
  for (int i = 0; i < model->input_count; i++) read_tensor(&inputs[i]);
  require(!model_run(instance, inputs, outputs, NULL, &error), error.message);
  for (int i = 0; i < model->output_count; i++) write_tensor(&outputs[i]);
  model_destroy(instance);
  return 0;
}
