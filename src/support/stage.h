// Files on their way into a folder, so that a writer that dies leaves as little as Linux allows, and not for long.
//
// A file has no name while it is written, if the file system allows that. Whatever needs a name before its final one
// lies in a hidden folder, `.tegula-N`, which its writer keeps locked. The next writer to the same folder deletes those
// that nobody has locked.
//
// This needs only the C library, and allocates nothing: the command has a copy of its own. A failure leaves its reason
// in errno.
#pragma once

#include <stdbool.h>

// The folder of files within the hidden one. Anything else that a writer puts there is never deleted.
#define STAGE_FILES "new"

enum { STAGE_MOST_NAMELESS = 256 };

typedef struct {
  int folder;
  int hidden, lock, files;  // -1 until they are needed.
  char hidden_name[sizeof(".tegula-2147483647")];
  int nameless_count;
  struct {
    const char *name;
    int descriptor;
  } nameless[STAGE_MOST_NAMELESS];
} Stage;

// `base` and `folder` are as for openat. End the stage whatever the result.
bool stage_begin(Stage *stage, int base, const char *folder);
// A descriptor to write a new file through, or -1. The caller closes it before the next call, and keeps `name` alive.
int stage_add(Stage *stage, const char *name, unsigned permissions);
// Has all the files so far lie in STAGE_FILES under their names.
bool stage_gather(Stage *stage);
// Moves one file into the folder, in place of any of that name. No file moves until all have found room.
bool stage_place(Stage *stage, const char *name);
// Deletes the files that are left. Ending it again does nothing.
void stage_end(Stage *stage);
