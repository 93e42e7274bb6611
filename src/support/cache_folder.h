// The user's folder of cached files, `tegula` under XDG_CACHE_HOME. It is bounded, and the files that have gone unused
// the longest make room. Any number of processes may share it without a lock: a file appears whole, and is never
// written again.
//
// Nothing here is an error. A folder or a file that cannot be used, or that another user could have written, is simply
// not there. Whoever reads a file checks its contents, which a crash may have damaged.
#pragma once

#include "support/mapped_file.h"

enum { CACHE_NAME_DIGITS = 64 };  // Of the hexadecimal names of the files. Others are left alone.

typedef struct {
  Context *context;
  int descriptor;
  int64_t most_bytes;
} CacheFolder;

// Creates the folder if need be. It stays open as long as the context. NULL if there is none.
const CacheFolder *cache_folder_open(Context *context, int64_t most_bytes);
// Maps a file, which counts as a use.
MUST_USE bool cache_folder_read(const CacheFolder *folder, const char *name, Bytes *bytes);
void cache_folder_write(const CacheFolder *folder, const char *name, BytesList parts);
