// A PTX module, as the emulator reads it.
#include <stdlib.h>

#include "fuzz.h"
#include "runtime/emulator/module.h"

enum { ARCHITECTURE = 90 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *text = fuzz_text((Input){data, size});
  GlobalMemory memory = {0};
  Failure failure;
  ptx_module_destroy(ptx_module_create(text, ARCHITECTURE, &memory, &failure), &memory);
  global_memory_release(&memory);
  free(text);
  return 0;
}
