// Compiling a stand-alone model.
#include "tegula/standalone.h"

#include <string.h>

#include "api/targets.h"
#include "target/standalone/header.h"
#include "target/standalone/object.h"
#include "target/standalone/packing.h"

enum { MAX_PREFIX_LENGTH = 200 };

// In the arena of its model, which holds the weights.
typedef struct {
  tegula_object object;  // First, so that it leads back here.
  tegula_model *model;
} Product;

typedef struct {
  const char *prefix;
  Product *product;
} Order;

static bool is_identifier(const char *text) {
  size_t length = strspn(text, "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ");
  return length && !text[length] && length <= MAX_PREFIX_LENGTH && !strspn(text, "0123456789");
}

static const tegula_standalone_port *export_ports(Arena *arena, const tegula_port *ports, int count) {
  tegula_standalone_port *exported = NEW_ARRAY(arena, tegula_standalone_port, count);
  for (const tegula_port *port = ports; port < ports + count; port++) {
    exported[port - ports] = (tegula_standalone_port){
        port->name, port->source_name, tegula_type_name(port->type), (int)tegula_type_bytes(port->type), port->rank,
        port->dims, port->dim_names};
  }
  return exported;
}

static bool has_late_sizes(const Plan *plan) {
  for (int i = 0; i < plan->step_count; i++) {
    if (plan->steps[i].kind == STEP_GROW || plan->steps[i].kind == STEP_SCRATCH) return true;
  }
  return false;
}

static tegula_standalone export_description(Arena *arena, const tegula_model *model) {
  const tegula_description *from = &model->description;
  tegula_standalone_property *properties = NEW_ARRAY(arena, tegula_standalone_property, from->property_count);
  for (int i = 0; i < from->property_count; i++)
    properties[i] = (tegula_standalone_property){from->properties[i].key, from->properties[i].value};
  return (tegula_standalone){
      .format = TEGULA_STANDALONE_FORMAT,
      .input_count = from->input_count,
      .output_count = from->output_count,
      .property_count = from->property_count,
      .has_late_sizes = has_late_sizes(&model->plan),
      .inputs = export_ports(arena, from->inputs, from->input_count),
      .outputs = export_ports(arena, from->outputs, from->output_count),
      .weight_bytes = from->weight_bytes,
      .properties = properties,
      .producer = from->producer,
      .graph_name = from->graph_name,
      .domain = from->domain,
      .documentation = from->documentation,
      .graph_documentation = from->graph_documentation,
      .version = from->version,
  };
}

static tegula_status *make_object(tegula_model *model, Compilation *compilation, void *state) {
  if (model->description.deferred) {
    return status_create(TEGULA_BAD_MODEL,
                         "%s\nthe model cannot stand alone, since it would have no compiler: export it with tensors of "
                         "declared rank as its inputs and outputs and with constant axes, fix its sizes with --dim, or "
                         "run it with tegula",
                         model->description.deferred);
  }
  Order *order = state;
  Context *context = compilation->context;
  const Program *program = &compilation->program;
  const Cpu *cpu = &compilation->cpu;
  StandaloneImage image = {export_description(&context->arena, model), model->plan};
  Bytes head;
  Failure failure;
  if (!standalone_object(context, &program->kernels, &cpu->codegen, &image, order->prefix, &head, &failure) ||
      !standalone_pack_weights(context, program, cpu, model->threads, &model->plan, &model->cpu_image, &failure)) {
    return status_from_failure(TEGULA_BAD_MODEL, &failure);
  }
  Arena *arena = &model->arena;
  order->product = NEW(arena, Product);
  order->product->model = model;
  order->product->object = (tegula_object){
      .head = COPY_ARRAY(arena, char, head.data, head.size),
      .weights = model->plan.weights,
      .head_bytes = head.size,
      .weight_bytes = (size_t)image.description.weight_bytes,
      .header = standalone_header(arena, &image, order->prefix),
      .triple = arena_copy_text(arena, cpu->codegen.triple),
  };
  return NULL;
}

tegula_status *tegula_compile(const tegula_source *source, const tegula_options *options, const char *prefix,
                              tegula_object **object) {
  if (object) *object = NULL;
  if (!prefix || !object)
    return status_create(TEGULA_BAD_ARGUMENT, "expected a prefix and a place for the object, found NULL");
  if (!is_identifier(prefix)) {
    return status_create(TEGULA_BAD_ARGUMENT,
                         "expected a C identifier of at most %d characters as the prefix, found \"%s\"",
                         MAX_PREFIX_LENGTH, prefix);
  }
  if (options && options->target && strcmp(options->target, "cpu") != 0)
    return status_create(TEGULA_BAD_ARGUMENT, "expected target \"cpu\" for a stand-alone model, found \"%s\"",
                         options->target);
  Order order = {.prefix = prefix};
  tegula_model *model;
  tegula_status *status = model_plan(source, options, make_object, &order, &model);
  if (!status) *object = &order.product->object;
  return status;
}

void tegula_object_destroy(tegula_object *object) {
  if (object) tegula_model_destroy(((Product *)object)->model);
}
