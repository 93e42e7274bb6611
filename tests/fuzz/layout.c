// `tegula layout`, given a shape and then up to three layouts, or else only a file of Triton's IR.
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/layout/explain.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Input rest = {data, size}, first = fuzz_take_part(&rest);
  char *shape = fuzz_text(first), *layouts[MAX_LAYOUTS];
  Arguments arguments = {.command = LAYOUT, .paths = (const char **)layouts};
  while (rest.size && arguments.path_count < MAX_LAYOUTS)
    layouts[arguments.path_count++] = fuzz_text(fuzz_take_part(&rest));
  if (!arguments.path_count) {
    arguments.layout.ir = fuzz_write("kernel.ttgir", first);
  } else if (*shape) {
    arguments.layout.shape = shape;
  }
  command_layout(&arguments);
  for (int i = 0; i < arguments.path_count; i++) free(layouts[i]);
  free(shape);
  return 0;
}
