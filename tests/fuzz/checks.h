// For the targets that read into a context.
#pragma once

#include "fuzz.h"
#include "ir/op.h"
#include "support/mapped_file.h"

// Calls `read` with a fresh context. It must have reported an error if it returns false.
int fuzz_in_context(bool (*read)(Context *context, Input input), const uint8_t *data, size_t size);
// What a reader builds must be valid, and printable.
void fuzz_check_function(Context *context, const Function *function);

static inline Bytes bytes_of(Input input) { return (Bytes){.data = input.data, .size = input.size}; }
