#include "api/compilation.h"

#include <inttypes.h>
#include <string.h>

#include "api/library_file.h"
#include "api/targets.h"
#include "import/stablehlo/tables.h"
#include "import/tosa/tables.h"
#include "runtime/cores.h"
#include "runtime/pages.h"
#include "support/text.h"

int tegula_default_threads(void) { return cores_available(); }

static bool check_dims(Context *context, const tegula_options *options) {
  if (options->dim_count < 0 || (options->dim_count && !options->dims)) {
    return error_at(context, NULL, "expected an array of %d dimensions", options->dim_count);
  }
  for (int i = 0; i < options->dim_count; i++) {
    tegula_dim dim = options->dims[i];
    if (!dim.name) return error_at(context, NULL, "dimension %d has no name", i);
    if (dim.size >= 0 && dim.size <= MAX_EXTENT) continue;
    return error_at(context, NULL, "dimension \"%s\": expected a size from 0 to %" PRId64 ", found %" PRId64, dim.name,
                    MAX_EXTENT, dim.size);
  }
  return true;
}

static bool check_triple(Context *context, const Target *target, const tegula_options *options) {
  if (!options->triple || !strcmp(target->name, "cpu")) return true;
  return error_at(context, NULL, "expected target \"cpu\" for a triple, found \"%s\"", target->name);
}

static bool check_arguments(Context *context, const tegula_source *source, const tegula_options *options) {
  if (!source || (!source->path && !source->bytes && source->byte_count)) {
    return error_at(context, NULL, "expected a model's path or its bytes, found NULL");
  }
  if (options->threads < 0) {
    return error_at(context, NULL, "expected a number of threads, or 0 for the default, found %d", options->threads);
  }
  return check_dims(context, options);
}

tegula_status *compilation_start(Compilation *compilation, Context *context, const tegula_source *source,
                                 const tegula_options *options) {
  *compilation = (Compilation){.source = source, .context = context};
  tegula_options *chosen = &compilation->options;
  if (options) *chosen = *options;
  compilation->target = target_find(context, chosen->target);
  if (!compilation->target || !check_arguments(context, source, chosen) ||
      !check_triple(context, compilation->target, chosen) || !compilation->target->choose_machine(compilation)) {
    return status_from_context(TEGULA_BAD_ARGUMENT, context);
  }
  if (!chosen->threads) chosen->threads = cores_available();
  return NULL;
}

bool source_open(Context *context, const tegula_source *source, Bytes *bytes) {
  *bytes = (Bytes){.data = source->bytes, .size = source->byte_count};
  return !source->path || mapped_file_open(context, source->path, "model file", bytes);
}

MlirSource source_as_mlir(const tegula_source *source, Bytes bytes) {
  return (MlirSource){.path = source->path ? source->path : "<bytes>", .bytes = bytes};
}

bool compilation_open_source(Compilation *compilation) {
  if (compilation->bytes.data) return true;
  Context *context = compilation->context;
  KeptFiles *kept = compilation->onnx.kept;
  const char *path = compilation->source->path;
  if (kept && kept->is_sealed) return kept_files_reopen(context, kept, MODEL_FILE_NAME, &compilation->bytes);
  if (kept && path) return kept_files_open(context, kept, MODEL_FILE_NAME, path, "model file", &compilation->bytes);
  return source_open(context, compilation->source, &compilation->bytes);
}

void compilation_keep_source(Compilation *compilation) {
  if (!compilation->source->path) kept_files_add(compilation->onnx.kept, MODEL_FILE_NAME, compilation->bytes);
}

// The one place that chooses a reader. ONNX has no magic number, so it gets whatever no other format claims.
static bool read_module(Compilation *compilation) {
  static const OpTable *const *const dialects[] = {stablehlo_tables, tosa_tables, NULL};
  Context *context = compilation->context;
  const tegula_options *options = &compilation->options;
  DimensionOverride *overrides = NEW_ARRAY(&context->arena, DimensionOverride, options->dim_count);
  for (int i = 0; i < options->dim_count; i++) {
    overrides[i] = (DimensionOverride){options->dims[i].name, options->dims[i].size};
  }
  const TestCase *test = compilation->test_case;
  MlirRequest request = {dialects, options->function, options->dim_count, overrides, test ? test->self_check : NULL};
  if (test) return mlir_import_function(context, test->tree, test->function, &request, &compilation->module);
  if (!compilation_open_source(compilation)) return false;
  if (is_elf(compilation->bytes)) {
    return error_at(context, NULL,
                    "expected ONNX or MLIR, found machine code: a compiled model can only be opened to run, "
                    "and only by a path that ends in \".so\"");
  }
  if (mlir_format(compilation->bytes) != MLIR_FORMAT_NONE) {
    return mlir_import(context, source_as_mlir(compilation->source, compilation->bytes), &request,
                       &compilation->module);
  }
  if (options->function)
    return error_at(context, NULL, "expected MLIR to choose a function from, found another format");
  OnnxSource *onnx = &compilation->onnx;
  onnx->bytes = compilation->bytes;
  onnx->path = compilation->source->path;
  onnx->override_count = options->dim_count;
  onnx->overrides = overrides;
  return onnx_import(context, onnx, &compilation->module);
}

tegula_status *compilation_import(Compilation *compilation) {
  Context *context = compilation->context;
  if (!read_module(compilation)) return status_from_context(TEGULA_BAD_MODEL, context);
  arena_release(&context->scratch);
  // The system maps far more of a file than the few bytes between its weights that were read.
  if (compilation->bytes.is_mapped) pages_drop_mapped(compilation->bytes.data, compilation->bytes.size);
  return NULL;
}

static tegula_status *check_pass_name(Context *context, Pipeline pipeline, const char *name) {
  Text known = {.arena = &context->arena};
  for (int i = 0; i < pipeline.count; i++) {
    if (!strcmp(pipeline.passes[i]->name, name)) return NULL;
    text_print(&known, ", %s", pipeline.passes[i]->name);
  }
  return status_create(TEGULA_BAD_ARGUMENT, "unknown pass \"%s\"; expected one of: import%s", name,
                       text_string(&known));
}

tegula_status *compilation_lower(Compilation *compilation, const char *last_pass) {
  if (last_pass && !strcmp(last_pass, "import")) return NULL;
  Context *context = compilation->context;
  Pipeline pipeline = *compilation->target->pipeline;
  tegula_status *status = last_pass ? check_pass_name(context, pipeline, last_pass) : NULL;
  if (status) return status;
  if (pipeline_run(context, compilation->module.function, &compilation->machine, pipeline, last_pass)) return NULL;
  return status_from_context(TEGULA_BAD_MODEL, context);
}
