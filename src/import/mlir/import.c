// The steps of an import: choose the function, describe it, check that tegula has what it uses, and build it.
#include "import/mlir/driver.h"
#include "support/text.h"

// cpu, cuda, rocm and tpu.
enum { MAX_PLATFORMS = 4, MAX_FUNCTIONS_SHOWN = 20 };

static bool import_module_ops(Driver *driver, Builder *builder) {
  FOR_EACH (op, driver->program->module->regions.items[0]->ops) {
    if (op_is(op, "func.func")) continue;
    if (op->operands.count || op->results.count || op->regions.count) {
      return error_at(driver->context, op->location, "expected %s within a function, found it outside", op->name);
    }
    if (!driver_import_op(driver, builder, op)) return false;
  }
  return true;
}

// Leaves `module` as it was if it fails.
static bool build(Context *context, const Program *program, const MlirOp *function, const MlirRequest *request,
                  int platform_index, Module *module) {
  Module built = *module;
  built.function = function_create(context);
  built.outputs = (DeclaredPortList){0};
  Driver driver = {.context = context,
                   .program = program,
                   .module = &built,
                   .evaluator = {.context = context},
                   .peeker = {.context = context},
                   .self_check = request->self_check,
                   .discardable_bytes = DISCARDABLE_ALLOWANCE};
  Builder builder = {context, built.function, &built.function->body, function->location};
  ImportedList arguments = {0};
  Imported results = {0};
  if (!ports_add_inputs(&builder, function, module, platform_index, &arguments) ||
      !import_module_ops(&driver, &builder) ||
      !driver_inline(&driver, &builder, function, arguments, &results.members) ||
      !ports_add_output(&builder, &built.outputs, results)) {
    return false;
  }
  built.state_count = variables_finish(&builder, &driver.variables);
  built.unsupported.count = 0;
  *module = built;
  return true;
}

// An export for several platforms has a branch for each, and does not say which is which. They compute the same, so the
// first that needs nothing unsupported is taken.
static bool build_for_any_platform(Context *context, const Program *program, const MlirOp *function,
                                   const MlirRequest *request, Module *module) {
  const char *earlier_errors = context->error;
  for (int index = 0; index < MAX_PLATFORMS; index++) {
    if (build(context, program, function, request, index, module)) return true;
    context->error = earlier_errors;
  }
  return survey_report_unsupported(context, module);
}

bool mlir_import_function(Context *context, const MlirOp *tree, const MlirOp *function, const MlirRequest *request,
                          Module *module) {
  Program program = program_index(context, tree, request->dialects);
  *module = (Module){.format = "MLIR",
                     .producer = "",
                     .producer_version = "",
                     .domain = "",
                     .description = "",
                     .graph_name = function_name(function),
                     .graph_description = ""};
  if (!survey_function(context, &program, function, module) ||
      !ports_declare(context, request, &program, function, module)) {
    return false;
  }
  module->is_described = true;
  if (!module->unsupported.count) return build(context, &program, function, request, 0, module);
  return ports_take_platform_index(function) ? build_for_any_platform(context, &program, function, request, module)
                                             : survey_report_unsupported(context, module);
}

typedef struct {
  const MlirOp *tree, *function;
} Candidate;

typedef LIST(Candidate) CandidateList;

static bool read_candidates(Context *context, MlirSource *source, CandidateList *candidates) {
  do {
    const MlirOp *tree = mlir_parse(context, source);
    if (!tree) return false;
    FOR_EACH (op, tree->regions.items[0]->ops) {
      if (op_is(op, "func.func") && function_has_body(op))
        LIST_PUSH(&context->arena, candidates, (Candidate){tree, op});
    }
  } while (!mlir_source_is_finished(source));
  return true;
}

static const char *list_names(Context *context, CandidateList candidates) {
  Text names = {.arena = &context->scratch};
  FOR_EACH (candidate, candidates) {
    if (candidate_index == MAX_FUNCTIONS_SHOWN) text_print(&names, ", ...");
    if (candidate_index >= MAX_FUNCTIONS_SHOWN) continue;
    text_print(&names, "%s@%s", candidate_index ? ", " : "", function_name(candidate.function));
  }
  return candidates.count ? text_string(&names) : "no function";
}

static const Candidate *choose(Context *context, const char *path, CandidateList candidates, const char *name) {
  const char *sought = name ? name : "main";
  const Candidate *public = NULL;
  int public_count = 0;
  for (int i = 0; i < candidates.count; i++) {
    const Candidate *candidate = &candidates.items[i];
    if (function_has_name(candidate->function, sought)) return candidate;
    if (!function_is_public(candidate->function)) continue;
    public = candidate;
    public_count++;
  }
  if (!name && (public_count == 1 || candidates.count == 1)) return public ? public : candidates.items;
  error_at(context, &(Location){.file = path}, "expected the function %s%s, found %s", sought,
           name ? "" : ", one public function, or a choice of function", list_names(context, candidates));
  return NULL;
}

bool mlir_import(Context *context, MlirSource source, const MlirRequest *request, Module *module) {
  CandidateList candidates = {0};
  if (!read_candidates(context, &source, &candidates)) return false;
  const Candidate *chosen = choose(context, source.path, candidates, request->function);
  return chosen && mlir_import_function(context, chosen->tree, chosen->function, request, module);
}
