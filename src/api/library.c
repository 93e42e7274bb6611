#include "api/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "api/inputs.h"
#include "api/library_file.h"
#include "api/targets.h"
#include "runtime/standalone/interface.h"
#include "support/cancel.h"

struct Library {
  void *handle;
  __typeof__(MODEL_describe) *describe;
  __typeof__(MODEL_create) *create;
  __typeof__(MODEL_destroy) *destroy;
  __typeof__(MODEL_run) *run;
  tegula_instance *instance;
};

static tegula_status *status_from_error(tegula_standalone_code code, const tegula_standalone_error *error) {
  if (!code) return NULL;
  static const tegula_code codes[] = {[TEGULA_STANDALONE_BAD_DATA] = TEGULA_BAD_DATA,
                                      [TEGULA_STANDALONE_OUT_OF_MEMORY] = TEGULA_OUT_OF_MEMORY,
                                      [TEGULA_STANDALONE_WRONG_CPU] = TEGULA_BAD_MODEL,
                                      [TEGULA_STANDALONE_CANCELLED] = TEGULA_CANCELLED};
  return status_create(codes[code], "%s", error->message);
}

// The library computes each of its outputs, into the memory of the first tensor that asks for it.
typedef struct {
  tegula_tensor wanted;
  int port;
} Delivery;

typedef struct {
  const tegula_model *model;
  tegula_standalone_tensor *inputs, *outputs;
  Delivery *deliveries;
  int delivery_count;
  const Delivery **takers;  // For each output.
  TensorShape *shapes;
} Call;

static bool start_call(Call *call) {
  size_t inputs = call->model->description.input_count, outputs = call->model->description.output_count;
  call->inputs = calloc(1, (inputs + outputs) * sizeof(*call->inputs) + call->delivery_count * sizeof(Delivery) +
                               outputs * sizeof(*call->takers) + inputs * sizeof(TensorShape) + 1);
  if (!call->inputs) return false;
  call->outputs = call->inputs + inputs;
  call->deliveries = (Delivery *)(call->outputs + outputs);
  call->takers = (const Delivery **)(call->deliveries + call->delivery_count);
  call->shapes = (TensorShape *)(call->takers + outputs);
  return true;
}

static bool order_tensors(const Call *call, const tegula_tensor *inputs, int input_count, const tegula_tensor *outputs,
                          Failure *failure) {
  if (!take_shapes(call->model, call->shapes, inputs, input_count, failure)) return false;
  for (int i = 0; i < input_count; i++) {
    tegula_standalone_tensor *input = &call->inputs[find_input(call->model, inputs[i].name, i, failure)];
    *input = (tegula_standalone_tensor){inputs[i].data, inputs[i].bytes, .rank = inputs[i].rank};
    memcpy(input->dims, inputs[i].dims, input->rank * sizeof(int64_t));
  }
  for (int i = 0; i < call->delivery_count; i++) {
    int port = find_output(call->model, outputs[i].name, i, failure);
    if (port < 0) return false;
    call->deliveries[i] = (Delivery){outputs[i], port};
    if (call->takers[port]) continue;
    call->takers[port] = &call->deliveries[i];
    call->outputs[port] = (tegula_standalone_tensor){outputs[i].data, .bytes = outputs[i].bytes};
  }
  return true;
}

static bool fill_delivery(const Call *call, Delivery *delivery, Failure *failure) {
  const tegula_standalone_tensor *result = &call->outputs[delivery->port];
  tegula_tensor *wanted = &delivery->wanted;
  if (call->takers[delivery->port] == delivery) {
    wanted->data = result->data;
  } else {
    if (!check_output_room(wanted, result->bytes, failure)) return false;
    if (!wanted->data && !(wanted->data = tensor_allocate(result->bytes)))
      return failure_out_of_memory(failure, result->bytes, "an output");
    memcpy(wanted->data, result->data, result->bytes);
  }
  wanted->type = call->model->description.outputs[delivery->port].type;
  wanted->rank = result->rank;
  wanted->bytes = result->bytes;
  memcpy(wanted->dims, result->dims, result->rank * sizeof(int64_t));
  return true;
}

// Every delivery is filled even after a failure, so that each fresh output has its one owner.
static tegula_status *deliver(const Call *call, tegula_tensor *outputs) {
  Failure failure;
  bool succeeded = true;
  for (int i = 0; i < call->delivery_count; i++) succeeded &= fill_delivery(call, &call->deliveries[i], &failure);
  for (int i = 0; i < call->delivery_count; i++) {
    if (!succeeded && !outputs[i].data) free(call->deliveries[i].wanted.data);
    if (succeeded) outputs[i] = call->deliveries[i].wanted;
  }
  for (int i = 0; i < call->model->description.output_count; i++) {
    if (!call->takers[i]) free(call->outputs[i].data);
  }
  return succeeded ? NULL : status_from_failure(TEGULA_BAD_DATA, &failure);
}

static tegula_status *run_library(const tegula_model *model, const tegula_tensor *inputs, int input_count,
                                  tegula_tensor *outputs, int output_count) {
  Call call = {model, .delivery_count = output_count};
  if (!start_call(&call)) return status_out_of_memory();
  const Library *library = model->library;
  Failure failure;
  tegula_standalone_error error;
  tegula_status *status =
      order_tensors(&call, inputs, input_count, outputs, &failure)
          ? status_from_error(library->run(library->instance, call.inputs, call.outputs, cancel_watched(), &error),
                              &error)
          : status_from_failure(TEGULA_BAD_DATA, &failure);
  if (!status) status = deliver(&call, outputs);
  free(call.inputs);
  return status;
}

static const Target library_target = {"stand-alone", .run = run_library};

// The loader takes a name that it has seen for the library that it loaded then, although the file may have been
// replaced since. So the name spells out the file's inode, in steps that lead nowhere.
static const char *unique_name(Arena *arena, const char *path, const struct stat *file) {
  Text name = {.arena = arena};
  text_print(&name, "%s", *path == '/' ? "/" : "./");
  const uint64_t numbers[] = {file->st_dev, file->st_ino};
  for (int i = 0; i < COUNT_OF(numbers); i++) {
    for (int bit = 0; bit < 64; bit++) text_print(&name, "%s", numbers[i] >> bit & 1 ? "./" : "/");
  }
  text_print(&name, "%s", path);
  return text_string(&name);
}

static bool find_function(Context *context, void *handle, const char *prefix, const char *ending, void *function) {
  void *address = dlsym(handle, arena_format(&context->arena, "%s_%s", prefix, ending));
  memcpy(function, &address, sizeof(address));
  return address;
}

// The loader replaces these in a path, and would load another file than the one that was examined.
static bool check_no_tokens(Context *context, const char *path) {
  static const char *const tokens[] = {"$ORIGIN", "${ORIGIN}", "$LIB", "${LIB}", "$PLATFORM", "${PLATFORM}"};
  for (int i = 0; i < COUNT_OF(tokens); i++) {
    if (strstr(path, tokens[i]))
      return error_at(context, NULL, "cannot load \"%s\": the system's loader would expand its %s", path, tokens[i]);
  }
  return true;
}

static bool load(Context *context, const char *path, const char *prefix, Library *library) {
  if (!check_no_tokens(context, path)) return false;
  struct stat file;
  if (stat(path, &file)) return error_at(context, NULL, "cannot load \"%s\": %s", path, strerror(errno));
  const char *name = unique_name(&context->arena, path, &file);
  void *handle = library->handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  if (handle && find_function(context, handle, prefix, "describe", &library->describe) &&
      find_function(context, handle, prefix, "create", &library->create) &&
      find_function(context, handle, prefix, "destroy", &library->destroy) &&
      find_function(context, handle, prefix, "run", &library->run)) {
    return true;
  }
  const char *reason = dlerror();
  if (!strncmp(reason, name, strlen(name))) reason += strlen(name) + strspn(reason + strlen(name), ": ");
  return error_at(context, NULL, "cannot load \"%s\": %s", path, reason);
}

static const tegula_port *import_ports(Arena *arena, const tegula_standalone_port *from, int count) {
  tegula_port *ports = NEW_ARRAY(arena, tegula_port, count);
  for (tegula_port *port = ports; port < ports + count; port++, from++) {
    *port = (tegula_port){.name = from->name, .rank = from->rank, .source_name = from->source_name};
    while (port->type < TEGULA_TYPE_COUNT && strcmp(tegula_type_name(port->type), from->type) != 0) port->type++;
    for (int i = 0; i < from->rank; i++) {
      port->dims[i] = from->dims[i];
      port->dim_names[i] = from->dim_names[i];
    }
  }
  return ports;
}

static tegula_description import_description(Arena *arena, const tegula_standalone *from) {
  tegula_property *properties = NEW_ARRAY(arena, tegula_property, from->property_count);
  for (int i = 0; i < from->property_count; i++)
    properties[i] = (tegula_property){from->properties[i].key, from->properties[i].value};
  return (tegula_description){
      .inputs = import_ports(arena, from->inputs, from->input_count),
      .outputs = import_ports(arena, from->outputs, from->output_count),
      .input_count = from->input_count,
      .output_count = from->output_count,
      .producer = from->producer,
      .graph_name = from->graph_name,
      .domain = from->domain,
      .documentation = from->documentation,
      .graph_documentation = from->graph_documentation,
      .version = from->version,
      .properties = properties,
      .property_count = from->property_count,
      .weight_bytes = from->weight_bytes,
      .workspace_bytes = -1,
      .device = -1,
  };
}

static const char *option_for_compiling(const tegula_options *options) {
  if (options->target && strcmp(options->target, "cpu") != 0) return "a target";
  if (options->dim_count) return "a dimension";
  if (options->cpu || options->triple) return "a CPU";
  return options->precision ? "a precision" : options->function ? "a function" : NULL;
}

tegula_status *library_open(tegula_model *model, const Compilation *compilation, bool only_inspects, bool *is_library) {
  Context *context = compilation->context;
  const char *path = compilation->source->path, *ending = path ? strrchr(path, '.') : NULL;
  *is_library = false;
  if (!ending || strcmp(ending, ".so") != 0) return NULL;
  Bytes file;
  if (!mapped_file_open(context, path, "model file", &file)) return status_from_context(TEGULA_BAD_MODEL, context);
  if (!(*is_library = is_elf(file))) return NULL;
  const char *option = option_for_compiling(&compilation->options);
  if (option)
    return status_create(TEGULA_BAD_ARGUMENT, "\"%s\" is already compiled, so it is too late to choose %s", path,
                         option);
  const char *prefix = library_file_prefix(context, path, file);
  Library *library = model->library = NEW(&model->arena, Library);
  if (!prefix || !load(context, path, prefix, library)) return status_from_context(TEGULA_BAD_MODEL, context);
  model->target = &library_target;
  model->threads = compilation->options.threads;
  model->description = import_description(&model->arena, library->describe());
  model_index_names(model);
  tegula_standalone_error error;
  return only_inspects ? NULL : status_from_error(library->create(model->threads, &library->instance, &error), &error);
}

void library_close(Library *library) {
  if (!library || !library->handle) return;
  if (library->instance) library->destroy(library->instance);
  dlclose(library->handle);
}
