// What the build has put into the compiler for stand-alone models.
#pragma once

#include "support/mapped_file.h"
#include "target/cpu/architecture.h"

typedef struct {
  Bytes bitcode;                // Empty if the build could not compile it.
  const char *const *features;  // Those that it can check for.
  int feature_count;
} EmbeddedRuntime;

EmbeddedRuntime embedded_runtime(const Architecture *architecture);
// The text of runtime/standalone/interface.h.
Bytes embedded_interface(void);
