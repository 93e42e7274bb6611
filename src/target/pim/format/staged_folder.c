// The stage is beside the destination, and its folder of files takes the destination's place. An earlier output leaves
// through EARLIER, which nobody deletes while the user's files may be in it.
#include "target/pim/format/staged_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/stage.h"

#define EARLIER "old"

struct StagedFolder {
  Context *context;
  FolderKind kind;
  const char *path;            // As the user wrote it.
  char destination[PATH_MAX];  // Without a link or a slash at its end.
  LIST(const char *) made;     // Folders to remove again, last first, if they are empty.
  Stage stage;
  FILE *file;
  bool has_stage, replaces, has_failed;
};

static bool fail(StagedFolder *folder, const char *reason) {
  if (!folder->has_failed) error_at(folder->context, NULL, "cannot write folder \"%s\": %s", folder->path, reason);
  folder->has_failed = true;
  return false;
}

static bool check(StagedFolder *folder, bool has_succeeded) { return has_succeeded || fail(folder, strerror(errno)); }

static const char *next_name(DIR *entries) {
  for (const struct dirent *entry; (entry = readdir(entries));)
    if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) return entry->d_name;
  return NULL;
}

static void clean_up(void *resource) {
  StagedFolder *folder = resource;
  if (folder->file) (void)fclose(folder->file);
  if (folder->has_stage) stage_end(&folder->stage);
  while (folder->made.count) rmdir(folder->made.items[--folder->made.count]);
  folder->file = NULL;
}

static bool may_replace(StagedFolder *folder) {
  const char *marker = arena_format(&folder->context->scratch, "%s/%s", folder->destination, folder->kind.marker);
  DIR *entries = opendir(folder->destination);
  if (!entries) return fail(folder, errno == ENOTDIR ? "a file of that name exists" : strerror(errno));
  bool is_ours = !next_name(entries) || !access(marker, F_OK);
  closedir(entries);
  if (!is_ours) return fail(folder, "it holds other files and no earlier output; name a new or empty folder");
  char working[PATH_MAX];
  // The user's shell would be left in a deleted folder.
  bool is_working = getcwd(working, sizeof(working)) && !strcmp(working, folder->destination);
  return !is_working || fail(folder, "the working directory cannot be replaced; name a folder in it");
}

static bool make_parents(StagedFolder *folder) {
  Arena *arena = &folder->context->arena;
  size_t length = strlen(folder->path);
  while (length > 1 && folder->path[length - 1] == '/') length--;
  if (!length || length >= PATH_MAX) return fail(folder, strerror(length ? ENAMETOOLONG : ENOENT));
  memcpy(folder->destination, folder->path, length);
  folder->destination[length] = '\0';
  for (size_t i = 1; i < length; i++) {
    if (folder->path[i] != '/') continue;
    const char *parent = arena_format(arena, "%.*s", (int)i, folder->path);
    if (!access(parent, F_OK)) continue;
    LIST_PUSH(arena, &folder->made, parent);
    if (!check(folder, !mkdir(parent, 0777) || errno == EEXIST)) return false;
  }
  return true;
}

static void make_stage(StagedFolder *folder) {
  int parent_length = (int)(basename(folder->destination) - folder->destination);
  const char *parent = arena_format(&folder->context->scratch, "%.*s.", parent_length, folder->destination);
  folder->has_stage = true;
  check(folder, stage_begin(&folder->stage, AT_FDCWD, parent));
}

StagedFolder *staged_folder_begin(Context *context, const char *path, FolderKind kind) {
  StagedFolder *folder = NEW(&context->arena, StagedFolder);
  *folder = (StagedFolder){.context = context, .kind = kind, .path = path};
  context_defer(context, clean_up, folder);
  folder->replaces = realpath(path, folder->destination) != NULL;
  if (folder->replaces ? may_replace(folder) : make_parents(folder)) make_stage(folder);
  return folder;
}

static void end_file(StagedFolder *folder) {
  FILE *file = folder->file;
  folder->file = NULL;
  if (file) check(folder, !fclose(file));
}

void staged_folder_start_file(StagedFolder *folder, const char *name) {
  end_file(folder);
  if (folder->has_failed) return;
  int descriptor = stage_add(&folder->stage, arena_copy_text(&folder->context->arena, name), 0666);
  folder->file = descriptor < 0 ? NULL : fdopen(descriptor, "wb");
  if (!folder->file && descriptor >= 0) close(descriptor);
  check(folder, folder->file);
}

void staged_folder_write(StagedFolder *folder, const void *bytes, size_t count) {
  if (count && !folder->has_failed) check(folder, fwrite(bytes, 1, count, folder->file) == count);
}

// In one step if the file system can, so that the destination is never missing.
static bool exchange(int hidden, const char *destination) {
  if (renameat(hidden, STAGE_FILES, hidden, EARLIER)) return false;
  if (!renameat2(hidden, EARLIER, AT_FDCWD, destination, RENAME_EXCHANGE)) return true;
  if (renameat(hidden, EARLIER, hidden, STAGE_FILES) || renameat(AT_FDCWD, destination, hidden, EARLIER)) return false;
  if (!renameat(hidden, STAGE_FILES, AT_FDCWD, destination)) return true;
  int reason = errno;
  (void)renameat(hidden, EARLIER, AT_FDCWD, destination);
  errno = reason;
  return false;
}

// Moves the user's files from the earlier output to the new one. Returns whether only the kind's own are left.
static bool rescue_users_files(const StagedFolder *folder) {
  int earlier = openat(folder->stage.hidden, EARLIER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  DIR *entries = earlier < 0 ? NULL : fdopendir(earlier);
  if (!entries) {
    if (earlier >= 0) close(earlier);
    return false;
  }
  bool are_moved = true;
  for (const char *name; (name = next_name(entries));) {
    if (!folder->kind.owns(name)) are_moved &= !renameat(earlier, name, folder->stage.files, name);
  }
  closedir(entries);
  return are_moved;
}

static void move_into_place(StagedFolder *folder) {
  if (!check(folder, stage_gather(&folder->stage))) return;
  int hidden = folder->stage.hidden;
  if (!folder->replaces) {
    check(folder, !renameat(hidden, STAGE_FILES, AT_FDCWD, folder->destination));
  } else if (check(folder, exchange(hidden, folder->destination)) && rescue_users_files(folder)) {
    (void)renameat(hidden, EARLIER, hidden, STAGE_FILES);  // To be deleted with the stage.
  }
}

bool staged_folder_commit(StagedFolder *folder) {
  end_file(folder);
  if (!folder->has_failed) move_into_place(folder);
  clean_up(folder);
  return !folder->has_failed;
}
