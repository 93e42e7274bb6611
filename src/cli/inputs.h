// A model's inputs, from the files that --input names or from a seeded generator.
#pragma once

#include "tensors.h"

// Each of `files` is `[NAME=]FILE`. Whether the tensors suit the model is left to the run, which checks that for every
// caller.
ExitStatus inputs_read(const char *const *files, int count, const tegula_description *model, Tensors *inputs);

// Adds a tensor for each required input that `inputs` lacks, the same on every call.
ExitStatus inputs_invent(const tegula_description *model, Tensors *inputs);
