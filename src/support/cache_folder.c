#include "support/cache_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/stage.h"

// Each write looks at every file, so their number is bounded too.
enum { MOST_FILES = 1024 };

static bool is_private(int descriptor, mode_t kind) {
  struct stat about;
  return !fstat(descriptor, &about) && (about.st_mode & S_IFMT) == kind && about.st_uid == geteuid() &&
         !(about.st_mode & (S_IRWXG | S_IRWXO));
}

// Under sudo, HOME may still be the user's, who could not use what root had made there.
static void make_folder(Arena *scratch, const char *path) {
  const char *parent = dirname(arena_format(scratch, "%s", path));
  struct stat about;
  if (stat(parent, &about) && errno == ENOENT) make_folder(scratch, parent);
  if (!stat(parent, &about) && (about.st_uid == geteuid() || about.st_uid == 0)) (void)mkdir(path, S_IRWXU);
}

static const char *folder_path(Arena *scratch) {
  const char *caches = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
  if (caches && caches[0] == '/') return arena_format(scratch, "%s/tegula", caches);
  return home && home[0] == '/' ? arena_format(scratch, "%s/.cache/tegula", home) : NULL;
}

static void close_descriptor(void *descriptor) { close(*(int *)descriptor); }

const CacheFolder *cache_folder_open(Context *context, int64_t most_bytes) {
  const char *path = folder_path(&context->scratch);
  if (!path) return NULL;
  make_folder(&context->scratch, path);
  CacheFolder *folder = NEW(&context->arena, CacheFolder);
  *folder = (CacheFolder){context, open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC), most_bytes};
  if (folder->descriptor < 0) return NULL;
  context_defer(context, close_descriptor, &folder->descriptor);
  return is_private(folder->descriptor, S_IFDIR) ? folder : NULL;
}

bool cache_folder_read(const CacheFolder *folder, const char *name, Bytes *bytes) {
  int *held = NEW(&folder->context->arena, int);
  int descriptor = *held = openat(folder->descriptor, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return false;
  context_defer(folder->context, close_descriptor, held);
  bool is_read = is_private(descriptor, S_IFREG) && mapped_file_map(folder->context, descriptor, name, "file", bytes);
  folder->context->error = NULL;
  if (is_read) futimens(descriptor, NULL);
  return is_read;
}

typedef struct {
  const char *name;
  int64_t bytes;
  struct timespec last_use;
} CachedFile;

typedef LIST(CachedFile) CachedFiles;

static void close_listing(void *listing) { closedir(listing); }

static CachedFiles list_files(const CacheFolder *folder) {
  Arena *scratch = &folder->context->scratch;
  CachedFiles files = {0};
  int descriptor = openat(folder->descriptor, ".", O_RDONLY | O_CLOEXEC);
  DIR *listing = descriptor < 0 ? NULL : fdopendir(descriptor);
  if (!listing) {
    if (descriptor >= 0) close(descriptor);
    return files;
  }
  context_defer(folder->context, close_listing, listing);
  for (const struct dirent *file; (file = readdir(listing));) {
    struct stat about;
    if (strspn(file->d_name, "0123456789abcdef") != CACHE_NAME_DIGITS) continue;
    if (!fstatat(folder->descriptor, file->d_name, &about, AT_SYMLINK_NOFOLLOW))
      LIST_PUSH(scratch, &files, (CachedFile){arena_copy_text(scratch, file->d_name), about.st_size, about.st_mtim});
  }
  return files;
}

static int compare_newest_first(const void *first, const void *second) {
  struct timespec a = ((const CachedFile *)first)->last_use, b = ((const CachedFile *)second)->last_use;
  return a.tv_sec != b.tv_sec ? (a.tv_sec < b.tv_sec) - (a.tv_sec > b.tv_sec) : (int)(b.tv_nsec - a.tv_nsec);
}

static void make_room(const CacheFolder *folder, int64_t bytes) {
  CachedFiles files = list_files(folder);
  if (files.count) qsort(files.items, files.count, sizeof(CachedFile), compare_newest_first);
  FOR_EACH (file, files) {
    bytes += file.bytes;
    if (bytes > folder->most_bytes || file_index + 1 >= MOST_FILES) unlinkat(folder->descriptor, file.name, 0);
  }
}

void cache_folder_write(const CacheFolder *folder, const char *name, BytesList parts) {
  int64_t bytes = 0;
  FOR_EACH (part, parts) bytes += (int64_t)part.size;
  // No one file may push all the others out.
  if (bytes > folder->most_bytes / 2) return;
  make_room(folder, bytes);
  Stage stage;
  int descriptor = stage_begin(&stage, folder->descriptor, ".") ? stage_add(&stage, name, S_IRUSR | S_IWUSR) : -1;
  bool is_written = descriptor >= 0 && file_write(descriptor, parts);
  if (descriptor >= 0 && !close(descriptor) && is_written) stage_place(&stage, name);
  stage_end(&stage);
}
