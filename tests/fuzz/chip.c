// A chip's configuration, then its network table.
#include "checks.h"
#include "target/pim/format/chip_file.h"

static bool read_input(Context *context, Input input) {
  Input configuration = fuzz_take_part(&input);
  fuzz_write("network.json", input);
  Chip chip;
  if (!chip_load(context, fuzz_write("chip.json", configuration), (ChipOverrides){0}, &chip)) return false;
  chip_print(context, &chip, false, "network.json");
  return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) { return fuzz_in_context(read_input, data, size); }
