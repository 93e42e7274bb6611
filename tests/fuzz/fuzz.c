#include "fuzz.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char separator[] = "\n====\n";

Input fuzz_take_part(Input *rest) {
  const uint8_t *end = memmem(rest->data, rest->size, separator, strlen(separator));
  Input part = {rest->data, end ? (size_t)(end - rest->data) : rest->size};
  size_t taken = part.size + (end ? strlen(separator) : 0);
  *rest = (Input){rest->data + taken, rest->size - taken};
  return part;
}

char *fuzz_text(Input input) {
  char *text = calloc(input.size + 1, 1);
  if (!text) abort();
  return memcpy(text, input.data, input.size);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place) {
  (void)about, (void)kind, (void)place;
  return remove(path);
}

static void remove_folder(void) { nftw(fuzz_folder(), remove_entry, 1, FTW_DEPTH | FTW_PHYS); }

const char *fuzz_folder(void) {
  static char folder[] = P_tmpdir "/tegula-fuzz-XXXXXX";
  static const char *made;
  if (!made && (!(made = mkdtemp(folder)) || atexit(remove_folder))) abort();
  return made;
}

const char *fuzz_write(const char *name, Input contents) {
  static char path[PATH_MAX];
  (void)snprintf(path, sizeof path, "%s/%s", fuzz_folder(), name);
  (void)remove(path);
  if (!contents.data) return path;
  FILE *file = fopen(path, "wb");
  if (!file || fwrite(contents.data, 1, contents.size, file) != contents.size || fclose(file)) abort();
  return path;
}
