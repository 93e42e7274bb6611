// Opens and runs a model of f32 again and again, failing each of tegula's allocations in turn. Every try must report
// that memory ran out, and a model that had opened must then run as if nothing had happened. No try may leave a
// mapping, a descriptor or a stray file in the code cache. A sanitizer finds the other leaks.
//
//   fail_allocations MODEL TARGET cold|warm [STRIDE]
//
// With `cold` each try starts with an empty code cache. With a stride, every so many requests to an arena fail, and not
// those to the system.
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "faults.h"
#include "support/cache_folder.h"
#include "tegula/tegula.h"

enum { MOST_PORTS = 8, MOST_ELEMENTS = 4096, FREE_EXTENT = 3, MOST_DESCRIPTORS = 64 };

typedef struct {
  const char *path, *target;
  bool is_cold;
} Job;

typedef struct {
  uint64_t results;  // A hash.
  int64_t mapped_pages;
  int descriptors;
  bool has_failed, is_refused, has_opened;
} Outcome;

static tegula_tensor input_for(const tegula_port *port, float *elements) {
  tegula_tensor input = {port->name, TEGULA_F32, port->rank, .data = elements, .bytes = sizeof(float)};
  for (int axis = 0; axis < port->rank; axis++) {
    input.dims[axis] = port->dims[axis] < 0 ? FREE_EXTENT : port->dims[axis];
    input.bytes *= input.dims[axis];
  }
  if (input.bytes > MOST_ELEMENTS * sizeof(float)) abort();
  return input;
}

// Asking for an intermediate value, where there is one, has the run compile a variant.
static tegula_status *run(tegula_model *model, uint64_t *results) {
  const tegula_description *description = tegula_model_describe(model);
  if (description->input_count > MOST_PORTS) abort();
  *results = 0;
  float elements[MOST_ELEMENTS];
  for (int i = 0; i < MOST_ELEMENTS; i++) elements[i] = (float)(i % 7 - 3);
  tegula_tensor inputs[MOST_PORTS];
  for (int i = 0; i < description->input_count; i++) inputs[i] = input_for(&description->inputs[i], elements);
  const char *names[] = {description->outputs[0].name, description->value_count ? description->values[0].name : NULL};
  for (int i = 0; i < COUNT_OF(names) && names[i]; i++) {
    tegula_tensor output = {.name = names[i]};
    tegula_status *status = tegula_model_run(model, inputs, description->input_count, &output, 1);
    if (status) return status;
    *results = hash_combine(*results, hash_bytes(output.data, output.bytes));
    tegula_free(output.data);
  }
  return NULL;
}

static void inspect_cache(const Job *job) {
  char pattern[4096];
  int folder_length = snprintf(pattern, sizeof pattern, "%s/tegula/*", getenv("XDG_CACHE_HOME")) - 1;
  glob_t found;
  if (glob(pattern, GLOB_PERIOD, NULL, &found)) return;
  for (size_t i = 0; i < found.gl_pathc; i++) {
    const char *name = found.gl_pathv[i] + folder_length;
    if (!name[strspn(name, ".")]) continue;
    if (strlen(name) != CACHE_NAME_DIGITS) abort();
    if (job->is_cold) unlink(found.gl_pathv[i]);
  }
  globfree(&found);
}

static Outcome attempt(const Job *job) {
  Outcome outcome = {0};
  tegula_model *model;
  tegula_status *status = tegula_model_open(&(tegula_source){.path = job->path},
                                            &(tegula_options){.target = job->target, .threads = 1}, &model);
  outcome.has_opened = !status;
  if (!status) status = run(model, &outcome.results);
  outcome.has_failed = faults_disarm();
  outcome.is_refused = status;
  if (outcome.has_failed && tegula_status_code(status) == TEGULA_OUT_OF_MEMORY) {
    tegula_status_destroy(status);
    status = model ? run(model, &outcome.results) : NULL;
  }
  if (status) {
    (void)fprintf(stderr, "expected only to hear that memory ran out, found: %s\n", tegula_status_message(status));
    exit(1);
  }
  tegula_model_destroy(model);
  inspect_cache(job);
  outcome.mapped_pages = faults_mapped_pages();
  for (int i = 0; i < MOST_DESCRIPTORS; i++) outcome.descriptors += fcntl(i, F_GETFD) >= 0;
  return outcome;
}

static const char *find_fault(Outcome outcome, Outcome expected) {
  if (outcome.mapped_pages != expected.mapped_pages) return "leaked a mapping";
  if (outcome.descriptors != expected.descriptors) return "leaked a descriptor";
  if (outcome.has_failed && !outcome.is_refused) return "gave no error";
  return !outcome.has_opened || outcome.results == expected.results ? NULL : "changed the results";
}

int main(int argc, char **argv) {
  if (argc < 4 || !getenv("XDG_CACHE_HOME")) {
    (void)fputs("usage: XDG_CACHE_HOME=SCRATCH fail_allocations MODEL TARGET cold|warm [STRIDE]\n", stderr);
    return 2;
  }
  Job job = {argv[1], argv[2], !strcmp(argv[3], "cold")};
  int64_t stride = argc > 4 ? strtoll(argv[4], NULL, 10) : 0, errors = 0;
  Outcome expected = attempt(&job);
  for (int64_t number = 0;; number += stride > 0 ? stride : 1) {
    faults_arm(stride ? FROM_ARENAS : FROM_SYSTEM, number);
    Outcome outcome = attempt(&job);
    const char *fault = find_fault(outcome, expected);
    if (fault) {
      (void)fprintf(stderr, "failing allocation %" PRId64 " %s\n", number, fault);
      return 1;
    }
    if (!outcome.has_failed) break;
    errors++;
  }
  printf("%" PRId64 " errors\n", errors);
  return 0;
}
