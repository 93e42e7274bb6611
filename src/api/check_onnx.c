// An ONNX test folder: model.onnx, and test_data_set_N folders that hold input_N.pb and output_N.pb.
#include <dirent.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "api/check.h"

static const char *tensor_path(Checker *checker, const char *folder, const char *role, int number) {
  return arena_format(&checker->context->arena, "%s/%s_%d.pb", folder, role, number);
}

static bool read_value(Checker *checker, const char *path, const tegula_port *port, tegula_tensor *value) {
  if (!checker_accept(checker, NULL, tegula_value_read(path, port, value))) return false;
  context_defer(checker->context, free, value->data);
  value->name = port->name;
  return true;
}

// As in ONNX's own runner, a bfloat16 may be two steps off.
static Tolerance widen_for_bf16(ToleranceRule *rule, const tegula_tensor *expected) {
  Tolerance tolerance = rule->base;
  if (expected->type == TEGULA_BF16) tolerance.relative = fmax(tolerance.relative, 0x1p-6);
  return tolerance;
}

static bool check_output(Checker *checker, const char *path, const Tolerance *tolerance, const tegula_port *port,
                         const tegula_tensor *actual) {
  tegula_tensor expected;
  if (!read_value(checker, path, port, &expected)) return false;
  ToleranceRule rule = {widen_for_bf16, *tolerance};
  return checker_judge(checker, &(Location){.file = path},
                       value_mismatch(&checker->context->arena, &rule, actual, &expected));
}

static void check_data_set(Checker *checker, tegula_model *model, const char *folder, const Tolerance *tolerance) {
  const tegula_description *description = &model->description;
  tegula_tensor *inputs = NEW_ARRAY(&checker->context->arena, tegula_tensor, description->input_count);
  for (int i = 0; i < description->input_count; i++) {
    if (!read_value(checker, tensor_path(checker, folder, "input", i), &description->inputs[i], &inputs[i])) return;
  }
  const tegula_tensor *outputs =
      checker_run(checker, &(Location){.file = folder}, model, inputs, description->input_count);
  for (int i = 0; outputs && i < description->output_count; i++) {
    if (!check_output(checker, tensor_path(checker, folder, "output", i), tolerance, &description->outputs[i],
                      &outputs[i]))
      return;
  }
}

static int is_data_set(const struct dirent *entry) {
  return !strncmp(entry->d_name, "test_data_set_", strlen("test_data_set_"));
}

typedef struct {
  struct dirent **entries;
  int count;
} Listing;

static void release_listing(void *resource) {
  Listing *listing = resource;
  for (int i = 0; i < listing->count; i++) free(listing->entries[i]);
  free(listing->entries);
}

static void release_model(void *model) { tegula_model_destroy(model); }

void check_onnx_folder(Checker *checker, Tolerance tolerance) {
  Context *context = checker->context;
  const char *folder = checker->source->path;
  tegula_source source = {.path = arena_format(&context->arena, "%s/model.onnx", folder)};
  tegula_model *model;
  if (!checker_accept(checker, NULL, tegula_model_open(&source, checker->options, &model))) return;
  context_defer(context, release_model, model);
  Listing *sets = NEW(&context->arena, Listing);
  context_defer(context, release_listing, sets);
  sets->count = scandir(folder, &sets->entries, is_data_set, versionsort);
  if (sets->count < 0) error_at(context, NULL, "cannot list %s: %s", folder, strerror(errno));
  for (int i = 0; i < sets->count; i++) {
    check_data_set(checker, model, arena_format(&context->arena, "%s/%s", folder, sets->entries[i]->d_name),
                   &tolerance);
  }
}
