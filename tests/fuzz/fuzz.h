// What the fuzz targets share. A target accepts any bytes: a refusal is a success, and only a crash, a leak, a hang or
// a broken promise is a finding. tests/python/fuzzing.py writes the seeds.
#pragma once

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

typedef struct {
  const uint8_t *data;
  size_t size;
} Input;

// An input that stands for several files or arguments has a line of `====` between them. Takes the first off `rest`.
Input fuzz_take_part(Input *rest);
// With a NUL after it. The caller frees it.
char *fuzz_text(Input input);

// A folder of this process's own, which goes at exit.
const char *fuzz_folder(void);
// Writes a file there, or deletes it if `contents` are NULL. The path holds until the next call.
const char *fuzz_write(const char *name, Input contents);
