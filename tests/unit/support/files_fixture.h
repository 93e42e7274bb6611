// Files in a folder that goes away with the context.
#pragma once

#include "ir_fixture.h"

// Makes a temporary folder the working directory.
void enter_temporary_folder(Context *context);
void write_whole_file(const char *path, const void *bytes, size_t count);
// With a NUL after it. `size` may be NULL.
char *read_whole_file(Context *context, const char *path, size_t *size);
// Replaces the first `old`, which must be there.
void edit_file(Context *context, const char *path, const char *old, const char *replacement);
size_t count_matches(const char *pattern);
