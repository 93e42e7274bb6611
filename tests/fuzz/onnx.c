// An ONNX model, or else a file that holds one value.
#include "import/onnx/onnx.h"

#include "checks.h"

static bool read_input(Context *context, Input input) {
  OnnxSource source = {.bytes = bytes_of(input)};
  Module module = {0};
  if (onnx_import(context, &source, &module)) {
    fuzz_check_function(context, module.function);
    return true;
  }
  return context->error && (onnx_read_value(context, &source, PORT_TENSOR, &(OnnxValue){0}) ||
                            onnx_read_value(context, &source, PORT_OPTIONAL_SEQUENCE, &(OnnxValue){0}));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) { return fuzz_in_context(read_input, data, size); }
