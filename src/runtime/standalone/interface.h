// A stand-alone model, compiled by tegula. Link with the C library: -lm -pthread.
//
// Tensors are dense and row-major, at any alignment, and come in the order of the description's ports. A function that
// can fail fills `error`, unless that is NULL. None prints or ends the process.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// All models of this format share these types, which never change.
#ifndef TEGULA_STANDALONE_FORMAT
#define TEGULA_STANDALONE_FORMAT 1

typedef enum {
  TEGULA_STANDALONE_OK,
  TEGULA_STANDALONE_BAD_DATA,
  TEGULA_STANDALONE_OUT_OF_MEMORY,
  TEGULA_STANDALONE_WRONG_CPU,
  TEGULA_STANDALONE_CANCELLED
} tegula_standalone_code;

typedef struct {
  char message[1024];
} tegula_standalone_error;

typedef struct {
  void *data;
  size_t bytes;  // How many `data` holds.
  int rank;
  int64_t dims[16];
} tegula_standalone_tensor;

typedef struct {
  const char *name, *source_name;  // The second is optional: the name in the program that wrote the model.
  const char *type;                // Such as "f32" or "i64".
  int element_bytes, rank;
  const int64_t *dims;           // -1 where the extent is known only at run time.
  const char *const *dim_names;  // There, the model's name for it, if any; otherwise NULL.
} tegula_standalone_port;

typedef struct {
  const char *key, *value;
} tegula_standalone_property;

typedef struct {
  int format;
  int input_count, output_count, feature_count, property_count;
  bool has_late_sizes;  // Some sizes depend on the inputs' values, and not only on their shapes.
  const tegula_standalone_port *inputs, *outputs;
  const char *const *features;  // That the CPU must have, in LLVM's spelling.
  int64_t weight_bytes;
  const tegula_standalone_property *properties;  // This and the rest are the model's own metadata.
  const char *producer, *graph_name, *domain, *documentation, *graph_documentation;
  int64_t version;
} tegula_standalone;

typedef struct tegula_instance tegula_instance;

#endif

const tegula_standalone *MODEL_describe(void);

// An instance keeps the weights in huge pages, and memory and threads from run to run. `threads` is for each run; 0
// means all that the process may use. Any number of threads may run one instance at once. It also holds the model's
// variables and the state of its random numbers, if there are any; its runs then take turns.
tegula_standalone_code MODEL_create(int threads, tegula_instance **instance, tegula_standalone_error *error);
void MODEL_destroy(tegula_instance *instance);

// Sets the `rank`, `dims` and `bytes` of every output. Where its `data` is NULL, that is set to fresh memory, for
// `free`. Otherwise `data` must hold `bytes` bytes, be large enough, and overlap no other tensor. After a failure
// `outputs` are as they were, apart from the contents of such memory. Unless `cancel` is NULL, the run stops soon after
// another thread or a signal handler sets `*cancel`.
tegula_standalone_code MODEL_run(tegula_instance *instance, const tegula_standalone_tensor *inputs,
                                 tegula_standalone_tensor *outputs, const bool *cancel, tegula_standalone_error *error);

// From the inputs' shapes alone, gives the memory that MODEL_run_in needs, and the `rank`, `dims` and `bytes` of
// `outputs` unless that is NULL. If the model has late sizes, a run may need more, and such an output has 0 `bytes`.
tegula_standalone_code MODEL_measure(const tegula_standalone_tensor *inputs, tegula_standalone_tensor *outputs,
                                     size_t *memory_bytes, tegula_standalone_error *error);

// As MODEL_run, on the calling thread alone and with no allocation. Every output needs its `data`. `memory` may have
// any alignment and contents, and is free again after the call. A model with variables or random numbers refuses.
tegula_standalone_code MODEL_run_in(void *memory, size_t memory_bytes, const tegula_standalone_tensor *inputs,
                                    tegula_standalone_tensor *outputs, tegula_standalone_error *error);

#ifdef __cplusplus
}
#endif
