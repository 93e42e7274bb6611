// A mistake must not cost a compilation on every run, so the list remembers those too: an import that failed keeps its
// error behind its guard, and a variant whose requirements its first run broke keeps only its signature.
#include "api/variants.h"

#include <pthread.h>
#include <stdlib.h>

#include "api/targets.h"
#include "support/fork.h"
#include "target/reference.h"

// A variant may have weights of its own, so past the first few they count too.
enum { MOST_VARIANTS = 32, MOST_HEAVY_VARIANTS = 4, MOST_WEIGHT_BYTES = 1 << 30 };

struct Variant {
  tegula_model *model;
  Map values;  // The intermediate values among its outputs.
  const char *error;
  bool is_compiled, is_wary, has_first_weights;
  atomic_bool is_pinned;
  atomic_int user_count;  // The list is one.
  Variant *older;
};

struct Variants {
  const tegula_model *first;
  tegula_source source;
  tegula_options options;
  OnnxSource onnx;
  pthread_mutex_t list_lock;
  pthread_mutex_t compile_lock;  // So that runs which need the same variant wait for one compilation.
  Variant *newest;
};

Variants *variants_create(tegula_model *model, const Compilation *first) {
  Arena *arena = &model->arena;
  const tegula_options *options = &first->options;
  tegula_dim *dims = COPY_ARRAY(arena, tegula_dim, options->dims, options->dim_count);
  for (int i = 0; i < options->dim_count; i++) dims[i].name = arena_copy_text(arena, dims[i].name);
  Variants variants = {
      .first = model,
      .source = {.path = arena_copy_text(arena, first->source->path)},
      .options = {first->target->name, arena_copy_text(arena, options->cpu), options->threads, dims,
                  .dim_count = options->dim_count, .precision = arena_copy_text(arena, options->precision),
                  .device = options->device, .triple = arena_copy_text(arena, options->triple)},
      .onnx = {.separates_dimensions = first->onnx.separates_dimensions, .kept = first->onnx.kept},
      .list_lock = PTHREAD_MUTEX_INITIALIZER,
      .compile_lock = PTHREAD_MUTEX_INITIALIZER,
  };
  return COPY_ARRAY(arena, Variants, &variants, 1);
}

tegula_model *variant_model(const Variant *variant) { return variant->model; }

void variant_pin(Variant *variant) { variant->is_pinned = true; }

void variant_release(Variant *variant) {
  if (--variant->user_count) return;
  tegula_model_destroy(variant->model);
  free(variant);
}

static void release_chain(Variant *variant) {
  while (variant) {
    Variant *older = variant->older;
    variant_release(variant);
    variant = older;
  }
}

void variants_destroy(Variants *variants) {
  if (variants) release_chain(variants->newest);
}

typedef struct {
  const Variants *variants;
  const Demand *demand;
  Variant *variant;
} Order;

static tegula_status *compile_unless_mistaken(const Order *order, tegula_model *model, Compilation *compilation) {
  Module *module = &compilation->module;
  module_flatten_ports(&compilation->context->arena, module);
  model_describe(model, module);
  Function stateless = *module->function;
  stateless.inputs.count -= module->state_count;
  model->plan = reference_plan(compilation->context, &model->arena, &stateless);
  order->variant->is_compiled =
      verdict_accepts(&model->arena, signature_judge(&model->plan.signature, order->demand->facts));
  return order->variant->is_compiled ? model_compile(model, compilation, false) : NULL;
}

static tegula_status *import_and_compile(const Order *order, tegula_model *model, Compilation *compilation) {
  const Guards *guards = &compilation->module.guards;
  tegula_status *status = compilation_import(compilation);
  if (!guards->function) return status;
  tegula_status_destroy(status);
  model->guard = guard_create(compilation->context, &model->arena, guards);
  status = compilation->module.function ? compile_unless_mistaken(order, model, compilation) : NULL;
  if (!compilation->context->error) return status;
  tegula_status_destroy(status);
  order->variant->error = arena_copy_text(&model->arena, compilation->context->error);
  return NULL;
}

static tegula_status *build_variant(tegula_model *model, void *state) {
  const Order *order = state;
  const Variants *variants = order->variants;
  const Demand *demand = order->demand;
  Context *context = &model->context;
  Compilation compilation;
  tegula_status *status = compilation_start(&compilation, context, &variants->source, &variants->options);
  if (!status) status = model_start(model, &compilation, false);
  if (status) return status;
  compilation.onnx = variants->onnx;
  compilation.onnx.facts = &demand->facts;
  compilation.onnx.is_wary = order->variant->is_wary = demand->is_wary;
  compilation.onnx.extra_outputs = demand->values.items;
  compilation.onnx.extra_output_count = demand->values.count;
  FOR_EACH (name, demand->values)
    map_put_named(&model->arena, &order->variant->values, arena_copy_text(&model->arena, name), model);

  // A file is checked as it is opened, and again in case it changed while it was read.
  status = model_load_cached(model, &compilation, &order->variant->is_compiled);
  if (!status && !order->variant->is_compiled) status = import_and_compile(order, model, &compilation);
  if (status) return status;
  context->error = NULL;
  return kept_files_check(context, variants->onnx.kept) ? NULL : status_from_context(TEGULA_BAD_MODEL, context);
}

static Verdict serves(const Variant *variant, const Demand *demand) {
  if (variant->is_wary != demand->is_wary || variant->values.count != (size_t)demand->values.count)
    return VERDICT_REFUSED;
  FOR_EACH (name, demand->values) {
    if (!map_get_named(&variant->values, name)) return VERDICT_REFUSED;
  }
  Verdict verdict = guard_judge(&variant->model->guard, demand->facts);
  if (verdict != VERDICT_ACCEPTED || variant->error || variant->is_compiled) return verdict;
  // With only a signature, it serves the runs that the signature refuses.
  verdict = signature_judge(&variant->model->plan.signature, demand->facts);
  return verdict == VERDICT_NO_MEMORY ? verdict : verdict == VERDICT_REFUSED ? VERDICT_ACCEPTED : VERDICT_REFUSED;
}

static void put_first(Variants *variants, Variant *variant) {
  variant->older = variants->newest;
  variants->newest = variant;
  variant->user_count++;
}

// `*found` is NULL if there is none.
static tegula_status *find(Variants *variants, const Demand *demand, Variant **found) {
  pthread_mutex_lock(&variants->list_lock);
  Variant **link = &variants->newest;
  Verdict verdict = VERDICT_REFUSED;
  while (*link && (verdict = serves(*link, demand)) == VERDICT_REFUSED) link = &(*link)->older;
  *found = verdict == VERDICT_ACCEPTED ? *link : NULL;
  if (*found) {
    *link = (*found)->older;
    put_first(variants, *found);
  }
  pthread_mutex_unlock(&variants->list_lock);
  return verdict == VERDICT_NO_MEMORY ? status_out_of_memory() : NULL;
}

// Unlinks the variants past the bounds, and returns them as a chain.
static Variant *evict(Variants *variants) {
  Variant *evicted = NULL;
  int count = 0, heavy_count = 0;
  int64_t bytes = 0;
  for (Variant **link = &variants->newest; *link;) {
    Variant *variant = *link;
    bool has_weights = variant->is_compiled && !variant->error && !variant->has_first_weights;
    if (has_weights) bytes += variant->model->description.weight_bytes;
    bool is_too_heavy = has_weights && ++heavy_count > MOST_HEAVY_VARIANTS && bytes > MOST_WEIGHT_BYTES;
    if (variant->is_pinned || (++count <= MOST_VARIANTS && !is_too_heavy)) {
      link = &variant->older;
      continue;
    }
    *link = variant->older;
    variant->older = evicted;
    evicted = variant;
  }
  return evicted;
}

// Variants mostly pack their weights alike. None of the others can be evicted meanwhile, under the compile lock.
static void share_weights(Variants *variants, Variant *variant) {
  tegula_model *model = variant->model;
  variant->has_first_weights = cpu_image_share_weights(&model->cpu_image, &model->plan, &variants->first->cpu_image);
  if (variant->has_first_weights) return;
  pthread_mutex_lock(&variants->list_lock);
  const Variant *like = variants->newest;
  while (like && like->model->description.weight_bytes != model->description.weight_bytes) like = like->older;
  pthread_mutex_unlock(&variants->list_lock);
  if (like) cpu_image_share_weights(&model->cpu_image, &model->plan, &like->model->cpu_image);
}

static tegula_status *add(Variants *variants, const Demand *demand, Variant **result) {
  Variant *variant = calloc(1, sizeof(Variant));
  if (!variant) return status_out_of_memory();
  tegula_status *status = model_create(build_variant, &(Order){variants, demand, variant}, &variant->model);
  if (status) {
    free(variant);
    return status;
  }
  variant->user_count = 1;
  share_weights(variants, variant);
  pthread_mutex_lock(&variants->list_lock);
  put_first(variants, variant);
  Variant *evicted = evict(variants);
  pthread_mutex_unlock(&variants->list_lock);
  release_chain(evicted);
  *result = variant;
  return NULL;
}

tegula_status *variants_acquire(Variants *variants, const Demand *demand, Variant **variant) {
  fork_postpone();
  tegula_status *status = find(variants, demand, variant);
  if (!status && !*variant) {
    pthread_mutex_lock(&variants->compile_lock);
    status = find(variants, demand, variant);
    if (!status && !*variant) status = add(variants, demand, variant);
    pthread_mutex_unlock(&variants->compile_lock);
  }
  fork_allow();
  if (!*variant || !(*variant)->error) return status;
  status = status_create(TEGULA_BAD_DATA, "%s", (*variant)->error);
  variant_release(*variant);
  *variant = NULL;
  return status;
}
