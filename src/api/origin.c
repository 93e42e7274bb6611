// What it takes to open a model again, in another process.
#include <string.h>

#include "api/model.h"

const char *tegula_model_data_file(const tegula_model *model, int index) {
  return model && index >= 0 && index < model->data_files.count ? model->data_files.items[index] : NULL;
}

typedef struct {
  const tegula_model *model;
  void *bytes;
  size_t *byte_count;
} Reading;

static tegula_status *read_source(Context *context, void *state) {
  const Reading *reading = state;
  Bytes source = {0};
  if (reading->model->variants && !kept_files_reopen(context, &reading->model->files, MODEL_FILE_NAME, &source))
    return status_from_context(TEGULA_BAD_MODEL, context);
  if (source.size && reading->bytes && source.size <= *reading->byte_count)
    memcpy(reading->bytes, source.data, source.size);
  *reading->byte_count = source.size;
  return NULL;
}

tegula_status *tegula_model_read_source(const tegula_model *model, void *bytes, size_t *byte_count) {
  if (!model || !byte_count) return status_create(TEGULA_BAD_ARGUMENT, "expected a model and a count, found NULL");
  return status_guard_briefly(read_source, &(Reading){model, bytes, byte_count});
}
