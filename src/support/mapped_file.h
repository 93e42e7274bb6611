// Whole files as read-only memory, until the context is released.
#pragma once

#include "support/context.h"

typedef struct {
  const void *data;
  size_t size;
  bool is_mapped;  // In a file mapping, whose pages may be dropped and read again; otherwise ordinary memory.
} Bytes;

typedef LIST(Bytes) BytesList;

static inline bool bytes_contain(Bytes whole, Bytes part) {
  size_t offset = (uintptr_t)part.data - (uintptr_t)whole.data;
  return offset < whole.size && part.size <= whole.size - offset;
}

// Maps a regular file. Anything else is refused, without blocking. `role` names the file in errors: "model file".
MUST_USE bool mapped_file_open(Context *context, const char *path, const char *role, Bytes *bytes);
// The same in two steps, for a caller that keeps the descriptor. The second reports a failure of the first.
int mapped_file_descriptor(const char *path);
MUST_USE bool mapped_file_map(Context *context, int descriptor, const char *path, const char *role, Bytes *bytes);

// Fills an empty file. Going past the process's limit on the size of files is a failure here, and not a signal.
MUST_USE bool file_write(int descriptor, BytesList parts);
