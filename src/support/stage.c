// Hidden folders are numbered, so that finding them does not take a listing of the folder, which may be huge. One is
// removed only by whoever holds the lock on its file "lock". A lock on the folder itself would not reach across NFS.
#include "stage.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define DESCRIPTORS "/proc/self/fd"
#define LOCK_FILE "lock"

enum { OPEN_FOLDER = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC };

static void close_if_open(int *descriptor) {
  int reason = errno;
  if (*descriptor >= 0) close(*descriptor);
  *descriptor = -1;
  errno = reason;
}

static void name_hidden(Stage *stage, int number) {
  (void)snprintf(stage->hidden_name, sizeof(stage->hidden_name), ".tegula-%d", number);
}

static void close_hidden(Stage *stage) {
  close_if_open(&stage->files);
  close_if_open(&stage->lock);
  close_if_open(&stage->hidden);
}

// By name, for the writer may have moved the folder that it filled.
static void delete_files(int hidden) {
  int files = openat(hidden, STAGE_FILES, OPEN_FOLDER);
  DIR *listing = files < 0 ? NULL : fdopendir(files);
  if (listing) {
    for (const struct dirent *entry; (entry = readdir(listing));) unlinkat(files, entry->d_name, 0);
    closedir(listing);
  } else {
    close_if_open(&files);
  }
  unlinkat(hidden, STAGE_FILES, AT_REMOVEDIR);
}

// Keeps errno.
static void remove_hidden(Stage *stage) {
  int reason = errno;
  close_if_open(&stage->files);
  if (stage->hidden >= 0) {
    delete_files(stage->hidden);
    unlinkat(stage->hidden, LOCK_FILE, 0);
  }
  close_hidden(stage);
  unlinkat(stage->folder, stage->hidden_name, AT_REMOVEDIR);
  errno = reason;
}

// Fails with EWOULDBLOCK if another has the lock, or has had it and is removing the folder.
static bool take_lock(const Stage *stage) {
  if (flock(stage->lock, LOCK_EX | LOCK_NB)) return false;
  if (!faccessat(stage->hidden, LOCK_FILE, F_OK, 0)) return true;
  errno = EWOULDBLOCK;
  return false;
}

// Returns whether there was such a folder.
static bool remove_if_abandoned(Stage *stage, int number) {
  name_hidden(stage, number);
  stage->hidden = openat(stage->folder, stage->hidden_name, OPEN_FOLDER);
  if (stage->hidden < 0) return false;
  struct stat about;
  if (!fstat(stage->hidden, &about) && about.st_uid == geteuid())
    stage->lock = openat(stage->hidden, LOCK_FILE, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
  if (stage->lock >= 0 && take_lock(stage)) remove_hidden(stage);
  close_hidden(stage);
  return true;
}

bool stage_begin(Stage *stage, int base, const char *folder) {
  enum { LONGEST_GAP = 16 };  // Writers that have finished leave gaps among the numbers.
  stage->hidden = stage->lock = stage->files = -1;
  stage->nameless_count = 0;
  stage->folder = openat(base, folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (stage->folder < 0) return false;
  for (int number = 0, gap = 0; gap < LONGEST_GAP; number++) gap = remove_if_abandoned(stage, number) ? 0 : gap + 1;
  return true;
}

// Where there are no locks it does without, and nothing is ever swept.
static bool furnish_hidden(Stage *stage) {
  stage->hidden = openat(stage->folder, stage->hidden_name, OPEN_FOLDER);
  if (stage->hidden < 0) return false;
  stage->lock = openat(stage->hidden, LOCK_FILE, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (stage->lock < 0 || (!take_lock(stage) && errno == EWOULDBLOCK)) return false;
  if (!mkdirat(stage->hidden, STAGE_FILES, 0777)) stage->files = openat(stage->hidden, STAGE_FILES, OPEN_FOLDER);
  return stage->files >= 0;
}

static bool make_hidden(Stage *stage) {
  for (int number = 0;; number++) {
    name_hidden(stage, number);
    if (mkdirat(stage->folder, stage->hidden_name, S_IRWXU)) {
      if (errno != EEXIST) return false;
    } else if (furnish_hidden(stage)) {
      return true;
    } else if (errno == EWOULDBLOCK) {
      close_hidden(stage);  // A sweep has taken it for abandoned, before it was locked.
    } else {
      remove_hidden(stage);
      return false;
    }
  }
}

// Gives a name in `folder` to the last of the files that have none.
static bool link_last(Stage *stage, int folder) {
  int last = stage->nameless_count - 1;
  char source[sizeof(DESCRIPTORS "/2147483647")];
  (void)snprintf(source, sizeof(source), DESCRIPTORS "/%d", stage->nameless[last].descriptor);
  if (linkat(AT_FDCWD, source, folder, stage->nameless[last].name, AT_SYMLINK_FOLLOW)) return false;
  close(stage->nameless[--stage->nameless_count].descriptor);
  return true;
}

bool stage_gather(Stage *stage) {
  if (stage->files < 0 && !make_hidden(stage)) return false;
  while (stage->nameless_count) {
    if (!link_last(stage, stage->files)) return false;
  }
  return true;
}

// Each nameless file holds a descriptor, most of which are for the rest of the process.
static bool has_enough_nameless(const Stage *stage) {
  struct rlimit limit;
  return stage->nameless_count == STAGE_MOST_NAMELESS ||
         (!getrlimit(RLIMIT_NOFILE, &limit) && (rlim_t)stage->nameless_count > limit.rlim_cur / 4);
}

int stage_add(Stage *stage, const char *name, unsigned permissions) {
  if (has_enough_nameless(stage) && !stage_gather(stage)) return -1;
  int descriptor =
      access(DESCRIPTORS, X_OK) ? -1 : openat(stage->folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, permissions);
  if (descriptor < 0)
    return stage_gather(stage) ? openat(stage->files, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, permissions) : -1;
  stage->nameless[stage->nameless_count].name = name;
  stage->nameless[stage->nameless_count++].descriptor = descriptor;
  return fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
}

// A link cannot replace a file, but a lone new one needs no other name.
bool stage_place(Stage *stage, const char *name) {
  if (stage->files < 0 && stage->nameless_count == 1 && link_last(stage, stage->folder)) return true;
  return stage_gather(stage) && !renameat(stage->files, name, stage->folder, name);
}

void stage_end(Stage *stage) {
  while (stage->nameless_count) close(stage->nameless[--stage->nameless_count].descriptor);
  if (stage->hidden >= 0) remove_hidden(stage);
  close_if_open(&stage->folder);
}
