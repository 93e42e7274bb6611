// File names for a model's outputs, whose own names may hold anything.
#pragma once

#include "console.h"

// One stem for each tensor, to which a suffix may be added. Stems are short, hold only ASCII letters, digits, '_', '-'
// and '.', and differ even where case is ignored. A name that is already such a stem is kept if it can be.
// The caller frees each stem and the array.
char **file_stems(const tegula_tensor *tensors, int count);
