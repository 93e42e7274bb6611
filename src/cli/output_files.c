#include "output_files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "progress.h"

#define DESCRIPTORS "/proc/self/fd"

// Each holds a descriptor.
enum { MOST_NAMELESS = 128 };

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP};
enum { SIGNAL_COUNT = sizeof ending_signals / sizeof ending_signals[0] };

// A mask would not do: the library's threads would take the signal instead.
static volatile sig_atomic_t postponed_signal;

static void postpone_signal(int number) { postponed_signal = number; }

static void postpone_signals(sighandler_t previous[SIGNAL_COUNT]) {
  for (int i = 0; i < SIGNAL_COUNT; i++) {
    previous[i] = signal(ending_signals[i], postpone_signal);
    if (previous[i] == SIG_IGN) signal(ending_signals[i], SIG_IGN);
  }
}

static void resume_signals(const sighandler_t previous[SIGNAL_COUNT]) {
  for (int i = 0; i < SIGNAL_COUNT; i++) signal(ending_signals[i], previous[i]);
  if (postponed_signal) raise(postponed_signal);
}

static ExitStatus fail_writing(const char *path) { return fail("cannot write %s: %s", path, strerror(errno)); }

bool listing_write(tegula_listing *listing, FILE *stream) {
  if (stream == stdout) progress_hide();  // Even a pipe may lead to the terminal.
  size_t length;
  for (const char *part; !postponed_signal && (part = tegula_listing_next(listing, &length));) {
    if (!fwrite(part, length, 1, stream)) return false;
  }
  return true;
}

// Closes `stream`, which is NULL if it could not be opened.
static ExitStatus write_contents(FILE *stream, const OutputFile *file) {
  if (!stream) return fail_writing(file->path);
  bool written = (!file->header_bytes || fwrite(file->header, file->header_bytes, 1, stream)) &&
                 (!file->body_bytes || fwrite(file->body, file->body_bytes, 1, stream)) &&
                 (!file->listing || listing_write(file->listing, stream));
  return fclose(stream) || !written ? fail_writing(file->path) : SUCCESS;
}

// A file on its way to its path. Where the file system allows, it has no name until it is whole, so that not even
// SIGKILL leaves a part of it.
typedef struct {
  int descriptor;  // While it has no name; otherwise -1.
  char *name;      // A hidden one beside its path.
} Draft;

static char *path_beside(const char *path, const char *name) {
  const char *slash = strrchr(path, '/');
  return format_text("%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, name);
}

static int open_nameless(const char *path) {
  if (access(DESCRIPTORS, X_OK)) return -1;
  char *folder = path_beside(path, ".");
  int descriptor = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  free(folder);
  return descriptor;
}

static void choose_name(Draft *draft, const char *path) {
  uint64_t number = 0;
  if (getentropy(&number, sizeof number)) number = (uint64_t)getpid() << 32 ^ (uintptr_t)draft;
  char name[32];
  (void)snprintf(name, sizeof name, ".tegula-%016" PRIx64, number);
  draft->name = path_beside(path, name);
}

static ExitStatus give_name(Draft *draft, const char *path) {
  if (draft->descriptor < 0) return SUCCESS;
  choose_name(draft, path);
  char source[sizeof DESCRIPTORS + 16];
  (void)snprintf(source, sizeof source, DESCRIPTORS "/%d", draft->descriptor);
  ExitStatus status = linkat(AT_FDCWD, source, AT_FDCWD, draft->name, AT_SYMLINK_FOLLOW) ? fail_writing(path) : SUCCESS;
  close(draft->descriptor);
  draft->descriptor = -1;
  return status;
}

static ExitStatus stage(const OutputFile *file, Draft *draft) {
  *draft = (Draft){.descriptor = -1};
  struct stat existing;
  if (!lstat(file->path, &existing) && S_ISDIR(existing.st_mode)) {
    return fail("cannot write %s: it is a folder", file->path);  // Found now, before any other file is renamed.
  }
  draft->descriptor = open_nameless(file->path);
  if (draft->descriptor < 0) choose_name(draft, file->path);
  int descriptor = draft->name ? open(draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)
                               : fcntl(draft->descriptor, F_DUPFD_CLOEXEC, 0);
  return write_contents(descriptor < 0 ? NULL : fdopen(descriptor, "wb"), file);
}

static ExitStatus stage_and_rename(const OutputFile *files, int count) {
  Draft *drafts = allocate(count, sizeof(Draft));
  ExitStatus status = SUCCESS;
  int staged = 0;
  for (; staged < count && !status; staged++) {
    status = stage(&files[staged], &drafts[staged]);
    if (!status && staged >= MOST_NAMELESS) status = give_name(&drafts[staged], files[staged].path);
    if (postponed_signal) status = FAILURE;
  }
  for (int i = 0; i < staged && !status; i++) status = give_name(&drafts[i], files[i].path);
  for (int i = 0; i < staged; i++) {
    if (!status && rename(drafts[i].name, files[i].path)) status = fail_writing(files[i].path);
    if (status && drafts[i].name) unlink(drafts[i].name);
    if (drafts[i].descriptor >= 0) close(drafts[i].descriptor);
    free(drafts[i].name);
  }
  free(drafts);
  return status;
}

// Creates the missing folders of `folder` that end after `offset`, writes the files, and on failure removes the former.
static ExitStatus write_within(const char *folder, size_t offset, const OutputFile *files, int count) {
  offset += strspn(folder + offset, "/");
  if (!folder[offset]) return stage_and_rename(files, count);
  offset += strcspn(folder + offset, "/");
  char *parent = must_exist(strndup(folder, offset));
  bool created = !mkdir(parent, 0777);
  ExitStatus status = created || errno == EEXIST ? write_within(folder, offset, files, count)
                                                 : fail("cannot create the folder %s: %s", parent, strerror(errno));
  if (status && created) rmdir(parent);
  free(parent);
  return status;
}

ExitStatus output_files_write(const char *folder, const OutputFile *files, int count) {
  sighandler_t previous[SIGNAL_COUNT];
  postpone_signals(previous);
  ExitStatus status = write_within(folder ? folder : "", 0, files, count);
  resume_signals(previous);
  return status;
}

static ExitStatus write_to_chosen_path(const char *path, OutputFile file) {
  char *resolved = realpath(path, NULL);
  file.path = resolved ? resolved : format_text("%s", path);
  struct stat existing;
  bool is_special = !stat(path, &existing) && !S_ISREG(existing.st_mode);
  ExitStatus status = is_special ? write_contents(fopen(path, "wb"), &file) : output_files_write(NULL, &file, 1);
  free(file.path);
  return status;
}

ExitStatus output_listing_write(const char *path, tegula_listing *listing) {
  return write_to_chosen_path(path, (OutputFile){.listing = listing});
}

ExitStatus output_text_write(const char *path, const char *text) {
  return write_to_chosen_path(path, (OutputFile){.body = text, .body_bytes = strlen(text)});
}

ExitStatus output_program_write(const char *folder, const tegula_model *model, tegula_pim_encoding encoding) {
  sighandler_t previous[SIGNAL_COUNT];
  postpone_signals(previous);
  ExitStatus status = check(tegula_pim_save(model, folder, encoding));
  resume_signals(previous);
  return status;
}
