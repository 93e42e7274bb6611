// An entry is a header, a snapshot of the binary, a snapshot of the model, and then the constants that lie in none of
// the model's files, because the compiler decoded or computed them.
#include "api/code_cache.h"

#include <stdlib.h>
#include <string.h>

#include "api/targets.h"
#include "import/onnx/external.h"
#include "runtime/plan_snapshot.h"
#include "support/build_id.h"
#include "support/cache_folder.h"
#include "support/integers.h"
#include "target/llvm/digest.h"

enum { DEFAULT_MEBIBYTES = 512 };

struct CodeCache {
  Compilation *compilation;
  const CacheFolder *folder;
  Digest key;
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

// Each part has its length before it, so that no two lists give the same bytes.
static void add_to_key(Arena *arena, BytesList *key, const void *data, size_t size) {
  LIST_PUSH(arena, key, (Bytes){.data = COPY_ARRAY(arena, size_t, &size, 1), .size = sizeof(size)});
  LIST_PUSH(arena, key, (Bytes){.data = arena_copy(arena, data, size, 1), .size = size});
}

static void add_text_to_key(Arena *arena, BytesList *key, const char *text) {
  add_to_key(arena, key, text, text ? strlen(text) + 1 : 0);
}

_Static_assert(sizeof(tegula_options) == 72, "add to the key any new option that compiling depends on");

static void add_options_to_key(Arena *arena, BytesList *key, const Compilation *compilation) {
  const tegula_options *options = &compilation->options;
  const CodegenTarget *cpu = &compilation->cpu.codegen;
  // Messages and profiles give places in MLIR by the file's path.
  const char *path = mlir_format(compilation->bytes) == MLIR_FORMAT_NONE ? NULL : compilation->source->path;
  const char *texts[] = {compilation->target->name,
                         options->function,
                         options->precision,
                         cpu->cpu,
                         cpu->features,
                         cpu->tuning,
                         cpu->triple,
                         path};
  for (int i = 0; i < COUNT_OF(texts); i++) add_text_to_key(arena, key, texts[i]);
  Machine machine = compilation->machine;
#if __has_builtin(__builtin_clear_padding)
  __builtin_clear_padding(&machine);
#endif
  add_to_key(arena, key, &machine, sizeof(machine));
  add_to_key(arena, key, &compilation->onnx.separates_dimensions, sizeof(bool));
  for (int i = 0; i < options->dim_count; i++) {
    add_text_to_key(arena, key, options->dims[i].name);
    add_to_key(arena, key, &options->dims[i].size, sizeof(int64_t));
  }
}

static Digest compute_key(const Compilation *compilation, Bytes build) {
  Arena *scratch = &compilation->context->scratch;
  BytesList key = {0};
  add_to_key(scratch, &key, build.data, build.size);
  Bytes llvm = codegen_identity(scratch);
  add_to_key(scratch, &key, llvm.data, llvm.size);
  Digest model = digest_file(scratch, compilation->bytes);
  add_to_key(scratch, &key, &model, sizeof(model));
  add_options_to_key(scratch, &key, compilation);
  return digest_parts(key);
}

static bool read_bound(Context *context, int64_t *most_bytes) {
  const char *text = secure_getenv("TEGULA_CACHE_MIB");
  if (text && text[strspn(text, "0123456789")]) {
    return error_at(context, NULL, "TEGULA_CACHE_MIB: expected a number of mebibytes, or 0 for no cache, found \"%s\"",
                    text);
  }
  *most_bytes = saturating_multiply(text && *text ? strtoll(text, NULL, 10) : DEFAULT_MEBIBYTES, 1 << 20);
  return true;
}

tegula_status *code_cache_open(Compilation *compilation, CodeCache **cache) {
  Context *context = compilation->context;
  *cache = NULL;
  int64_t most_bytes = 0;
  if (!read_bound(context, &most_bytes)) return status_from_context(TEGULA_BAD_ARGUMENT, context);
  if (!compilation_open_source(compilation)) return status_from_context(TEGULA_BAD_MODEL, context);
  Bytes build = build_id_of((void (*)(void))code_cache_open);
  const CacheFolder *folder = most_bytes && build.size ? cache_folder_open(context, most_bytes) : NULL;
  if (!folder) return NULL;
  Digest key = compute_key(compilation, build);
  _Static_assert(2 * sizeof(key) == CACHE_NAME_DIGITS, "a key names its file");
  Text name = {.arena = &context->arena};
  for (size_t i = 0; i < sizeof(key); i++) text_print(&name, "%02x", key.bytes[i]);
  *cache = NEW(&context->arena, CodeCache);
  **cache = (CodeCache){compilation, folder, key, text_string(&name)};
  return NULL;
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
  ExternalFiles opener = {.context = context, .model_path = compilation->source->path, .kept = compilation->onnx.kept};
  FOR_EACH (external, stored->externals) {
    bool is_open = external_open(&opener, NULL, external.name, &files[external_index]);
    context->error = NULL;
    if (!is_open || !digests_equal(external.digest, digest_file(&context->scratch, files[external_index])))
      return false;
  }
  return true;
}

bool code_cache_find(const CodeCache *cache, Bytes *model_snapshot) {
  Compilation *compilation = cache->compilation;
  Arena *arena = &compilation->context->arena;
  Bytes rest;
  const Header *header = read_entry(cache, &rest);
  if (!header) return false;
  StoredBinary *stored = snapshot_restore(arena, take(&rest, header->binary_bytes));
  *model_snapshot = take(&rest, header->model_bytes);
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

static void snapshot_binary(Snapshot *snapshot, void *root) {
  const StoredBinary *stored = root;
  const BytesList *objects = &stored->binary.code.objects;
  const Bytes *copies = SNAPSHOT_ARRAY(snapshot, objects->items, objects->count);
  for (int i = 0; i < objects->count; i++) snapshot_array(snapshot, &copies[i].data, copies[i].size);
  snapshot_setup(snapshot, &stored->binary.setup);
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
  KeptMappings mappings = kept_files_mappings(scratch, compilation->onnx.kept);
  FOR_EACH (mapping, mappings) {
    if (!strcmp(mapping.name, MODEL_FILE_NAME)) continue;
    LIST_PUSH(scratch, &stored->externals, (ExternalFile){mapping.name, digest_file(scratch, mapping.bytes)});
    LIST_PUSH(scratch, &files, mapping.bytes);
  }
  return files;
}

static Place find_place(BytesList files, Bytes constant) {
  FOR_EACH (file, files) {
    size_t offset = (uintptr_t)constant.data - (uintptr_t)file.data;
    if (offset < file.size && constant.size <= file.size - offset) return (Place){file_index, offset};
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

void code_cache_store(const CodeCache *cache, Bytes model_snapshot) {
  enum { CHECKSUM, REST_OF_HEADER, BINARY, MODEL, CONSTANTS };
  const Compilation *compilation = cache->compilation;
  Arena *scratch = &compilation->context->scratch;
  BytesList parts = {NEW_ARRAY(scratch, Bytes, CONSTANTS), CONSTANTS, CONSTANTS};
  StoredBinary stored = {.binary = compilation->binary};
  place_constants(compilation, &stored, &parts);
  // Code from a file that was written meanwhile would be found by the digests of other contents.
  if (!kept_files_are_as_read(compilation->context, compilation->onnx.kept)) return;
  parts.items[BINARY] = snapshot_take(scratch, &stored, sizeof(stored), snapshot_binary);
  parts.items[MODEL] = model_snapshot;
  Header header = {.key = cache->key, .binary_bytes = parts.items[BINARY].size, .model_bytes = model_snapshot.size};
  parts.items[REST_OF_HEADER] = (Bytes){.data = &header, .size = sizeof(header)};
  parts.items[CHECKSUM] = take(&parts.items[REST_OF_HEADER], sizeof(Digest));
  header.checksum = digest_parts((BytesList){parts.items + REST_OF_HEADER, .count = parts.count - REST_OF_HEADER});
  cache_folder_write(cache->folder, cache->name, parts);
}
