#include "files_fixture.h"

#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/mapped_file.h"

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  (void)status, (void)kind, (void)walk;
  return remove(path);
}

static void remove_folder(void *path) {
  assert_int_equal(chdir("/"), 0);
  assert_int_equal(nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

void enter_temporary_folder(Context *context) {
  char *path = arena_format(&context->arena, "%s/tegula test XXXXXX", P_tmpdir);
  assert_non_null(mkdtemp(path));
  context_defer(context, remove_folder, path);
  assert_int_equal(chdir(path), 0);
}

void write_whole_file(const char *path, const void *bytes, size_t count) {
  // A program that was read earlier may still have the old file mapped.
  (void)remove(path);
  FILE *file = fopen(path, "wb");
  if (!file) {
    fail_msg("cannot write %s", path);
    return;
  }
  assert_int_equal(fwrite(bytes, 1, count, file), count);
  assert_int_equal(fclose(file), 0);
}

char *read_whole_file(Context *context, const char *path, size_t *size) {
  Bytes bytes;
  assert_true(mapped_file_open(context, path, "file", &bytes));
  if (size) *size = bytes.size;
  return memcpy(NEW_ARRAY(&context->arena, char, bytes.size + 1), bytes.data, bytes.size);
}

void edit_file(Context *context, const char *path, const char *old, const char *replacement) {
  const char *text = read_whole_file(context, path, NULL), *place = strstr(text, old);
  if (!place) {
    fail_msg("no %s in\n%s", old, text);
    return;
  }
  text = arena_format(&context->arena, "%.*s%s%s", (int)(place - text), text, replacement, place + strlen(old));
  write_whole_file(path, text, strlen(text));
}

size_t count_matches(const char *pattern) {
  glob_t found;
  size_t count = glob(pattern, 0, NULL, &found) ? 0 : found.gl_pathc;
  globfree(&found);
  return count;
}
