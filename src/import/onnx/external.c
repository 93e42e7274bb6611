#include "import/onnx/external.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static const char *property_of(const TensorProto *tensor, const char *key) {
  FOR_EACH (property, tensor->external_data) {
    if (!strcmp(property.key, key)) return property.value;
  }
  return NULL;
}

// An absent number is 0.
static bool read_number(Context *context, const Location *location, const TensorProto *tensor, const char *key,
                        uint64_t *number) {
  const char *text = property_of(tensor, key);
  *number = 0;
  if (!text) return true;
  errno = 0;
  *number = strtoull(text, NULL, 10);
  return (*text && !text[strspn(text, "0123456789")] && !errno) ||
         error_at(context, location, "expected a number of bytes as the %s of the external data, found \"%s\"", key,
                  text);
}

// With its final slash.
static const char *folder_of(Arena *arena, const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? arena_format(arena, "%.*s", (int)(slash + 1 - path), path) : "./";
}

// Without links, or NULL with errno set.
static const char *resolve(Arena *arena, const char *path) {
  return realpath(path, arena_allocate(arena, PATH_MAX, 1));
}

static bool climbs(Arena *arena, const char *name) { return strstr(arena_format(arena, "/%s/", name), "/../"); }

// Hugging Face's cache links a model and its data into one folder of blobs, so that is the model's folder too.
static bool is_beside_model(Arena *arena, const char *model_path, const char *resolved) {
  const char *model = resolve(arena, model_path), *folder = resolve(arena, folder_of(arena, model_path));
  if (model && !strcmp(folder_of(arena, model), folder_of(arena, resolved))) return true;
  if (!folder) return false;
  size_t length = strcmp(folder, "/") ? strlen(folder) : 0;
  return !strncmp(resolved, folder, length) && resolved[length] == '/';
}

static bool open_file(ExternalFiles *files, const Location *location, const char *name, Bytes *file) {
  Context *context = files->context;
  Arena *scratch = &context->scratch;
  if (!files->model_path) {
    return error_at(context, location,
                    "the data is in the file \"%s\"; expected the model as a path to find it by, found bytes", name);
  }
  if (files->kept && files->kept->is_sealed) return kept_files_reopen(context, files->kept, name, file);
  if (name[0] == '/' || climbs(scratch, name)) {
    return error_at(context, location, "expected external data within the model's folder, found the path \"%s\"", name);
  }
  const char *path = arena_format(scratch, "%s%s", folder_of(scratch, files->model_path), name);
  const char *resolved = resolve(scratch, path);
  if (!resolved) return error_at(context, location, "cannot read weight file \"%s\": %s", path, strerror(errno));
  if (!is_beside_model(scratch, files->model_path, resolved)) {
    return error_at(context, location,
                    "expected external data within the model's folder, found that \"%s\" links out of it", name);
  }
  return files->kept ? kept_files_open(context, files->kept, name, resolved, "weight file", file)
                     : mapped_file_open(context, resolved, "weight file", file);
}

ExternalFiles external_files(Context *context, const OnnxSource *source) {
  return (ExternalFiles){context, source->path, source->kept,
                         source->opened ? source->opened : NEW(&context->arena, DataFiles)};
}

bool external_open(ExternalFiles *files, const Location *location, const char *name, Bytes *file) {
  Arena *arena = &files->context->arena;
  const Bytes *known = map_get_named(&files->opened->by_name, name);
  if (known) {
    *file = *known;
    return true;
  }
  if (!open_file(files, location, name, file)) return false;
  map_put_named(arena, &files->opened->by_name, name, COPY_ARRAY(arena, Bytes, file, 1));
  LIST_PUSH(arena, &files->opened->list, (DataFile){name, *file});
  return true;
}

bool external_keep_all(ExternalFiles *files, NameList names) {
  Bytes file;
  FOR_EACH (name, names) {
    if (!map_get_named(&files->kept->by_name, name) && !external_open(files, NULL, name, &file)) return false;
  }
  return true;
}

bool external_find(ExternalFiles *files, const Location *location, const TensorProto *tensor, size_t size,
                   Bytes *bytes) {
  Context *context = files->context;
  const char *name = property_of(tensor, "location");
  if (!name || !*name) return error_at(context, location, "expected the location of the external data, found none");
  uint64_t offset, length;
  if (!read_number(context, location, tensor, "offset", &offset) ||
      !read_number(context, location, tensor, "length", &length)) {
    return false;
  }
  if (length && length != size) {
    return error_at(context, location, "expected %zu bytes of external data, found a length of %" PRIu64, size, length);
  }
  Bytes file = {0};
  if (!external_open(files, location, name, &file)) return false;
  if (offset > file.size || size > file.size - offset) {
    return error_at(context, location, "expected %zu bytes at offset %" PRIu64 " of \"%s\", found a file of %zu bytes",
                    size, offset, name, file.size);
  }
  *bytes = (Bytes){(const char *)file.data + offset, size, file.is_mapped};
  return true;
}
