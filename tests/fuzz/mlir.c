// MLIR text, through the import of StableHLO and TOSA.
#include "checks.h"
#include "import/mlir/import.h"
#include "import/stablehlo/tables.h"
#include "import/tosa/tables.h"

static bool read_input(Context *context, Input input) {
  static const OpTable *const *const dialects[] = {stablehlo_tables, tosa_tables, NULL};
  Module module = {0};
  MlirSource source = {.path = "input", .bytes = bytes_of(input)};
  if (!mlir_import(context, source, &(MlirRequest){.dialects = dialects}, &module)) return false;
  fuzz_check_function(context, module.function);
  return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) { return fuzz_in_context(read_input, data, size); }
