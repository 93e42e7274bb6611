// Links two stand-alone models, "free" with a free batch and "fixed" with one of 3, and runs both in memory of its own.
// Reads x f32[3, 40] from standard input, and writes y f32[3, 24] twice. It is linked with the allocators wrapped.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fixed.h"
#include "free.h"

#define EXPECT(condition) ((condition) ? (void)0 : (fprintf(stderr, "%s: %s\n", #condition, error.message), exit(1)))
#define FORBID(name) \
  void __wrap_##name(void) { abort(); }

FORBID(malloc)
FORBID(calloc)
FORBID(posix_memalign)
FORBID(mmap)
FORBID(pthread_create)

enum { ROWS = 3, INNER = 40, COLUMNS = 24, GUARD = 0x5a };

static tegula_standalone_error error;
static float x[ROWS][INNER], y[ROWS][COLUMNS];
static char memory[1 << 20];

int main(void) {
  EXPECT(fread(x, sizeof(x), 1, stdin));
  tegula_standalone_tensor input = {x, sizeof(x), 2, {ROWS, INNER}}, output = {0};
  size_t bytes;
  EXPECT(!free_measure(&input, &output, &bytes, &error));
  EXPECT(bytes < sizeof(memory) && output.bytes == sizeof(y) && output.dims[0] == ROWS);
  EXPECT(free_run_in(memory, bytes, &input, &output, &error) == TEGULA_STANDALONE_BAD_DATA);
  output.data = y;
  EXPECT(free_run_in(memory, bytes - 1, &input, &output, &error) == TEGULA_STANDALONE_OUT_OF_MEMORY);

  memset(memory, GUARD, sizeof(memory));
  EXPECT(!free_run_in(memory + 1, bytes, &input, &output, &error));
  for (size_t i = 0; i < sizeof(memory); i++) EXPECT((i >= 1 && i <= bytes) || memory[i] == GUARD);
  fwrite(y, sizeof(y), 1, stdout);

  static char exact[FIXED_MEMORY_BYTES];
  memset(y, 0, sizeof(y));
  EXPECT(!fixed_run_in(exact, sizeof(exact), &input, &output, &error));
  fwrite(y, sizeof(y), 1, stdout);
  input.dims[0] = 2;
  EXPECT(fixed_run_in(exact, sizeof(exact), &input, &output, NULL) == TEGULA_STANDALONE_BAD_DATA);
}
