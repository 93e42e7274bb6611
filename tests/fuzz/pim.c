// The files of a PIM program for two cores, which is read and verified. An empty file of instructions is left out.
#include "tegula/pim.h"

#include "fuzz.h"
#include "support/arena.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const char *const instructions[] = {"core_0.pim", "core_1.pim", "core_0.json", "core_1.json"};
  static const char *const others[] = {"tegula.json", "config.json", "chip.json", "network.json",
                                       "weights.bin", "memory.bin",  "ports.bin", "quantities.bin"};
  Input rest = {data, size};
  for (int i = 0; i < COUNT_OF(instructions); i++) {
    Input part = fuzz_take_part(&rest);
    fuzz_write(instructions[i], part.size ? part : (Input){0});
  }
  for (int i = 0; i < COUNT_OF(others); i++) fuzz_write(others[i], fuzz_take_part(&rest));
  tegula_model *model;
  tegula_status_destroy(tegula_pim_load(fuzz_folder(), NULL, &model));
  tegula_model_destroy(model);
  return 0;
}
