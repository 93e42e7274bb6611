// An entry is a header, a snapshot of the binary, a snapshot of the model, and then the constants that lie in none of
// the model's files, because the compiler decoded or computed them.
//
// Variants that only their guards tell apart take the first free one of a few slots, or else the last.
#include "api/code_cache.h"

#include <stdlib.h>
#include <string.h>

#include "api/fingerprint.h"
#include "api/model_snapshot.h"
#include "import/onnx/external.h"
#include "support/build_id.h"
#include "support/cache_folder.h"
#include "support/integers.h"
#include "support/text.h"

enum { DEFAULT_MEBIBYTES = 512, SLOT_COUNT = 8 };

struct CodeCache {
  Compilation *compilation;
  const CacheFolder *folder;
  Digest fingerprint;
  Digest key;  // Of the slot that was looked into last.
  const char *name;
};

typedef struct {
  Digest checksum;  // Of all that follows it.
  Digest key;
  size_t binary_bytes, model_bytes;
} Header;

// The files that constants lie in, by number. Those of external data follow.
enum { FILE_ENTRY, FILE_MODEL, FILE_EXTERNAL };

typedef struct {
  int file;
  size_t offset_bytes;  // In an entry, from the end of its snapshots.
} Place;

typedef struct {
  const char *name;
  Digest digest;
} ExternalFile;

typedef struct {
  CpuBinary binary;
  Place *places;  // One for each constant.
  LIST(ExternalFile) externals;
} StoredBinary;

static bool read_bound(Context *context, int64_t *most_bytes) {
  const char *text = secure_getenv("TEGULA_CACHE_MIB");
  if (text && text[strspn(text, "0123456789")]) {
    return error_at(context, NULL, "TEGULA_CACHE_MIB: expected a number of mebibytes, or 0 for no cache, found \"%s\"",
                    text);
  }
  *most_bytes = saturating_multiply(text && *text ? strtoll(text, NULL, 10) : DEFAULT_MEBIBYTES, 1 << 20);
  return true;
}

tegula_status *code_cache_open(Compilation *compilation) {
  Context *context = compilation->context;
  int64_t most_bytes = 0;
  if (!read_bound(context, &most_bytes)) return status_from_context(TEGULA_BAD_ARGUMENT, context);
  if (!compilation_open_source(compilation)) return status_from_context(TEGULA_BAD_MODEL, context);
  Bytes build = build_id_of((void (*)(void))code_cache_open);
  const CacheFolder *folder = most_bytes && build.size ? cache_folder_open(context, most_bytes) : NULL;
  if (!folder) return NULL;
  CodeCache cache = {compilation, folder, .fingerprint = compilation_fingerprint(compilation, build)};
  compilation->cache = COPY_ARRAY(&context->arena, CodeCache, &cache, 1);
  compilation->onnx.path = compilation->source->path;
  compilation->onnx.opened = NEW(&context->arena, DataFiles);
  return NULL;
}

static void choose_slot(CodeCache *cache, int slot) {
  Bytes parts[] = {{.data = &cache->fingerprint, .size = sizeof(Digest)}, {.data = &slot, .size = sizeof(slot)}};
  cache->key = digest_parts((BytesList){parts, .count = COUNT_OF(parts)});
  _Static_assert(2 * sizeof(Digest) == CACHE_NAME_DIGITS, "a key names its file");
  Text name = {.arena = &cache->compilation->context->arena};
  for (size_t i = 0; i < sizeof(Digest); i++) text_print(&name, "%02x", cache->key.bytes[i]);
  cache->name = text_string(&name);
}

// Takes `size` bytes off the front.
static Bytes take(Bytes *rest, size_t size) {
  Bytes front = {rest->data, size, rest->is_mapped};
  *rest = (Bytes){(const char *)rest->data + size, rest->size - size, rest->is_mapped};
  return front;
}

// Leaves what follows the header in `rest`.
static const Header *read_entry(const CodeCache *cache, Bytes *rest) {
  if (!cache_folder_read(cache->folder, cache->name, rest) || rest->size < sizeof(Header)) return NULL;
  const Header *header = take(rest, sizeof(Digest)).data;
  Digest checksum = digest_parts((BytesList){rest, .count = 1});
  take(rest, sizeof(Header) - sizeof(Digest));
  return digests_equal(header->checksum, checksum) && digests_equal(header->key, cache->key) ? header : NULL;
}

// If one is missing or refused, the import says so.
static bool open_externals(Compilation *compilation, const StoredBinary *stored, Bytes *files) {
  Context *context = compilation->context;
  ExternalFiles opener = external_files(context, &compilation->onnx);
  FOR_EACH (external, stored->externals) {
    bool is_open = external_open(&opener, NULL, external.name, &files[external_index]);
    context->error = NULL;
    if (!is_open || !digests_equal(external.digest, digest_file(&context->scratch, files[external_index])))
      return false;
  }
  return true;
}

// `rest` is what follows the entry's snapshots.
static bool restore_binary(Compilation *compilation, Bytes snapshot, Bytes rest) {
  Arena *arena = &compilation->context->arena;
  StoredBinary *stored = snapshot_restore(arena, snapshot);
  Bytes *files = NEW_ARRAY(arena, Bytes, FILE_EXTERNAL + stored->externals.count);
  files[FILE_ENTRY] = rest;
  files[FILE_MODEL] = compilation->bytes;
  if (!open_externals(compilation, stored, files + FILE_EXTERNAL)) return false;
  BytesList constants = stored->binary.setup.constants;
  FOR_EACH (constant, constants) {
    Place place = stored->places[constant_index];
    Bytes file = files[place.file];
    take(&file, place.offset_bytes);
    constants.items[constant_index] = take(&file, constant.size);
  }
  compilation->binary = stored->binary;
  return true;
}

bool code_cache_find(CodeCache *cache, Bytes *model_snapshot) {
  Compilation *compilation = cache->compilation;
  const Facts *facts = compilation->onnx.facts;
  for (int slot = 0; slot < SLOT_COUNT; slot++) {
    choose_slot(cache, slot);
    Bytes rest;
    const Header *header = read_entry(cache, &rest);
    if (!header) break;
    Bytes binary = take(&rest, header->binary_bytes);
    *model_snapshot = take(&rest, header->model_bytes);
    if (!facts || model_snapshot_serves(&compilation->context->scratch, *model_snapshot, *facts))
      return restore_binary(compilation, binary, rest);
  }
  return false;
}

static void snapshot_stored(Snapshot *snapshot, void *root) {
  StoredBinary *stored = root;
  snapshot_cpu_binary(snapshot, &stored->binary);
  SNAPSHOT_ARRAY(snapshot, stored->places, stored->binary.setup.constants.count);
  const ExternalFile *externals = SNAPSHOT_ARRAY(snapshot, stored->externals.items, stored->externals.count);
  for (int i = 0; i < stored->externals.count; i++) snapshot_text(snapshot, &externals[i].name);
}

// Returns the files by their numbers.
static BytesList list_files(const Compilation *compilation, StoredBinary *stored) {
  Arena *scratch = &compilation->context->scratch;
  BytesList files = {0};
  LIST_PUSH(scratch, &files, (Bytes){0});
  LIST_PUSH(scratch, &files, compilation->bytes);
  FOR_EACH (file, compilation->onnx.opened->list) {
    LIST_PUSH(scratch, &stored->externals, (ExternalFile){file.name, digest_file(scratch, file.bytes)});
    LIST_PUSH(scratch, &files, file.bytes);
  }
  return files;
}

static Place find_place(BytesList files, Bytes constant) {
  FOR_EACH (file, files) {
    if (bytes_contain(file, constant)) return (Place){file_index, (uintptr_t)constant.data - (uintptr_t)file.data};
  }
  return (Place){FILE_ENTRY, 0};
}

// Adds those that the entry has to hold to its `parts`.
static void place_constants(const Compilation *compilation, StoredBinary *stored, BytesList *parts) {
  Arena *scratch = &compilation->context->scratch;
  BytesList files = list_files(compilation, stored), constants = stored->binary.setup.constants;
  stored->places = NEW_ARRAY(scratch, Place, constants.count);
  size_t held_bytes = 0;
  FOR_EACH (constant, constants) {
    Place place = find_place(files, constant);
    if (place.file == FILE_ENTRY) {
      place.offset_bytes = held_bytes;
      held_bytes += constant.size;
      LIST_PUSH(scratch, parts, constant);
    }
    stored->places[constant_index] = place;
  }
}

// Code from a file that was written meanwhile would be found by the digests of other contents.
static bool files_are_as_read(const Compilation *compilation) {
  const OnnxSource *onnx = &compilation->onnx;
  FOR_EACH (file, onnx->opened->list) {
    if (!kept_file_is_as_read(compilation->context, onnx->kept, file.name, file.bytes)) return false;
  }
  return kept_file_is_as_read(compilation->context, onnx->kept, MODEL_FILE_NAME, compilation->bytes);
}

void code_cache_store(const CodeCache *cache, Bytes model_snapshot) {
  enum { CHECKSUM, REST_OF_HEADER, BINARY, MODEL, CONSTANTS };
  const Compilation *compilation = cache->compilation;
  Arena *scratch = &compilation->context->scratch;
  BytesList parts = {NEW_ARRAY(scratch, Bytes, CONSTANTS), CONSTANTS, CONSTANTS};
  StoredBinary stored = {.binary = compilation->binary};
  place_constants(compilation, &stored, &parts);
  if (!files_are_as_read(compilation)) return;
  parts.items[BINARY] = snapshot_take(scratch, &stored, sizeof(stored), snapshot_stored);
  parts.items[MODEL] = model_snapshot;
  Header header = {.key = cache->key, .binary_bytes = parts.items[BINARY].size, .model_bytes = model_snapshot.size};
  parts.items[REST_OF_HEADER] = (Bytes){.data = &header, .size = sizeof(header)};
  parts.items[CHECKSUM] = take(&parts.items[REST_OF_HEADER], sizeof(Digest));
  header.checksum = digest_parts((BytesList){parts.items + REST_OF_HEADER, .count = parts.count - REST_OF_HEADER});
  cache_folder_write(cache->folder, cache->name, parts);
}
