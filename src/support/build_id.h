// What tells one build of a program or a library from every other: the hash of its contents that the linker left in it.
#pragma once

#include "support/mapped_file.h"

// That of the loaded file which holds `function`. Empty if it was linked without one.
Bytes build_id_of(void (*function)(void));
