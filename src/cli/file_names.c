#include "file_names.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *path_suffix(const char *path) {
  const char *dot = strrchr(path, '.');
  return dot ? dot : path + strlen(path);
}

char *path_within(const char *folder, const char *name) {
  return format_text("%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
}

// Leaves room for a number and a suffix within the 143 bytes that the strictest common file system allows.
enum { MOST_STEM_BYTES = 120 };

static char *make_safe(const char *name) {
  static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
  char *stem = must_exist(strndup(*name ? name : "_", MOST_STEM_BYTES));
  for (char *character = stem; *character; character++) {
    if (!strchr(allowed, *character)) *character = '_';
  }
  if (stem[0] == '.' || stem[0] == '-') stem[0] = '_';  // It would be hidden, or look like an option.
  return stem;
}

static int compare_ignoring_case(const void *left, const void *right) { return strcasecmp(left, right); }

// Takes `stem` if nothing in the search tree `taken` clashes with it. Otherwise frees it and returns NULL.
static char *claim(void **taken, char *stem) {
  if (*(char **)must_exist(tsearch(stem, taken, compare_ignoring_case)) == stem) return stem;
  free(stem);
  return NULL;
}

static void keep(void *stem) { (void)stem; }

char **file_stems(const tegula_tensor *tensors, int count) {
  char **stems = allocate(count, sizeof(char *));
  void *taken = NULL;
  // Names that need no change choose first, so that a changed name never displaces one.
  for (int i = 0; i < count; i++) {
    char *stem = make_safe(tensors[i].name);
    if (!strcmp(stem, tensors[i].name)) stems[i] = claim(&taken, format_text("%s", stem));
    free(stem);
  }
  for (int i = 0; i < count; i++) {
    if (!stems[i]) stems[i] = claim(&taken, make_safe(tensors[i].name));
    for (int number = i; !stems[i]; number += count) {
      char *stem = make_safe(tensors[i].name);
      stems[i] = claim(&taken, format_text("%s-%d", stem, number));
      free(stem);
    }
  }
  tdestroy(taken, keep);
  return stems;
}
