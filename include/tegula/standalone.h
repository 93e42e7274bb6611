// Compiling a model to an object file that needs only the C library. tegula_model_open loads a shared library that was
// linked from one, if its path ends in ".so".
#pragma once

#include "tegula/tegula.h"

#ifdef __cplusplus
extern "C" {
#endif

// The object file is `head` and then `weights`.
typedef struct {
  const void *head, *weights;
  size_t head_bytes, weight_bytes;
  const char *header;  // The C header that declares its functions.
  const char *triple;  // NULL if it is for this machine's architecture.
} tegula_object;

// The name of each function starts with `prefix`, a C identifier. The CPU need not be one whose code this machine can
// run. A model that a run would have to compile, or that has state, is TEGULA_BAD_MODEL.
TEGULA_API TEGULA_MUST_USE tegula_status *tegula_compile(const tegula_source *source, const tegula_options *options,
                                                         const char *prefix, tegula_object **object);
// Accepts NULL.
TEGULA_API void tegula_object_destroy(tegula_object *object);

#ifdef __cplusplus
}
#endif
