// LLVM's lists of a processor's features, such as "+avx,-avx2".
#pragma once

#include <stdbool.h>
#include <string.h>

// `feature` has its sign.
static inline bool features_include(const char *features, const char *feature) {
  size_t length = strlen(feature);
  for (const char *at = features; (at = strstr(at, feature)); at += length) {
    if (at[length] == ',' || !at[length]) return true;
  }
  return false;
}
