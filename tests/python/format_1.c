// A stand-alone model of format 1, which doubles a vector. It stands for the libraries that users have stored, so it
// has declarations of its own, and is never to be changed.
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { OK, BAD_DATA, OUT_OF_MEMORY };

typedef struct {
  void *data;
  size_t bytes;
  int rank;
  int64_t dims[16];
} Tensor;

typedef struct {
  const char *name, *source_name, *type;
  int element_bytes, rank;
  const int64_t *dims;
  const char *const *dim_names;
} Port;

typedef struct {
  int format, input_count, output_count, feature_count, property_count;
  bool has_late_sizes;
  const Port *inputs, *outputs;
  const char *const *features;
  int64_t weight_bytes;
  const char *const (*properties)[2];
  const char *producer, *graph_name, *domain, *documentation, *graph_documentation;
  int64_t version;
} Description;

__attribute__((section(".note.tegula"), aligned(4), used)) static const struct {
  uint32_t owner_bytes, prefix_bytes, version;
  char owner[8], prefix[4];
} note = {7, 4, 1, "tegula", "old"};

static const int64_t dims[] = {-1};
static const char *const dim_names[] = {"n"}, *const properties[][2] = {{"key", "value"}};
static const Port input = {"x", NULL, "f32", 4, 1, dims, dim_names}, output = {"y", NULL, "f32", 4, 1, dims, dim_names};
static const Description description = {1, 1,          1,       0,       1,  false, &input, &output, NULL,
                                        0, properties, "maker", "twice", "", "",    "",     7};

const Description *old_describe(void) { return &description; }

int old_create(int threads, const void **instance, const char *error) {
  (void)threads, (void)error;
  *instance = &description;
  return OK;
}

void old_destroy(void *instance) { (void)instance; }

int old_run(void *instance, const Tensor *x, Tensor *y, const bool *cancel, char error[1024]) {
  (void)instance, (void)cancel;
  if (x->rank != 1) {
    snprintf(error, 1024, "expected a vector");
    return BAD_DATA;
  }
  float *doubled = y->data ? y->data : malloc(x->bytes);
  if (!doubled) return OUT_OF_MEMORY;
  for (int64_t i = 0; i < x->dims[0]; i++) doubled[i] = 2 * ((const float *)x->data)[i];
  *y = (Tensor){doubled, x->bytes, 1, {x->dims[0]}};
  return OK;
}
