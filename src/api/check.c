// Runs test cases through the same calls as any model, and compares their results on the host.
#include "api/check.h"

#include <string.h>
#include <sys/stat.h>

#include "api/targets.h"
#include "api/tensor.h"

static void release_status(void *status) { tegula_status_destroy(status); }
static void release_profile(void *profile) { tegula_profile_destroy(profile); }

void checker_collect(Checker *checker) {
  const char *error = checker->context->error;
  if (error) text_print(&checker->failures, "%s%s", checker->failures.length ? "\n" : "", error);
  checker->context->error = NULL;
}

bool checker_accept(Checker *checker, const Location *location, tegula_status *status) {
  if (!status) return true;
  context_defer(checker->context, release_status, status);
  if (!checker->code) checker->code = tegula_status_code(status);
  error_at(checker->context, location, "%s", tegula_status_message(status));
  checker_collect(checker);
  return false;
}

// A node is `name (Operation)`.
static void note_operation(Checker *checker, const char *node) {
  Arena *arena = &checker->context->arena;
  const char *start = strrchr(node, '(');
  if (!start) return;
  const char *operation = arena_format(arena, "%.*s", (int)strcspn(start + 1, ")"), start + 1);
  if (map_get_named(&checker->operations_seen, operation)) return;
  map_put_named(arena, &checker->operations_seen, operation, checker);
  text_print(&checker->operations, "%s%s", checker->operations.length ? ", " : "", operation);
}

static tegula_status *count_kernels(Checker *checker, tegula_model *model, const tegula_tensor *inputs, int count) {
  if (!model->target->emit_code) return NULL;
  tegula_profile *profile;
  tegula_status *status = tegula_model_profile(model, inputs, count, 1, &profile);
  if (status) return status;
  context_defer(checker->context, release_profile, profile);
  for (const tegula_kernel_profile *kernel = profile->kernels; kernel < profile->kernels + profile->kernel_count;
       kernel++) {
    if (!kernel->launches) continue;
    checker->report->kernel_count++;
    for (int i = 0; i < kernel->node_count; i++) note_operation(checker, kernel->nodes[i]);
  }
  return NULL;
}

const tegula_tensor *checker_run(Checker *checker, const Location *location, tegula_model *model,
                                 const tegula_tensor *inputs, int input_count) {
  const tegula_description *description = &model->description;
  tegula_tensor *outputs = outputs_owned_by(checker->context, description->output_count);
  for (int i = 0; i < description->output_count; i++) outputs[i].name = description->outputs[i].name;
  checker->report->case_count++;
  tegula_status *status = tegula_model_run(model, inputs, input_count, outputs, description->output_count);
  if (!status) status = count_kernels(checker, model, inputs, input_count);
  return checker_accept(checker, location, status) ? outputs : NULL;
}

bool checker_judge(Checker *checker, const Location *location, const char *mismatch) {
  checker->report->check_count++;
  checker->report->is_wrong |= mismatch != NULL;
  return !mismatch || checker_accept(checker, location, status_create(TEGULA_BAD_DATA, "%s", mismatch));
}

typedef struct {
  Checker checker;
  const tegula_tolerance *tolerance;
} Request;

static tegula_status *check_source(Context *context, void *state) {
  Request *request = state;
  Checker *checker = &request->checker;
  checker->context = context;
  checker->failures.arena = checker->operations.arena = &context->arena;
  Compilation compilation;
  tegula_status *status = compilation_start(&compilation, context, checker->source, checker->options);
  if (status) return status;
  checker->options = &compilation.options;
  struct stat about;
  if (checker->source->path && !stat(checker->source->path, &about) && S_ISDIR(about.st_mode)) {
    tegula_tolerance given = request->tolerance ? *request->tolerance : (tegula_tolerance)TEGULA_ONNX_TOLERANCE;
    check_onnx_folder(checker, (Tolerance){.absolute = given.absolute, .relative = given.relative});
  } else {
    check_mlir_file(checker);
  }
  checker_collect(checker);
  if (checker->failures.length)
    return status_create(checker->code ? checker->code : TEGULA_BAD_MODEL, "%s", text_string(&checker->failures));
  if (!checker->report->check_count) return status_create(TEGULA_BAD_MODEL, "expected a check, found none");
  checker->report->operations = strdup(text_string(&checker->operations));
  return checker->report->operations ? NULL : status_out_of_memory();
}

tegula_status *tegula_check(const tegula_source *source, const tegula_options *options,
                            const tegula_tolerance *onnx_tolerance, tegula_check_report *report) {
  if (!report) return status_create(TEGULA_BAD_ARGUMENT, "expected a place for the report, found NULL");
  *report = (tegula_check_report){0};
  Request request = {{.source = source, .options = options, .report = report}, onnx_tolerance};
  return status_guard_briefly(check_source, &request);
}
