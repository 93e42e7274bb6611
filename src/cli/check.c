// `tegula check`: finds the test files and folders under each path, and has the library check them one by one.
#include <dirent.h>
#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands.h"
#include "file_names.h"

typedef struct {
  const tegula_options *options;
  int passed, failed;
  int wrong;        // The other failures are refusals.
  ExitStatus stop;  // Set by bad options, which no file could pass with.
} Tally;

static void record_failure(Tally *tally, const char *path, bool is_wrong, const char *message) {
  tally->failed++;
  tally->wrong += is_wrong;
  say("FAIL %s: %s", path, is_wrong ? "wrong" : "refused");
  fflush(stdout);
  say_lines(stderr, "  ", message);
}

static void check_one(Tally *tally, const char *path, const tegula_tolerance *tolerance) {
  announce("%d passed, %d failed; checking %s", tally->passed, tally->failed, path);
  tegula_check_report report;
  tegula_status *status = tegula_check(&(tegula_source){.path = path}, tally->options, tolerance, &report);
  if (tegula_status_code(status) == TEGULA_BAD_ARGUMENT) {
    tally->stop = check(status);
  } else if (status) {
    record_failure(tally, path, report.is_wrong, tegula_status_message(status));
    tegula_status_destroy(status);
  } else {
    tally->passed++;
    say("PASS %s: %d check%s, %d kernel%s ran%s%s", path, report.check_count, plural(report.check_count),
        report.kernel_count, plural(report.kernel_count), *report.operations ? " for " : "", report.operations);
    fflush(stdout);
    tegula_free(report.operations);
  }
}

static void read_number(const json_t *object, const char *key, double *number) {
  const json_t *value = json_object_get(object, key);
  if (json_is_number(value)) *number = json_number_value(value);
}

// ONNX's test runner takes a case's tolerances from its data.json.
static void check_onnx_folder(Tally *tally, const char *folder) {
  char *path = format_text("%s/data.json", folder);
  struct stat about;
  bool has_file = !stat(path, &about) && S_ISREG(about.st_mode);
  json_error_t error;
  json_t *data = has_file ? json_load_file(path, 0, &error) : NULL;
  tegula_tolerance tolerance = TEGULA_ONNX_TOLERANCE;
  read_number(data, "atol", &tolerance.absolute);
  read_number(data, "rtol", &tolerance.relative);
  if (data || !has_file) {
    check_one(tally, folder, &tolerance);
  } else {
    char *message = format_text("%s:%d: %s", path, error.line, error.text);
    record_failure(tally, folder, false, message);
    free(message);
  }
  json_decref(data);
  free(path);
}

static bool holds_onnx_model(const char *folder) {
  char *path = format_text("%s/model.onnx", folder);
  bool exists = !access(path, F_OK);
  free(path);
  return exists;
}

static int is_visible(const struct dirent *entry) { return entry->d_name[0] != '.'; }

static void check_folder(Tally *tally, const char *folder);

// A link to a folder is followed only to an ONNX test, since it could lead in a circle.
static void check_entry(Tally *tally, const char *path) {
  struct stat about;
  if (holds_onnx_model(path) || (!lstat(path, &about) && S_ISDIR(about.st_mode))) {
    check_folder(tally, path);
  } else if (!strcmp(path_suffix(path), ".mlir")) {
    check_one(tally, path, NULL);
  }
}

static void check_folder(Tally *tally, const char *folder) {
  if (holds_onnx_model(folder)) {
    check_onnx_folder(tally, folder);
    return;
  }
  struct dirent **entries = NULL;
  int count = scandir(folder, &entries, is_visible, versionsort);
  if (count < 0) record_failure(tally, folder, false, strerror(errno));
  for (int i = 0; i < count; i++) {
    char *path = path_within(folder, entries[i]->d_name);
    if (!tally->stop) check_entry(tally, path);
    free(path);
    free(entries[i]);
  }
  free(entries);
}

static void check_path(Tally *tally, const char *path) {
  struct stat about;
  if (stat(path, &about) || !S_ISDIR(about.st_mode)) {
    check_one(tally, path, NULL);
    return;
  }
  int before = tally->passed + tally->failed;
  check_folder(tally, path);
  if (!tally->stop && tally->passed + tally->failed == before) {
    record_failure(tally, path, false, "expected .mlir files or ONNX test folders, found none");
  }
}

ExitStatus command_check(const Arguments *arguments) {
  Tally tally = {.options = &arguments->options};
  for (int i = 0; i < arguments->path_count && !tally.stop; i++) check_path(&tally, arguments->paths[i]);
  if (tally.stop) return tally.stop;
  if (tally.failed) fprintf(stderr, "%d wrong, %d refused\n", tally.wrong, tally.failed - tally.wrong);
  say("%d passed, %d failed", tally.passed, tally.failed);
  return tally.failed ? FAILURE : SUCCESS;
}
