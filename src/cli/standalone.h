// `tegula compile -o model.so` and `-o model.o`.
#pragma once

#include "arguments.h"

// Whether a path ends as one of those does.
bool names_standalone_model(const char *path);
// Writes the model and its header, or neither.
ExitStatus standalone_write(const Arguments *arguments);
