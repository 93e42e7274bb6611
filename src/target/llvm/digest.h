// Cryptographic hashes, by LLVM's BLAKE3. Nobody can make two inputs that have the same one.
#pragma once

#include "support/mapped_file.h"

typedef struct {
  uint8_t bytes[32];
} Digest;

// Of the parts one after another, wherever they are cut.
Digest digest_parts(BytesList parts);
// Another function, for large inputs: it uses all cores, and leaves no page of a mapped file in memory.
Digest digest_file(Arena *scratch, Bytes file);
bool digests_equal(Digest first, Digest second);
