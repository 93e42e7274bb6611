// Opening a model is: import, lower, plan, load. Inspecting one stops before loading, and a deferred one after the
// import. One that is in the code cache is only loaded.
#include "api/model.h"

#include <malloc.h>
#include <stdlib.h>

#include "api/code_cache.h"
#include "api/library.h"
#include "api/model_snapshot.h"
#include "api/sequences.h"
#include "api/targets.h"
#include "api/variants.h"
#include "runtime/clock.h"
#include "support/cancel.h"
#include "support/fork.h"

typedef struct {
  const tegula_source *source;
  const tegula_options *options;
  const TestCase *test_case;
  ModelFinisher *finish;  // Optional.
  void *finish_state;
  bool only_inspects, separates_dimensions;
  bool blames_dimensions;  // The import failed while it took dimensions of one name to be equal.
} Request;

// A model that is sound apart from its unsupported operations can still be described.
static tegula_status *describe_unsupported(const Compilation *compilation, tegula_model *model, tegula_status *status) {
  const Module *module = &compilation->module;
  bool chip_refused = model->pim && tegula_status_code(status) == TEGULA_BAD_MODEL;
  if (!chip_refused && !(module->is_described && module->unsupported.count)) return status;
  tegula_status_destroy(status);
  if (!chip_refused) model_describe(model, module);
  model->description.unsupported = arena_format(&model->arena, "%s", compilation->context->error);
  return NULL;
}

static void mark_complex_ports(PortList ports, DeclaredPortList declared) {
  FOR_EACH (port, declared) ports.items[port_index].is_complex = port.is_complex;
}

tegula_status *model_start(tegula_model *model, Compilation *compilation, bool only_inspects) {
  model->target = compilation->target;
  model->threads = compilation->options.threads;
  return only_inspects || !model->target->open ? NULL : model->target->open(compilation, model);
}

static tegula_status *generate(tegula_model *model, Compilation *compilation) {
  tegula_status *status = model->target->generate(compilation);
  if (status) return status;
  if (compilation->cache) code_cache_store(compilation->cache, model_take_snapshot(&model->context.arena, model));
  cpu_binary_detach(&compilation->binary, compilation->context, compilation->bytes);
  return NULL;
}

static SignatureState describe_state(Arena *arena, const Module *module) {
  int count = module->state_count;
  TensorShape *shapes = NEW_ARRAY(arena, TensorShape, count);
  for (int i = 0; i < count; i++) {
    const Shape *shape = &module->function->inputs.items[module->function->inputs.count - count + i].value->shape;
    int64_t *extents = NEW_ARRAY(arena, int64_t, shape->rank);
    for (int axis = 0; axis < shape->rank; axis++) extents[axis] = shape->extents[axis]->value;
    shapes[i] = (TensorShape){shape->rank, extents};
  }
  return (SignatureState){count, module->state_ends_in_key, shapes};
}

static tegula_status *load(tegula_model *model, Compilation *compilation) {
  Failure failure;
  if (!state_create(&model->state, &model->plan.signature, &failure))
    return status_from_failure(TEGULA_BAD_MODEL, &failure);
  return model->target->load ? model->target->load(compilation, model) : NULL;
}

tegula_status *model_compile(tegula_model *model, Compilation *compilation, bool only_inspects) {
  const Module *module = &compilation->module;
  mark_complex_ports(module->function->inputs, module->inputs);
  mark_complex_ports(module->function->outputs, module->outputs);
  SignatureState state = describe_state(&model->arena, module);
  tegula_status *status = compilation_lower(compilation, NULL);
  if (!status) status = model->target->plan(compilation, model);
  if (status) return status;
  model->plan.signature.state = state;
  if (!only_inspects && model->target->generate) status = generate(model, compilation);
  return status || only_inspects ? status : load(model, compilation);
}

// NULL unless the model cannot be compiled before it runs.
static const char *reason_to_defer(const Compilation *compilation) {
  const Module *module = &compilation->module;
  if (module->guards.lacks_facts) return compilation->context->error;
  if (!module->function || !module_has_sequences(module)) return NULL;
  return "an input or an output is a sequence or an optional, so the model can only be compiled by a run";
}

static bool has_intermediate_values(Context *context, const Module *module) {
  Map outputs = {0};
  FOR_EACH (port, module->outputs) map_put_named(&context->scratch, &outputs, port.name, &outputs);
  FOR_EACH (value, module->values) {
    if (!map_get_named(&outputs, value.name)) return true;
  }
  return false;
}

static bool may_vary(Context *context, const Module *module) {
  return module->shares_dimensions || module->overridable.count || module->guards.conditions.count ||
         module->guards.is_hopeful || has_intermediate_values(context, module);
}

static void prepare_variants(tegula_model *model, Compilation *compilation) {
  compilation_keep_source(compilation);
  model->variants = variants_create(model, compilation);
}

// The import has succeeded, or the model is `deferred`.
static tegula_status *build_imported(tegula_model *model, Compilation *compilation, const char *deferred,
                                     bool only_inspects) {
  const Module *module = &compilation->module;
  model_describe(model, module);
  if (model->device && model->device->methods->locate) model->description.device = compilation->options.device;
  if (deferred && !model->target->has_variants) {
    const char *refusal =
        arena_format(&model->arena, "%s, which target \"%s\" cannot do", deferred, model->target->name);
    model->description.unsupported = refusal;
    return only_inspects ? NULL : status_create(TEGULA_BAD_MODEL, "%s", refusal);
  }
  if (deferred) {
    model->description.deferred = arena_format(&model->arena, "%s", deferred);
    model->description.weight_bytes = module->weight_bytes;
  }
  if (model->target->has_variants) model_describe_variety(model, module);
  if (compilation->onnx.kept && (deferred || may_vary(compilation->context, module))) {
    prepare_variants(model, compilation);
    if (!deferred) model->guard = guard_create(compilation->context, &model->arena, &module->guards);
  }
  return deferred ? NULL : model_compile(model, compilation, only_inspects);
}

static void note_data_files(tegula_model *model, const Compilation *compilation) {
  if (!compilation->onnx.opened) return;
  FOR_EACH (file, compilation->onnx.opened->list)
    LIST_PUSH(&model->arena, &model->data_files, arena_copy_text(&model->arena, file.name));
}

static tegula_status *build_from_source(tegula_model *model, Compilation *compilation, Request *request) {
  if (!compilation->onnx.opened) compilation->onnx.opened = NEW(&compilation->context->arena, DataFiles);
  tegula_status *status = compilation_import(compilation);
  note_data_files(model, compilation);
  const char *deferred = reason_to_defer(compilation);
  request->blames_dimensions = status && !deferred && compilation->module.shares_dimensions;
  if (status && !deferred) return status;
  tegula_status_destroy(status);
  return build_imported(model, compilation, deferred, request->only_inspects);
}

tegula_status *model_load_cached(tegula_model *model, Compilation *compilation, bool *is_found) {
  tegula_status *status = model->target->generate ? code_cache_open(compilation) : NULL;
  Bytes snapshot;
  *is_found = compilation->cache && code_cache_find(compilation->cache, &snapshot);
  if (!*is_found) return status;
  note_data_files(model, compilation);
  if (model_restore_snapshot(model, snapshot)) prepare_variants(model, compilation);
  return load(model, compilation);
}

static tegula_status *build_model(tegula_model *model, void *state) {
  Request *request = state;
  Compilation compilation;
  tegula_status *status = compilation_start(&compilation, &model->context, request->source, request->options);
  bool is_library = false;
  if (!status && !request->finish && !request->test_case)
    status = library_open(model, &compilation, request->only_inspects, &is_library);
  if (status || is_library) return status;
  compilation.test_case = request->test_case;
  compilation.onnx.separates_dimensions = request->separates_dimensions;
  status = model_start(model, &compilation, request->only_inspects);
  if (status) return status;
  model->files.arena = &model->arena;
  if (model->target->has_variants && !request->only_inspects) compilation.onnx.kept = &model->files;
  bool is_cached = false;
  if (!request->only_inspects && !request->test_case) status = model_load_cached(model, &compilation, &is_cached);
  if (!status && !is_cached) status = build_from_source(model, &compilation, request);
  if (!model->variants) kept_files_release(&model->files);
  model->files.is_sealed = true;
  if (request->finish) return status ? status : request->finish(model, &compilation, request->finish_state);
  return status && request->only_inspects ? describe_unsupported(&compilation, model, status) : status;
}

typedef struct {
  tegula_status *(*build)(tegula_model *model, void *state);
  tegula_model *model;
  void *state;
} Construction;

static tegula_status *construct(Context *context, void *state) {
  const Construction *construction = state;
  construction->model->arena.on_exhaustion = context->arena.on_exhaustion;
  return construction->build(construction->model, construction->state);
}

tegula_status *model_create(tegula_status *(*build)(tegula_model *model, void *state), void *state,
                            tegula_model **result) {
  *result = NULL;
  tegula_model *model = calloc(1, sizeof(tegula_model));
  if (!model) return status_out_of_memory();
  model->created_at = clock_nanoseconds();
  // A variant would remember a cancelled compilation as the model's fault.
  const bool *cancel = cancel_watch(NULL);
  fork_postpone();
  tegula_status *status = status_guard(&model->context, construct, &(Construction){build, model, state});
  fork_allow();
  cancel_watch(cancel);
  if (status) {
    tegula_model_destroy(model);
    return status;
  }
  if (!model->function && !model->pim) context_release(&model->context);
  // The compiler's memory was many small blocks, which the C library would hold on to.
  malloc_trim(0);
  *result = model;
  return NULL;
}

// Names are hints, so a model gets a second chance if no sizes could satisfy it while those of one name are equal.
static tegula_status *open_model(Request request, tegula_model **model) {
  tegula_status *status = model_create(build_model, &request, model);
  if (!status || !request.blames_dimensions) return status;
  request.separates_dimensions = true;
  tegula_status *second = model_create(build_model, &request, model);
  tegula_status_destroy(second ? second : status);
  return second ? status : NULL;
}

tegula_status *tegula_model_open(const tegula_source *source, const tegula_options *options, tegula_model **model) {
  if (!model) return status_create(TEGULA_BAD_ARGUMENT, "expected a place for the model, found NULL");
  return open_model((Request){.source = source, .options = options}, model);
}

tegula_status *model_plan(const tegula_source *source, const tegula_options *options, ModelFinisher *finish,
                          void *state, tegula_model **model) {
  return open_model((Request){source, options, .finish = finish, .finish_state = state, .only_inspects = true}, model);
}

tegula_status *model_open_test_case(const tegula_source *source, const tegula_options *options, const TestCase *test,
                                    tegula_model **model) {
  return model_create(build_model, &(Request){.source = source, .options = options, .test_case = test}, model);
}

void tegula_model_destroy(tegula_model *model) {
  if (!model) return;
  fork_postpone();
  idle_workspaces_destroy(&model->idle_workspaces);
  state_destroy(&model->state);
  variants_destroy(model->variants);
  library_close(model->library);
  kept_files_release(&model->files);
  context_release(&model->context);
  cpu_image_destroy(&model->cpu_image);
  cuda_image_destroy(&model->cuda_image, model->device);
  heap_release(model->heap);
  fork_allow();
  arena_release(&model->arena);
  free(model);
}

const tegula_description *tegula_model_describe(const tegula_model *model) { return &model->description; }

tegula_status *tegula_inspect(const tegula_source *source, const tegula_options *options,
                              tegula_description **description) {
  if (!description) return status_create(TEGULA_BAD_ARGUMENT, "expected a place for the description, found NULL");
  tegula_model *model;
  tegula_status *status = open_model((Request){.source = source, .options = options, .only_inspects = true}, &model);
  *description = model ? &model->description : NULL;
  return status;
}

void tegula_description_destroy(tegula_description *description) { tegula_model_destroy((tegula_model *)description); }
