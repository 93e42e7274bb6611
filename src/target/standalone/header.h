// The C header of a stand-alone model.
#pragma once

#include "runtime/standalone/image.h"

const char *standalone_header(Arena *arena, const StandaloneImage *image, const char *prefix);
