// A digest of all that compiling depends on, but for external data: every byte of the model, the options, the variant
// that is asked for, the CPU, and the builds of tegula and LLVM.
#pragma once

#include "api/compilation.h"
#include "target/llvm/digest.h"

// The source is open. `build` is tegula's build id.
Digest compilation_fingerprint(const Compilation *compilation, Bytes build);
