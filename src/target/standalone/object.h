// A stand-alone model as one relocatable ELF file: its kernels, its image, the runtime, and last its weights.
#pragma once

#include "runtime/standalone/image.h"
#include "target/llvm/codegen.h"

// Sets the image's features, and gives all of the file that comes before the weights, in the context's arena.
MUST_USE bool standalone_object(Context *context, const KernelTable *kernels, const CodegenTarget *target,
                                StandaloneImage *image, const char *prefix, Bytes *head, Failure *failure);
