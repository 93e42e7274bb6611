// The parts of paths, and file names for a model's outputs, whose own names may hold anything.
#pragma once

#include "console.h"

// From the last dot on, or the empty end of a path that has none.
const char *path_suffix(const char *path);
// `folder` is not empty. The caller frees the result.
char *path_within(const char *folder, const char *name);

// One stem for each tensor, to which a suffix may be added. Stems are short, hold only ASCII letters, digits, '_', '-'
// and '.', and differ even where case is ignored. A name that is already such a stem is kept if it can be.
// The caller frees each stem and the array.
char **file_stems(const tegula_tensor *tensors, int count);
