// A stand-alone model in a shared library, as an open model. It is used only through the functions that it exports.
#pragma once

#include "api/model.h"

// Completes an empty model if the source is such a library. Only a path that ends in ".so" can be.
MUST_USE tegula_status *library_open(tegula_model *model, const Compilation *compilation, bool only_inspects,
                                     bool *is_library);
// Accepts NULL.
void library_close(Library *library);
