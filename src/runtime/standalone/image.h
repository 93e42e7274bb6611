// What the compiler adds to the embedded runtime to make it one model's. Only the interface and the note are a stored
// format: all the rest is private to the runtime that travels in the same file.
#pragma once

#include "runtime/plan.h"
#include "runtime/standalone/interface.h"

// In the interface's names, this stands for the model's prefix.
#define STANDALONE_PLACEHOLDER "MODEL"
// The owner of an ELF note whose type is the format and whose contents are the prefix, with its NUL.
#define STANDALONE_NOTE_OWNER "tegula"

typedef struct {
  tegula_standalone description;
  Plan plan;
} StandaloneImage;

#define STANDALONE_IMAGE_SYMBOL "standalone_image"
extern const StandaloneImage standalone_image;
