// Nodes are imported in the file's order, each after those that it needs, so a sorted graph keeps its order and any
// other still works. Shapes come from the inputs and the operators alone: what the file says about other values can be
// stale, and is ignored. An initializer is only read once something uses it.
//
// Each import of a subgraph or of a function's body has a scope of its own. What a node's subgraphs read from outside
// counts among its inputs, so that is ready before they start.
#include "import/onnx/graph.h"

#include <string.h>

#include "import/onnx/captures.h"
#include "import/onnx/containers.h"
#include "import/onnx/functions.h"
#include "import/onnx/inputs.h"
#include "import/onnx/iteration.h"
#include "import/onnx/operators.h"
#include "import/onnx/tensor.h"
#include "ops/view.h"

typedef struct {
  const NodeProto *proto;
  enum { NODE_UNSEEN, NODE_WAITING, NODE_IMPORTED } state;
  NameList needed;
  int next_needed;  // Those before it are ready.
} NodeProgress;

// Where a name gets its value: from an input, an initializer or a node. An input of a function may be absent.
typedef struct {
  Scope *scope;
  Value *value;
  const TensorProto *initializer;
  NodeProgress *producer;
} Definition;

enum { RUNS_FROM_ZERO, RUNS_FROM_KEY, RUN_COUNTERS };
static const char *const run_counter_names[RUN_COUNTERS] = {"state runs", "state key"};

typedef struct {
  Context *context;
  const ModelProto *model;
  Module *module;
  FunctionTable functions;
  TensorReader tensors;
  SymbolicEvaluator evaluator;
  Map captures;
  Map homes;  // The scope of each subgraph's node. A graph that is passed to a function is imported elsewhere.
  int depth, inner_node_count, inner_node_limit;
  Value *run_numbers[RUN_COUNTERS];  // The model's state, once it draws random numbers.
  uint64_t stream_count;
} ModelImport;

struct Scope {
  ModelImport *import;
  Scope *outer;  // NULL for the main graph and for the body of a function.
  Builder builder;
  Map definitions;
  // Within a function: that, and the node that calls it, with its attributes bound and its full name.
  const FunctionProto *function;
  const NodeProto *call;
  const Scope *parent;  // That of the node that has the graph imported.
  Expr *trip;           // Of a loop's body.
};

static void locate(Scope *scope, Location location) {
  scope->builder.location = COPY_ARRAY(&scope->import->context->arena, Location, &location, 1);
}

static const char *full_name(const Scope *scope, const NodeProto *node) {
  return scope->call ? arena_format(&scope->import->context->arena, "%s/%s", scope->call->name, node->name)
                     : node->name;
}

static void locate_node(Scope *scope, const NodeProto *node) {
  locate(scope, (Location){.node = full_name(scope, node), .operation = node->op_type});
}

// `role` is "input", "output" or "initializer".
static void locate_value(Scope *scope, const char *role, const char *name) {
  locate(scope, (Location){.file = arena_format(&scope->import->context->arena, "%s \"%s\"", role, name)});
}

static bool define(Scope *scope, const char *name, Definition definition) {
  Context *context = scope->import->context;
  if (map_get_named(&scope->definitions, name))
    return error_at(context, NULL, "expected one definition of each value, found two of \"%s\"", name);
  definition.scope = scope;
  map_put_named(&context->arena, &scope->definitions, name, COPY_ARRAY(&context->arena, Definition, &definition, 1));
  return true;
}

static Definition *find_definition(const Scope *scope, const char *name) {
  Definition *definition = NULL;
  for (; scope && !definition; scope = scope->outer) definition = map_get_named(&scope->definitions, name);
  return definition;
}

// The definition's node, if any, has been imported.
static bool make_ready(Definition *definition) {
  if (definition->value || !definition->initializer) return true;
  Scope *scope = definition->scope;
  locate_value(scope, "initializer", definition->initializer->name);
  definition->value = onnx_build_tensor(&scope->builder, &scope->import->tensors, definition->initializer);
  return definition->value;
}

static bool import_graph(Scope *scope, const GraphProto *graph, ValueList inputs, Value **outputs);

static bool import_call(Node *node, const FunctionProto *function) {
  const GraphProto *body = &function->graph;
  if (node->input_count > body->inputs.count || node->output_count > body->outputs.count) {
    return REJECT(node->builder, "expected at most %d inputs and %d outputs, found %d and %d", body->inputs.count,
                  body->outputs.count, node->input_count, node->output_count);
  }
  Arena *scratch = &node->context->scratch;
  ValueList inputs = {0};
  for (int i = 0; i < body->inputs.count; i++)
    LIST_PUSH(scratch, &inputs, i < node->input_count ? node->inputs[i] : NULL);
  node->outputs = NEW_ARRAY(scratch, Value *, body->outputs.count);
  NodeProto call = *node->proto;
  call.name = node->builder->location->node;
  Scope scope = {.import = node->scope->import,
                 .builder = *node->builder,
                 .function = function,
                 .call = &call,
                 .parent = node->scope};
  return import_graph(&scope, body, inputs, node->outputs);
}

static bool apply_node(Scope *scope, Node *node) {
  ModelImport *import = scope->import;
  const NodeProto *proto = node->proto;
  if (import->depth > 1) import->inner_node_count += node_weight(proto);
  if (import->inner_node_count > import->inner_node_limit) {
    return REJECT(node->builder, "expected calls and loops that expand to at most %d nodes, found more",
                  import->inner_node_limit);
  }
  FOR_EACH (attribute, proto->attributes) {
    if (attribute.graph) map_put(&import->context->arena, &import->homes, attribute.graph, scope);
    if (attribute.reference && !scope->function)
      return REJECT(node->builder, "expected a value as attribute \"%s\", found a reference outside a function",
                    attribute.name);
  }
  if (scope->function)
    node->proto = function_bind_attributes(&import->context->arena, scope->function, scope->call, proto);
  const FunctionProto *function = functions_find(&import->functions, proto);
  if (function) return import_call(node, function);
  const Operator *row = operator_find(proto->domain, proto->op_type, node->opset);
  if (!row) return REJECT(node->builder, "expected a supported operator, found another");
  return operator_import(row, node);
}

static bool import_node(Scope *scope, const NodeProgress *progress) {
  ModelImport *import = scope->import;
  Context *context = import->context;
  const NodeProto *proto = progress->proto;
  Node node = {.context = context,
               .builder = &scope->builder,
               .evaluator = &import->evaluator,
               .tensors = &import->tensors,
               .scope = scope,
               .proto = proto,
               .opset = (int)function_opset(import->model, scope->function, proto->domain),
               .input_count = proto->inputs.count,
               .output_count = proto->outputs.count,
               .inputs = NEW_ARRAY(&context->scratch, Value *, progress->needed.count)};
  FOR_EACH (name, progress->needed) {
    if (!*name) continue;
    Definition *definition = find_definition(scope, name);
    if (!make_ready(definition)) return false;
    if (name_index < node.input_count) node.inputs[name_index] = definition->value;
  }
  locate_node(scope, proto);
  if (!apply_node(scope, &node)) return false;
  FOR_EACH (name, proto->outputs) {
    if (!*name) continue;
    find_definition(scope, name)->value = node.outputs[name_index];
    if (import->depth == 1)
      LIST_PUSH(&context->arena, &import->module->values, (NamedValue){name, proto->name, proto->op_type});
  }
  if (import->depth == 1) arena_release(&context->scratch);
  return true;
}

// Finds the next node that `node` has to wait for, if there is one.
static bool find_awaited(Scope *scope, NodeProgress *node, NodeProgress **awaited) {
  *awaited = NULL;
  while (!*awaited && node->next_needed < node->needed.count) {
    const char *name = node->needed.items[node->next_needed++];
    if (!*name) continue;
    const Definition *definition = find_definition(scope, name);
    NodeProgress *producer = definition ? definition->producer : NULL;
    if (!definition || (producer && producer->state == NODE_WAITING)) {
      locate_node(scope, node->proto);
      return producer ? REJECT(&scope->builder,
                               "expected no cycle, found that its input \"%s\" depends on its own output", name)
                      : REJECT(&scope->builder,
                               "expected an input, an initializer or a node to define \"%s\", found none", name);
    }
    if (producer && producer->state == NODE_UNSEEN) *awaited = producer;
  }
  return true;
}

static bool import_nodes(Scope *scope, int count, NodeProgress *nodes) {
  Arena *arena = &scope->import->context->arena;
  LIST(NodeProgress *) stack = {0};
  for (int i = 0; i < count; i++) {
    if (nodes[i].state == NODE_UNSEEN) LIST_PUSH(arena, &stack, &nodes[i]);
    while (stack.count) {
      NodeProgress *node = stack.items[stack.count - 1], *awaited;
      node->state = NODE_WAITING;
      if (!find_awaited(scope, node, &awaited)) return false;
      if (awaited) {
        LIST_PUSH(arena, &stack, awaited);
        continue;
      }
      if (!import_node(scope, node)) return false;
      node->state = NODE_IMPORTED;
      stack.count--;
    }
  }
  return true;
}

// An input that is given a value overrides the initializer of its name.
static bool define_values(Scope *scope, const GraphProto *graph, ValueList inputs, NodeProgress *nodes) {
  ModelImport *import = scope->import;
  for (int i = 0; i < graph->initializers.count; i++) {
    const TensorProto *tensor = &graph->initializers.items[i];
    if (!define(scope, tensor->name, (Definition){.initializer = tensor})) return false;
  }
  FOR_EACH (value, inputs) {
    const char *name = graph->inputs.items[value_index].name;
    Definition *initialized = map_get_named(&scope->definitions, name);
    if (initialized && initialized->initializer)
      *initialized = (Definition){.scope = scope, .value = value};
    else if (!define(scope, name, (Definition){.value = value}))
      return false;
  }
  for (int i = 0; i < graph->nodes.count; i++) {
    const NodeProto *proto = &graph->nodes.items[i];
    nodes[i] =
        (NodeProgress){.proto = proto, .needed = node_needed_names(&import->context->arena, &import->captures, proto)};
    FOR_EACH (name, proto->outputs) {
      if (*name && !define(scope, name, (Definition){.producer = &nodes[i]})) return false;
    }
  }
  return true;
}

static bool find_outputs(Scope *scope, const GraphProto *graph, Value **outputs) {
  FOR_EACH (output, graph->outputs) {
    Definition *definition = find_definition(scope, output.name);
    if (definition && !make_ready(definition)) return false;
    if (!definition || !definition->value) {
      locate_value(scope, "output", output.name);
      return REJECT(&scope->builder, "expected an input, an initializer or a node to define it, found none");
    }
    outputs[output_index] = definition->value;
  }
  return true;
}

static bool import_graph(Scope *scope, const GraphProto *graph, ValueList inputs, Value **outputs) {
  ModelImport *import = scope->import;
  if (import->depth > MAX_GRAPH_DEPTH)
    return REJECT(&scope->builder, "expected subgraphs and calls nested at most %d deep, found more", MAX_GRAPH_DEPTH);
  NodeProgress *nodes = NEW_ARRAY(&import->context->arena, NodeProgress, graph->nodes.count);
  import->depth++;
  bool is_imported = define_values(scope, graph, inputs, nodes) && import_nodes(scope, graph->nodes.count, nodes) &&
                     find_outputs(scope, graph, outputs);
  import->depth--;
  return is_imported;
}

// Old files also list a subgraph's initializers as its last inputs.
static int count_true_inputs(Arena *scratch, const GraphProto *graph, int least) {
  int count = graph->inputs.count;
  if (count <= least) return count;
  Map initialized = {0};
  FOR_EACH (tensor, graph->initializers) map_put_named(scratch, &initialized, tensor.name, &initialized);
  while (count > least && map_get_named(&initialized, graph->inputs.items[count - 1].name)) count--;
  return count;
}

bool onnx_import_subgraph(Node *node, const GraphProto *graph, const Builder *builder, Expr *trip, ValueList inputs,
                          Value **outputs) {
  int input_count = count_true_inputs(&node->context->scratch, graph, inputs.count);
  if (input_count != inputs.count)
    return REJECT(node->builder, "expected a subgraph with %d inputs, found %d", inputs.count, input_count);
  Scope *home = map_get(&node->scope->import->homes, graph);
  const Scope *owner = home ? home : node->scope;
  Scope scope = {.import = owner->import,
                 .outer = home,
                 .builder = *builder,
                 .function = owner->function,
                 .call = owner->call,
                 .parent = node->scope,
                 .trip = trip};
  return import_graph(&scope, graph, inputs, outputs);
}

const GraphProto *onnx_subgraph(Node *node, const char *name, int extra_outputs) {
  const AttributeProto *attribute = node_required_attribute(node, name, ATTRIBUTE_GRAPH);
  if (!attribute) return NULL;
  if (!node->output_count) return REJECT(node->builder, "expected outputs, found none");
  int expected = node->output_count + extra_outputs, found = attribute->graph->outputs.count;
  return found == expected ? attribute->graph
                           : REJECT(node->builder, "expected %d outputs of \"%s\", found %d", expected, name, found);
}

const char *onnx_retract_error(Node *node, const char *earlier) {
  const ModelImport *import = node->scope->import;
  if (import->module->guards.lacks_facts || import->inner_node_count > import->inner_node_limit) return NULL;
  const char *error = node->context->error + (earlier ? strlen(earlier) + 1 : 0);
  node->context->error = earlier;
  return error;
}

Value *onnx_as_scalar(Builder *builder, Value *value, const char *subject, ElementType type) {
  PortKind kind = container_kind(value);
  if (kind != PORT_TENSOR)
    return REJECT(builder, "expected a tensor as %s, found %s", subject, container_describe(kind));
  if (!check_type(builder, subject, value, type) || !check_one_element(builder, subject, value)) return NULL;
  return value->shape.rank ? tensor_reshape(builder, value, &(Shape){0}) : value;
}

RandomStream onnx_random_stream(Node *node, const uint64_t *seed) {
  ModelImport *import = node->scope->import;
  Context *context = node->context;
  for (int i = 0; i < RUN_COUNTERS && !import->stream_count; i++) {
    import->run_numbers[i] =
        function_add_input(context, node->builder->function, run_counter_names[i], TYPE_U64, &(Shape){0});
  }
  RandomStream stream = {(seed ? *seed : 0) + (import->stream_count++ << 32),
                         scalar_read(context, import->run_numbers[seed ? RUNS_FROM_ZERO : RUNS_FROM_KEY], NULL)};
  for (const Scope *scope = node->scope; scope; scope = scope->parent)
    if (scope->trip) stream = random_stream_for_trip(context, stream, scope->trip);
  return stream;
}

static void count_runs(Builder *builder, const ModelImport *import) {
  Context *context = builder->context;
  for (int i = 0; i < RUN_COUNTERS; i++) {
    Scalar *next = scalar_binary(context, SCALAR_ADD, scalar_read(context, import->run_numbers[i], NULL),
                                 scalar_bits(context, TYPE_U64, 1));
    function_add_output(context, builder->function, arena_format(&context->arena, "next %s", run_counter_names[i]),
                        build_map(builder, &(Shape){0}, next));
  }
  import->module->state_count = RUN_COUNTERS;
  import->module->state_ends_in_key = true;
}

static bool import_main_graph(Scope *scope, const GraphProto *graph) {
  Context *context = scope->import->context;
  Module *module = scope->import->module;
  ValueList tensors = {0}, inputs = {0};
  if (!onnx_add_inputs(&scope->builder, graph, module, &tensors)) return false;
  int next = 0;
  for (int i = 0; i < module->inputs.count; i++) {
    const DeclaredPort *port = &module->inputs.items[i];
    locate_value(scope, "input", port->name);
    LIST_PUSH(&context->arena, &inputs, container_from_port(&scope->builder, port, tensors.items + next));
    next += port_tensor_count(port->kind);
  }
  Value **outputs = NEW_ARRAY(&context->arena, Value *, graph->outputs.count);
  if (!import_graph(scope, graph, inputs, outputs)) return false;
  for (int i = 0; i < graph->outputs.count; i++) {
    locate_value(scope, "output", module->outputs.items[i].name);
    container_add_output(&scope->builder, outputs[i], &module->outputs.items[i]);
  }
  if (scope->import->stream_count) count_runs(&scope->builder, scope->import);
  return true;
}

// Any one loop may be unrolled in full, but loops within loops would let a few nodes demand gigabytes.
static int limit_inner_nodes(const ModelProto *model, const Module *module) {
  enum { FOR_ANY_MODEL = 20000 };
  int64_t most = MAX_ADDED_OPERATIONS;
  FOR_EACH (operation, module->operations) most += operation.count;
  return (int)min_of(most,
                     saturating_add(FOR_ANY_MODEL, saturating_multiply(model->expanded_nodes, MAX_UNROLLED_TRIPS)));
}

Function *onnx_import_graph(Context *context, const OnnxSource *source, const ModelProto *model, Module *module) {
  Function *function = function_create(context);
  ModelImport import = {.context = context,
                        .model = model,
                        .module = module,
                        .functions = functions_index(context, model),
                        .tensors = onnx_tensor_reader(context, source),
                        .evaluator = {.context = context, .guards = &module->guards},
                        .inner_node_limit = limit_inner_nodes(model, module)};
  Scope scope = {.import = &import, .builder = {.context = context, .function = function, .block = &function->body}};
  if (!import_main_graph(&scope, &model->graph)) return NULL;
  if (import.tensors.nested.count) {
    FOR_EACH (op, function->body) LIST_PUSH(&context->arena, &import.tensors.nested, op);
    function->body = import.tensors.nested;
  }
  return function;
}
