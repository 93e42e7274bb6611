// A .npy file.
#include "cli/npy.h"

#include <stdlib.h>
#include <string.h>

#include "fuzz.h"

static int64_t read_bytes(void *handle, const char *name, void *buffer, size_t count) {
  (void)name;
  Input *rest = handle;
  if (count > rest->size) count = rest->size;
  memcpy(buffer, rest->data, count);
  *rest = (Input){rest->data + count, rest->size - count};
  return (int64_t)count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  tegula_tensor tensor = {0};
  if (!npy_read(&(Stream){"input", read_bytes, &(Input){data, size}, size}, &tensor)) {
    npy_header(&tensor);
    free(tensor_preview(&tensor));
  }
  free(tensor.data);
  return 0;
}
