#include "runtime/device.h"

#include <stdlib.h>

#include "runtime/pages.h"

char *device_allocate(Device *device, size_t bytes, const char *purpose, Failure *failure) {
  char *memory =
      device ? device->methods->allocate(device, bytes ? bytes : 1, purpose, failure) : tensor_allocate(bytes);
  if (!memory && !device) failure_out_of_memory(failure, bytes, purpose);
  if (!memory) failure_blame_device(failure);
  return memory;
}

void device_free(Device *device, char *memory) {
  if (device) {
    device->methods->free(device, memory);
  } else {
    free(memory);
  }
}

bool device_locate(Device *device, const void *memory, bool *is_on_device, Failure *failure) {
  *is_on_device = false;
  return !device || !memory || !device->methods->locate ||
         device->methods->locate(device, memory, is_on_device, failure);
}

bool device_read(Device *device, void *target, const void *source, size_t bytes, Failure *failure) {
  DeviceCommand download = {COMMAND_DOWNLOAD, .copy = {target, source, bytes, .runs = 1}};
  return (device->methods->submit(device, NULL, &download, NULL, failure) &&
          device->methods->synchronize(device, NULL, failure)) ||
         failure_blame_device(failure);
}
