// Takes a run to the variant that serves it. The first is simply tried, so that it pays nothing for the others: a run
// that it does not serve fails its checks.
#include <stdlib.h>

#include "api/caches.h"
#include "api/inputs.h"
#include "api/targets.h"
#include "api/variants.h"
#include "tegula/cuda.h"

// A run, or if `profile` is set the runs of a profile.
typedef struct {
  tegula_model *model;
  TensorList inputs, outputs;
  const Feedback *feedback;
  int run_count;
  tegula_profile **profile;
  bool is_first_to_blame;  // The first variant's failure stands.
} Call;

// The tensors of the variant that stand for the wanted outputs. Plain ones go straight to where the caller wants them.
static TensorList flatten_outputs(Arena *arena, const tegula_model *variant, TensorList outputs, PortKind *kinds) {
  TensorList flat = {0};
  FOR_EACH (output, outputs) {
    const tegula_port *port = map_get_named(&variant->output_ports, output.name);
    PortKind kind = kinds[output_index] = port_kind(port);
    for (int part = 0; part < port_tensor_count(kind); part++)
      LIST_PUSH(arena, &flat, kind == PORT_TENSOR ? output : (tegula_tensor){.name = port[part].name});
  }
  return flat;
}

// What a variant's run has produced. Whatever the caller has not taken is freed with the context.
typedef struct {
  TensorList wanted, flat;
  PortKind *kinds;
  tegula_tensor *results;  // One for each that is wanted.
  bool is_delivered;
} Products;

static void release_output(const tegula_tensor *output) {
  if (output->data && output->type == TEGULA_CACHE) {
    tegula_cache_destroy(output->data);
  } else {
    free(output->data);
  }
}

static void release_products(void *resource) {
  const Products *products = resource;
  const tegula_tensor *next = products->flat.items;
  for (int i = 0; i < products->wanted.count; i++) {
    PortKind kind = products->kinds[i];
    for (int part = 0; kind != PORT_TENSOR && part < port_tensor_count(kind); part++) free(next[part].data);
    if (!products->is_delivered && !products->wanted.items[i].data)
      release_output(kind == PORT_TENSOR ? next : &products->results[i]);
    next += port_tensor_count(kind);
  }
}

static bool deliver(Arena *arena, Products *products, Failure *failure) {
  const tegula_tensor *next = products->flat.items;
  for (int i = 0; i < products->wanted.count; i++) {
    PortKind kind = products->kinds[i];
    products->results[i] = kind == PORT_TENSOR ? *next : products->wanted.items[i];
    if (kind != PORT_TENSOR) {
      bool is_absent;
      TensorList members = sequence_members(arena, kind, next, &is_absent);
      if (!value_store(kind, is_absent, members, &products->results[i], failure)) return false;
    }
    next += port_tensor_count(kind);
  }
  for (int i = 0; i < products->wanted.count; i++) products->wanted.items[i] = products->results[i];
  products->is_delivered = true;
  return true;
}

static tegula_status *run_variant(Context *context, tegula_model *variant, TensorList inputs, TensorList outputs,
                                  const Feedback *feedback) {
  Arena *arena = &context->arena;
  Products *products = NEW(arena, Products);
  *products = (Products){.wanted = outputs,
                         .kinds = NEW_ARRAY(arena, PortKind, outputs.count),
                         .results = NEW_ARRAY(arena, tegula_tensor, outputs.count)};
  products->flat = flatten_outputs(arena, variant, outputs, products->kinds);
  context_defer(context, release_products, products);
  Feedback own = feedback ? *feedback : (Feedback){.keeps_dense = true};
  for (int i = 0; i < outputs.count; i++) {
    own.keeps_dense |= products->kinds[i] != PORT_TENSOR;
    own.stays_on_device &= products->kinds[i] == PORT_TENSOR;
  }
  tegula_status *status =
      model_run(variant, inputs.items, inputs.count, products->flat.items, products->flat.count, &own);
  Failure failure;
  return status || deliver(arena, products, &failure) ? status : status_from_failure(TEGULA_BAD_DATA, &failure);
}

static void release_variant(void *variant) { variant_release(variant); }

static tegula_status *call_variant(Context *context, const Call *call, Demand *demand) {
  Variant *variant;
  tegula_status *status = variants_acquire(call->model->variants, demand, &variant);
  if (status) return status;
  context_defer(context, release_variant, variant);
  tegula_model *chosen = variant_model(variant);
  TensorList inputs = demand->inputs;
  for (int i = 0; i < inputs.count; i++) inputs.items[i].name = chosen->description.inputs[i].name;
  if (call->profile) variant_pin(variant);
  status = call->profile ? model_profile(chosen, inputs.items, inputs.count, call->run_count, call->profile)
                         : run_variant(context, chosen, inputs, call->outputs, call->feedback);
  if (tegula_status_code(status) != TEGULA_BAD_DATA || !chosen->guard.is_hopeful) return status;
  tegula_status_destroy(status);
  demand->is_wary = true;
  return call_variant(context, call, demand);
}

static tegula_status *call_other_variant(Context *context, void *state) {
  Call *call = state;
  tegula_model *model = call->model;
  Demand demand;
  Failure failure;
  bool is_sound = demand_create(&context->arena, model, call->inputs, call->outputs, &demand, &failure);
  bool suits_first = !model->description.deferred && !names_further_ports(model, call->inputs, call->outputs) &&
                     (!is_sound || verdict_accepts(&context->arena, guard_judge(&model->guard, demand.facts)));
  demand.is_wary = suits_first && is_sound && model->guard.is_hopeful;
  call->is_first_to_blame = suits_first && !demand.is_wary;
  if (call->is_first_to_blame) return NULL;
  return is_sound ? call_variant(context, call, &demand) : status_from_failure(TEGULA_BAD_DATA, &failure);
}

static tegula_status *call_first_variant(const Call *call) {
  const TensorList *inputs = &call->inputs;
  return call->profile ? model_profile(call->model, inputs->items, inputs->count, call->run_count, call->profile)
                       : model_run(call->model, inputs->items, inputs->count, call->outputs.items, call->outputs.count,
                                   call->feedback);
}

static tegula_status *dispatch(Call *call) {
  if (call->model->description.deferred) return status_guard_briefly(call_other_variant, call);
  tegula_status *first = call_first_variant(call);
  if (tegula_status_code(first) != TEGULA_BAD_DATA || !call->model->variants) return first;
  tegula_status *other = status_guard_briefly(call_other_variant, call);
  if (call->is_first_to_blame) return first;
  tegula_status_destroy(first);
  return other;
}

// Has each cache stand as the tensor that it holds. A sequence or an optional is left to refuse it.
static tegula_status *call_with_caches(Context *context, void *state) {
  Call call = *(const Call *)state;
  FedCache *fed = NEW_ARRAY(&context->arena, FedCache, call.inputs.count);
  Feedback feedback = *call.feedback;
  feedback.fed = fed;
  call.feedback = &feedback;
  call.inputs.items = COPY_ARRAY(&context->arena, tegula_tensor, call.inputs.items, call.inputs.count);
  FOR_EACH (input, call.inputs) {
    const tegula_port *port = input.name ? map_get_named(&call.model->input_ports, input.name) : NULL;
    if (input.type != TEGULA_CACHE || !port || port_kind(port) != PORT_TENSOR) continue;
    const tegula_cache *cache = input.data;
    if (!tegula_cache_belongs_to(cache, call.model))
      return status_create(TEGULA_BAD_ARGUMENT, "input \"%s\": expected a cache that this model gave", input.name);
    fed[feedback.fed_count++] = (FedCache){input.name, cache};
    call.inputs.items[input_index] = cache->tensor;
    call.inputs.items[input_index].name = input.name;
  }
  return dispatch(&call);
}

static tegula_status *run(tegula_model *model, const tegula_tensor *inputs, int input_count, tegula_tensor *outputs,
                          int output_count, const Feedback *feedback) {
  if (!model || !is_array(inputs, input_count) || !is_array(outputs, output_count)) {
    return status_create(TEGULA_BAD_ARGUMENT, "expected a model and arrays of inputs and outputs");
  }
  Call call = {model, tensor_list(inputs, input_count), tensor_list(outputs, output_count), .feedback = feedback};
  for (int i = 0; feedback && i < input_count; i++) {
    if (inputs[i].type == TEGULA_CACHE) return status_guard_briefly(call_with_caches, &call);
  }
  return dispatch(&call);
}

tegula_status *tegula_model_run(tegula_model *model, const tegula_tensor *inputs, int input_count,
                                tegula_tensor *outputs, int output_count) {
  return run(model, inputs, input_count, outputs, output_count, NULL);
}

static Feedback start_feedback(const tegula_model *model, const tegula_tensor *outputs, int output_count) {
  Feedback feedback = {.owner = model};
  for (int i = 0; outputs && i < output_count; i++) feedback.keeps_dense |= outputs[i].data != NULL;
  return feedback;
}

tegula_status *tegula_model_step(tegula_model *model, const tegula_tensor *inputs, int input_count,
                                 tegula_tensor *outputs, int output_count) {
  Feedback feedback = start_feedback(model, outputs, output_count);
  return run(model, inputs, input_count, outputs, output_count, &feedback);
}

tegula_status *tegula_cuda_run(tegula_model *model, const tegula_tensor *inputs, int input_count,
                               tegula_tensor *outputs, int output_count, void *stream) {
  if (!model || model->description.device < 0)
    return status_create(TEGULA_BAD_ARGUMENT, "expected a model that was opened for target \"cuda\"");
  Failure failure;
  if (!model->device->methods->synchronize(model->device, stream, &failure))
    return status_from_failure(TEGULA_DEVICE_FAILURE, &failure);
  Feedback feedback = start_feedback(model, outputs, output_count);
  feedback.stays_on_device = true;
  return run(model, inputs, input_count, outputs, output_count, &feedback);
}

tegula_status *tegula_model_profile(tegula_model *model, const tegula_tensor *inputs, int input_count, int run_count,
                                    tegula_profile **profile) {
  if (!model || !is_array(inputs, input_count) || run_count < 1 || !profile) {
    return status_create(TEGULA_BAD_ARGUMENT,
                         "expected a model, its inputs, at least 1 run and a place for the profile");
  }
  *profile = NULL;
  if (!model->target->emit_code) {
    return status_create(TEGULA_BAD_ARGUMENT, "target \"%s\" has no kernels to profile", model->target->name);
  }
  return dispatch(&(Call){model, tensor_list(inputs, input_count), .run_count = run_count, .profile = profile});
}
