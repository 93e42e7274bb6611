// The files that a model was read from, so that it can be read again once they are renamed, replaced or deleted,
// without holding its weights in memory twice. Small files are copied. Large ones stay open, and one that is then
// changed in place is an error.
#pragma once

#include "support/mapped_file.h"

typedef struct KeptFile KeptFile;

// Zeroed, apart from the arena.
typedef struct {
  Arena *arena;
  KeptFile *newest;
  Map by_name;
  size_t copied_bytes;
  int descriptor_count;
  bool is_sealed;  // Set once the first reading is over. Nothing changes afterwards, so threads may share it.
} KeptFiles;

// As mapped_file_open, and keeps the file under `name`.
MUST_USE bool kept_files_open(Context *context, KeptFiles *files, const char *name, const char *path, const char *role,
                              Bytes *bytes);
// Keeps bytes that have no file. Large ones go to a nameless file in the temporary folder, if there is room.
void kept_files_add(KeptFiles *files, const char *name, Bytes bytes);
// What was kept under `name`, until the context is released.
MUST_USE bool kept_files_reopen(Context *context, const KeptFiles *files, const char *name, Bytes *bytes);
// Whether every file is still as it was.
MUST_USE bool kept_files_check(Context *context, const KeptFiles *files);
// Whether one file, which gave `bytes`, has not been written since. That is not an error.
bool kept_file_is_as_read(Context *context, const KeptFiles *files, const char *name, Bytes bytes);
void kept_files_release(KeptFiles *files);
