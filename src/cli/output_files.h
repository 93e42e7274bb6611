// Writing files so that a failure or an interruption leaves nothing behind, and damages nothing that was there.
#pragma once

#include "../support/stage.h"
#include "console.h"
#include "tegula/pim.h"

typedef struct {
  char *path;
  const void *header, *body;
  size_t header_bytes, body_bytes;
  tegula_listing *listing;  // Optional, and written last.
} OutputFile;

// False, with errno set, if the stream takes no more.
bool listing_write(tegula_listing *listing, FILE *stream);

// Adds a file to a stage, under the last part of its path. It fails silently if an interruption is waiting.
ExitStatus output_file_stage(Stage *stage, const OutputFile *file);

// Writes every file whole, and then moves them all into place. Their paths differ only in the last part. `folder`,
// unless it is NULL, is created first, with its parents.
ExitStatus output_files_write(const char *folder, const OutputFile *files, int count);

// For a path that the user chose: follows symbolic links, and writes straight into a device or a pipe.
ExitStatus output_listing_write(const char *path, tegula_listing *listing);
ExitStatus output_text_write(const char *path, const char *text);

// A PIM model's folder. An interruption waits until it is written.
ExitStatus output_program_write(const char *folder, const tegula_model *model, tegula_pim_encoding encoding);
