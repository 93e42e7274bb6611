// The text form of tegula's own IR, at any level.
#include "checks.h"
#include "ir/parse.h"

static bool read_input(Context *context, Input input) {
  const Function *function = parse_function(context, "input", (const char *)input.data, input.size);
  if (function) fuzz_check_function(context, function);
  return function;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) { return fuzz_in_context(read_input, data, size); }
