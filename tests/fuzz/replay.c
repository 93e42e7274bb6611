// Stands in for libFuzzer, with any compiler: gives the target each file that is named.
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "fuzz.h"

int main(int argc, char **argv) {
  for (int i = 1; i < argc; i++) {
    struct stat about;
    FILE *file = stat(argv[i], &about) ? NULL : fopen(argv[i], "rb");
    if (!file) {
      perror(argv[i]);
      return 1;
    }
    uint8_t *data = malloc(about.st_size ? about.st_size : 1);
    if (!data) abort();
    size_t size = fread(data, 1, about.st_size, file);
    (void)fclose(file);
    LLVMFuzzerTestOneInput(data, size);
    free(data);
  }
  return 0;
}
