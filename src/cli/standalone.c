// A shared library is linked on a stage in the temporary folder, and is then written as any other output is.
#include "standalone.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "file_names.h"
#include "interruptions.h"
#include "output_files.h"
#include "tegula/standalone.h"

enum { COMMAND_NOT_FOUND = 127 };

static bool ends_in(const char *path, const char *suffix) { return !strcmp(path_suffix(path), suffix); }

bool names_standalone_model(const char *path) { return ends_in(path, ".so") || ends_in(path, ".o"); }

// The file's stem, made into an identifier.
static char *prefix_for(const char *path) {
  const char *name = basename(path);
  int length = (int)(path_suffix(name) - name);
  char *prefix = format_text("%s%.*s", !length ? "model" : strspn(name, "0123456789") ? "model_" : "", length, name);
  for (char *at = prefix; *at; at++) {
    if (!((*at >= '0' && *at <= '9') || ((*at | ' ') >= 'a' && (*at | ' ') <= 'z'))) *at = '_';
  }
  return prefix;
}

// The shell splits $CC into words, as it does for make. Returns the command's wait status, or -1.
static int run_compiler(const char *compiler, const char *object, const char *library) {
  const char *script = "command -v ${0%% *} >/dev/null || exit 127; exec $0 -shared -o \"$2\" \"$1\" -lm -pthread";
  const char *words[] = {"sh", "-c", script, compiler, object, library, NULL};
  pid_t child;
  int status = -1;
  if (!posix_spawn(&child, "/bin/sh", NULL, NULL, (char **)words, environ)) {
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  }
  return status;
}

static ExitStatus link_library(const char *triple, const char *object, const char *library) {
  const char *chosen = getenv("CC");
  char *compiler = chosen && *chosen ? format_text("%s", chosen)
                   : triple          ? format_text("%.*s-linux-gnu-gcc", (int)strcspn(triple, "-"), triple)
                                     : format_text("cc");
  int status = run_compiler(compiler, object, library);
  if (status == -1 || (WIFEXITED(status) && WEXITSTATUS(status) == COMMAND_NOT_FOUND)) {
    fail("making a .so needs a C compiler, and found no \"%s\": install one, name it in CC, or write a .o", compiler);
  } else if (status) {
    fail("\"%s\" failed to link the library", compiler);
  }
  free(compiler);
  return status ? FAILURE : SUCCESS;
}

// Has `file` stand for the mapped contents of `path`.
static ExitStatus map_file(const char *path, OutputFile *file) {
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  struct stat status;
  void *data = descriptor < 0 || fstat(descriptor, &status)
                   ? MAP_FAILED
                   : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  ExitStatus result = data == MAP_FAILED ? fail("cannot read the linked library: %s", strerror(errno)) : SUCCESS;
  if (!result) *file = (OutputFile){file->path, .body = data, .body_bytes = (size_t)status.st_size};
  if (descriptor >= 0) close(descriptor);
  return result;
}

static ExitStatus fail_staging(const char *folder) {
  return fail("cannot link the library in %s: %s", folder, strerror(errno));
}

static ExitStatus link_on_stage(Stage *stage, const char *folder, const char *triple, OutputFile *file) {
  if (!stage_gather(stage)) return fail_staging(folder);
  OutputFile object = *file;
  object.path = format_text("%s/%s/" STAGE_FILES "/model.o", folder, stage->hidden_name);
  char *library = format_text("%s/%s/" STAGE_FILES "/model.so", folder, stage->hidden_name);
  ExitStatus status = output_file_stage(stage, &object);
  if (!status && !stage_gather(stage)) status = fail_staging(folder);
  if (!status) status = link_library(triple, object.path, library);
  if (!status) status = map_file(library, file);
  free(object.path);
  free(library);
  return status;
}

// Turns an object file into a mapped library. An interruption waits until the stage is gone; Ctrl-C ends the linker.
static ExitStatus make_shared(const char *triple, OutputFile *file) {
  const char *chosen = getenv("TMPDIR"), *folder = chosen && *chosen ? chosen : P_tmpdir;
  Stage stage;
  interruptions_postpone();
  ExitStatus status =
      stage_begin(&stage, AT_FDCWD, folder) ? link_on_stage(&stage, folder, triple, file) : fail_staging(folder);
  stage_end(&stage);
  interruptions_resume();
  return status;
}

static ExitStatus write_files(const char *path, const tegula_object *object) {
  OutputFile files[] = {
      {format_text("%s", path), object->head, object->weights, object->head_bytes, .body_bytes = object->weight_bytes},
      {format_text("%.*s.h", (int)(path_suffix(path) - path), path), .body = object->header,
       .body_bytes = strlen(object->header)},
  };
  bool is_shared = ends_in(path, ".so");
  ExitStatus status = is_shared ? make_shared(object->triple, &files[0]) : SUCCESS;
  if (!status) {
    status = output_files_write(NULL, files, 2);
    if (is_shared) munmap((void *)files[0].body, files[0].body_bytes);
  }
  free(files[0].path);
  free(files[1].path);
  return status;
}

ExitStatus standalone_write(const Arguments *arguments) {
  char *prefix = arguments->prefix ? format_text("%s", arguments->prefix) : prefix_for(arguments->output);
  tegula_object *object;
  ExitStatus status = check(tegula_compile(&arguments->source, &arguments->options, prefix, &object));
  if (!status) status = write_files(arguments->output, object);
  tegula_object_destroy(object);
  free(prefix);
  return status;
}
