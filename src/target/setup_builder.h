// Plans a function's setup, and the copying of the constants that its body reads as they are.
#pragma once

#include "runtime/setup.h"
#include "target/program.h"

// The result is in the context's arena, and borrows the function's constants. Releases the scratch arena.
Setup setup_build(Context *context, const Program *program);
