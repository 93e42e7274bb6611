// Reading `.pb` files.
#include <string.h>

#include "api/sequences.h"

typedef struct {
  const char *path;
  PortKind kind;
  tegula_tensor *value;
} ValueFile;

static tegula_status *read_value(Context *context, void *state) {
  const ValueFile *file = state;
  OnnxSource source = {.path = file->path};
  OnnxValue read = {0};
  if (!mapped_file_open(context, file->path, "tensor file", &source.bytes) ||
      !onnx_read_value(context, &source, file->kind, &read)) {
    return status_from_context(TEGULA_BAD_DATA, context);
  }
  TensorList tensors = {0};
  FOR_EACH (from, read.tensors) {
    tegula_tensor tensor = {.type = (tegula_type)from.type,
                            .rank = from.rank,
                            .data = (void *)from.elements.data,
                            .bytes = from.elements.size};
    memcpy(tensor.dims, from.extents, from.rank * sizeof(int64_t));
    LIST_PUSH(&context->arena, &tensors, tensor);
  }
  tegula_tensor value = {0};
  Failure failure;
  if (!value_store(file->kind, read.is_absent, tensors, &value, &failure))
    return status_from_failure(TEGULA_BAD_DATA, &failure);
  *file->value = value;
  return NULL;
}

tegula_status *tegula_value_read(const char *path, const tegula_port *port, tegula_tensor *value) {
  if (!path || !value) return status_create(TEGULA_BAD_ARGUMENT, "expected a path and a tensor, found NULL");
  return status_guard_briefly(read_value, &(ValueFile){path, port ? port_kind(port) : PORT_TENSOR, value});
}

tegula_status *tegula_tensor_read(const char *path, tegula_tensor *tensor) {
  return tegula_value_read(path, NULL, tensor);
}
