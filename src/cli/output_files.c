#include "output_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "interruptions.h"
#include "progress.h"

static ExitStatus fail_writing(const char *path) { return fail("cannot write %s: %s", path, strerror(errno)); }

bool listing_write(tegula_listing *listing, FILE *stream) {
  if (stream == stdout) progress_hide();  // Even a pipe may lead to the terminal.
  size_t length;
  for (const char *part; !interruption_is_waiting() && (part = tegula_listing_next(listing, &length));) {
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

ExitStatus output_file_stage(Stage *stage, const OutputFile *file) {
  int descriptor = stage_add(stage, basename(file->path), 0666);
  ExitStatus status = write_contents(descriptor < 0 ? NULL : fdopen(descriptor, "wb"), file);
  return interruption_is_waiting() ? FAILURE : status;
}

// Otherwise it would only be found once other files are in place.
static ExitStatus refuse_folder(const char *path) {
  struct stat existing;
  return !lstat(path, &existing) && S_ISDIR(existing.st_mode) ? fail("cannot write %s: it is a folder", path) : SUCCESS;
}

static ExitStatus stage_and_place(const OutputFile *files, int count) {
  if (!count) return SUCCESS;
  char *folder = format_text("%.*s.", (int)(basename(files->path) - files->path), files->path);
  Stage stage;
  ExitStatus status = stage_begin(&stage, AT_FDCWD, folder) ? SUCCESS : fail_writing(files->path);
  for (int i = 0; i < count && !status; i++) status = refuse_folder(files[i].path);
  for (int i = 0; i < count && !status; i++) status = output_file_stage(&stage, &files[i]);
  for (int i = 0; i < count && !status; i++) {
    if (!stage_place(&stage, basename(files[i].path))) status = fail_writing(files[i].path);
  }
  stage_end(&stage);
  free(folder);
  return status;
}

// Creates the missing folders of `folder` that end after `offset`, writes the files, and on failure removes the former.
static ExitStatus write_within(const char *folder, size_t offset, const OutputFile *files, int count) {
  offset += strspn(folder + offset, "/");
  if (!folder[offset]) return stage_and_place(files, count);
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
  interruptions_postpone();
  ExitStatus status = write_within(folder ? folder : "", 0, files, count);
  interruptions_resume();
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
  interruptions_postpone();
  ExitStatus status = check(tegula_pim_save(model, folder, encoding));
  interruptions_resume();
  return status;
}
