#include "support/kept_files.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// Both are totals. Past the last descriptor, which only a file for each weight reaches, a file is found by its path.
enum { MOST_COPIED_BYTES = 4 << 20, MOST_DESCRIPTORS = 64 };

struct KeptFile {
  const char *path;
  void *copy;
  size_t size;
  int descriptor;
  uint64_t fingerprint;
  KeptFile *older;
};

// Renaming a file changes its ctime, so that cannot count. Samples stand in, for a writer that restores the mtime.
static uint64_t fingerprint_of(int descriptor) {
  enum { SAMPLE_COUNT = 64, SAMPLE_BYTES = 256 };
  struct stat about;
  if (fstat(descriptor, &about)) return 0;
  int64_t marks[] = {(int64_t)about.st_ino, about.st_size, about.st_mtim.tv_sec, about.st_mtim.tv_nsec};
  uint64_t hash = hash_bytes(marks, sizeof(marks));
  for (int i = 0; i < SAMPLE_COUNT; i++) {
    char sample[SAMPLE_BYTES];
    ssize_t count = pread(descriptor, sample, sizeof(sample), about.st_size / SAMPLE_COUNT * i);
    hash = hash_combine(hash, hash_bytes(sample, count < 0 ? 0 : (size_t)count));
  }
  return hash;
}

static KeptFile *add_file(KeptFiles *files, const char *name, const char *path) {
  KeptFile *file = NEW(files->arena, KeptFile);
  *file = (KeptFile){.path = arena_format(files->arena, "%s", path), .descriptor = -1, .older = files->newest};
  map_put_named(files->arena, &files->by_name, arena_format(files->arena, "%s", name), file);
  return files->newest = file;
}

static bool is_small(const KeptFiles *files, Bytes bytes) {
  return files->copied_bytes + bytes.size <= MOST_COPIED_BYTES;
}

static void keep_copy(KeptFiles *files, KeptFile *file, Bytes bytes) {
  file->copy = malloc(bytes.size + 1);
  if (!file->copy) longjmp(*files->arena->on_exhaustion, 1);
  memcpy(file->copy, bytes.data, bytes.size);
  file->size = bytes.size;
  files->copied_bytes += bytes.size;
}

bool kept_files_open(Context *context, KeptFiles *files, const char *name, const char *path, const char *role,
                     Bytes *bytes) {
  KeptFile *file = add_file(files, name, path);
  file->descriptor = mapped_file_descriptor(path);
  bool is_mapped = mapped_file_map(context, file->descriptor, path, role, bytes);
  if (is_mapped && is_small(files, *bytes)) keep_copy(files, file, *bytes);
  // The model may do without a file that failed, or get it at a second try.
  if (!file->copy) file->fingerprint = fingerprint_of(file->descriptor);
  if (!is_mapped) return false;
  if (file->copy || files->descriptor_count == MOST_DESCRIPTORS) {
    close(file->descriptor);
    file->descriptor = -1;
  } else {
    files->descriptor_count++;
  }
  return true;
}

// -1 on failure.
static int write_nameless_file(Bytes bytes) {
  const char *chosen = secure_getenv("TMPDIR"), *folder = chosen && *chosen ? chosen : P_tmpdir;
  int descriptor = open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (descriptor < 0 || file_write(descriptor, (BytesList){&bytes, .count = 1})) return descriptor;
  close(descriptor);
  return -1;
}

void kept_files_add(KeptFiles *files, const char *name, Bytes bytes) {
  KeptFile *file = add_file(files, name, "<bytes>");
  if (!is_small(files, bytes)) file->descriptor = write_nameless_file(bytes);
  if (file->descriptor >= 0) {
    file->fingerprint = fingerprint_of(file->descriptor);
  } else {
    keep_copy(files, file, bytes);
  }
}

// For a file that has no copy.
static bool check_intact(Context *context, const KeptFile *file) {
  int descriptor = file->descriptor >= 0 ? file->descriptor : mapped_file_descriptor(file->path);
  bool is_intact = descriptor >= 0 && fingerprint_of(descriptor) == file->fingerprint;
  if (descriptor != file->descriptor) close(descriptor);
  if (is_intact) return true;
  return error_at(context, NULL,
                  "this run needs the model to be compiled again, but \"%s\" has changed since it was opened",
                  file->path);
}

bool kept_files_reopen(Context *context, const KeptFiles *files, const char *name, Bytes *bytes) {
  const KeptFile *file = map_get_named(&files->by_name, name);
  if (!file) return error_at(context, NULL, "the file \"%s\" could not be read when the model was opened", name);
  *bytes = (Bytes){.data = file->copy, .size = file->size};
  if (file->copy) return true;
  if (!check_intact(context, file)) return false;
  return file->descriptor >= 0 ? mapped_file_map(context, file->descriptor, file->path, "file", bytes)
                               : mapped_file_open(context, file->path, "file", bytes);
}

bool kept_files_check(Context *context, const KeptFiles *files) {
  for (const KeptFile *file = files->newest; file; file = file->older) {
    if (!file->copy && !check_intact(context, file)) return false;
  }
  return true;
}

bool kept_file_is_as_read(Context *context, const KeptFiles *files, const char *name, Bytes bytes) {
  const KeptFile *file = map_get_named(&files->by_name, name);
  bool is_intact = !file || (file->copy ? !memcmp(file->copy, bytes.data, bytes.size) : check_intact(context, file));
  context->error = NULL;
  return is_intact;
}

void kept_files_release(KeptFiles *files) {
  for (KeptFile *file = files->newest; file; file = file->older) {
    free(file->copy);
    if (file->descriptor >= 0) close(file->descriptor);
  }
  *files = (KeptFiles){.arena = files->arena};
}
