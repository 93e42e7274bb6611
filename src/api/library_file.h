// Looks at a shared library before the system's loader does, which runs its code and crashes on one that is cut short.
#pragma once

#include "support/mapped_file.h"

bool is_elf(Bytes file);
// The prefix of the one stand-alone model in an ELF file, if this machine and this release can load it; otherwise NULL.
MUST_USE const char *library_file_prefix(Context *context, const char *path, Bytes file);
