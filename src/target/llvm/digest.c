#include "target/llvm/digest.h"

#include <llvm-c/blake3.h>
#include <string.h>

#include "runtime/cores.h"
#include "runtime/pages.h"
#include "runtime/pool.h"
#include "support/integers.h"

enum { CHUNK_BYTES = 2 << 20 };

Digest digest_parts(BytesList parts) {
  llvm_blake3_hasher hasher;
  llvm_blake3_hasher_init(&hasher);
  FOR_EACH (part, parts) llvm_blake3_hasher_update(&hasher, part.data, part.size);
  Digest digest;
  llvm_blake3_hasher_finalize(&hasher, digest.bytes, sizeof(digest.bytes));
  return digest;
}

typedef struct {
  Bytes file;
  Digest *digests;
} Chunks;

static void digest_chunks(void *state, int thread, int64_t first, int64_t end) {
  (void)thread;
  const Chunks *chunks = state;
  for (int64_t i = first; i < end; i++) {
    Bytes chunk = {.data = (const char *)chunks->file.data + i * CHUNK_BYTES,
                   .size = (size_t)min_of(CHUNK_BYTES, (int64_t)chunks->file.size - i * CHUNK_BYTES)};
    chunks->digests[i] = digest_parts((BytesList){&chunk, .count = 1});
    if (chunks->file.is_mapped) pages_drop_mapped(chunk.data, chunk.size);
  }
}

Digest digest_file(Arena *scratch, Bytes file) {
  int64_t count = ceil_divide((int64_t)file.size, CHUNK_BYTES);
  Chunks chunks = {file, NEW_ARRAY(scratch, Digest, count)};
  pool_run(count > 1 ? cores_available() : 1, count, digest_chunks, &chunks);
  return digest_parts((BytesList){&(Bytes){.data = chunks.digests, .size = count * sizeof(Digest)}, .count = 1});
}

bool digests_equal(Digest first, Digest second) { return !memcmp(first.bytes, second.bytes, sizeof(first.bytes)); }
