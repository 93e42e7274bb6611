// Nodes are imported in the file's order, each after those that it needs, so a sorted graph keeps its order and any
// other still works. Shapes come from the inputs and the operators alone: what the file says about other values can be
// stale, and is ignored. An initializer is only read once something uses it.
#include "import/onnx/graph.h"

#include "import/onnx/inputs.h"
#include "import/onnx/operators.h"
#include "import/onnx/tensor.h"

typedef struct {
  const NodeProto *proto;
  enum { NODE_UNSEEN, NODE_WAITING, NODE_IMPORTED } state;
  int next_input;  // Those before it are ready.
} NodeProgress;

// Where a name gets its value: from an input, an initializer or a node.
typedef struct {
  Value *value;
  const TensorProto *initializer;
  NodeProgress *producer;
} Definition;

typedef struct {
  Context *context;
  Builder builder;
  OpsetList opsets;
  Module *module;
  Map definitions;
  ExternalFiles files;
  SymbolicEvaluator evaluator;
} GraphImport;

static void locate(GraphImport *import, Location location) {
  import->builder.location = COPY_ARRAY(&import->context->arena, Location, &location, 1);
}

static void locate_node(GraphImport *import, const NodeProto *node) {
  locate(import, (Location){.node = node->name, .operation = node->op_type});
}

// `role` is "input", "output" or "initializer".
static void locate_value(GraphImport *import, const char *role, const char *name) {
  locate(import, (Location){.file = arena_format(&import->context->arena, "%s \"%s\"", role, name)});
}

static bool define(GraphImport *import, const char *name, Definition definition) {
  Arena *arena = &import->context->arena;
  if (map_get_named(&import->definitions, name)) {
    return error_at(import->context, NULL, "expected one definition of each value, found two of \"%s\"", name);
  }
  map_put_named(arena, &import->definitions, name, COPY_ARRAY(arena, Definition, &definition, 1));
  return true;
}

static bool define_values(GraphImport *import, const GraphProto *graph, NodeProgress *nodes) {
  ValueList tensors = {0};
  if (!onnx_add_inputs(&import->builder, graph, import->module, &tensors)) return false;
  int next = 0;
  FOR_EACH (port, import->module->inputs) {
    if (!define(import, port.name, (Definition){.value = tensors.items[next]})) return false;
    next += port_tensor_count(port.kind);
  }
  for (int i = 0; i < graph->initializers.count; i++) {
    const TensorProto *tensor = &graph->initializers.items[i];
    if (!define(import, tensor->name, (Definition){.initializer = tensor})) return false;
  }
  for (int i = 0; i < graph->nodes.count; i++) {
    nodes[i].proto = &graph->nodes.items[i];
    FOR_EACH (name, nodes[i].proto->outputs) {
      if (*name && !define(import, name, (Definition){.producer = &nodes[i]})) return false;
    }
  }
  return true;
}

// The name is defined, and its node, if any, has been imported.
static Value *value_of(GraphImport *import, const char *name) {
  Definition *definition = map_get_named(&import->definitions, name);
  if (!definition->value) {
    locate_value(import, "initializer", name);
    definition->value = onnx_build_tensor(&import->builder, &import->files, definition->initializer);
  }
  return definition->value;
}

static bool import_node(GraphImport *import, const NodeProto *proto) {
  Context *context = import->context;
  Node node = {.context = context,
               .builder = &import->builder,
               .evaluator = &import->evaluator,
               .files = &import->files,
               .proto = proto,
               .opset = (int)proto_opset(import->opsets, proto->domain),
               .input_count = proto->inputs.count,
               .output_count = proto->outputs.count,
               .inputs = NEW_ARRAY(&context->scratch, Value *, proto->inputs.count)};
  for (int i = 0; i < node.input_count; i++) {
    if (!*proto->inputs.items[i]) continue;
    node.inputs[i] = value_of(import, proto->inputs.items[i]);
    if (!node.inputs[i]) return false;
  }
  locate_node(import, proto);
  if (!operator_import(operator_find(proto->domain, proto->op_type, node.opset), &node)) return false;
  for (int i = 0; i < node.output_count; i++) {
    if (!node_wants_output(&node, i)) continue;
    Definition *definition = map_get_named(&import->definitions, proto->outputs.items[i]);
    definition->value = node.outputs[i];
    LIST_PUSH(&context->arena, &import->module->values,
              (NamedValue){proto->outputs.items[i], proto->name, proto->op_type});
  }
  arena_release(&context->scratch);
  return true;
}

// Finds the next node that `node` has to wait for, if there is one.
static bool find_awaited(GraphImport *import, NodeProgress *node, NodeProgress **awaited) {
  *awaited = NULL;
  while (!*awaited && node->next_input < node->proto->inputs.count) {
    const char *name = node->proto->inputs.items[node->next_input++];
    if (!*name) continue;
    const Definition *definition = map_get_named(&import->definitions, name);
    NodeProgress *producer = definition ? definition->producer : NULL;
    if (!definition || (producer && producer->state == NODE_WAITING)) {
      locate_node(import, node->proto);
      return producer ? REJECT(&import->builder,
                               "expected no cycle, found that its input \"%s\" depends on its own output", name)
                      : REJECT(&import->builder,
                               "expected an input, an initializer or a node to define \"%s\", found none", name);
    }
    if (producer && producer->state == NODE_UNSEEN) *awaited = producer;
  }
  return true;
}

static bool import_nodes(GraphImport *import, int count, NodeProgress *nodes) {
  Arena *arena = &import->context->arena;
  LIST(NodeProgress *) stack = {0};
  for (int i = 0; i < count; i++) {
    if (nodes[i].state == NODE_UNSEEN) LIST_PUSH(arena, &stack, &nodes[i]);
    while (stack.count) {
      NodeProgress *node = stack.items[stack.count - 1], *awaited;
      node->state = NODE_WAITING;
      if (!find_awaited(import, node, &awaited)) return false;
      if (awaited) {
        LIST_PUSH(arena, &stack, awaited);
        continue;
      }
      if (!import_node(import, node->proto)) return false;
      node->state = NODE_IMPORTED;
      stack.count--;
    }
  }
  return true;
}

static bool add_outputs(GraphImport *import, const GraphProto *graph) {
  FOR_EACH (output, graph->outputs) {
    if (!map_get_named(&import->definitions, output.name)) {
      locate_value(import, "output", output.name);
      return REJECT(&import->builder, "expected an input, an initializer or a node to define it, found none");
    }
    Value *value = value_of(import, output.name);
    if (!value) return false;
    function_add_output(import->context, import->builder.function, output.name, value);
  }
  return true;
}

Function *onnx_import_graph(Context *context, const OnnxSource *source, const ModelProto *model, Module *module) {
  const GraphProto *graph = &model->graph;
  Function *function = function_create(context);
  GraphImport import = {.context = context,
                        .builder = {.context = context, .function = function, .block = &function->body},
                        .opsets = model->opsets,
                        .module = module,
                        .files = {.context = context, .model_path = source->path, .kept = source->kept},
                        .evaluator = {.context = context, .guards = &module->guards}};
  NodeProgress *nodes = NEW_ARRAY(&context->arena, NodeProgress, graph->nodes.count);
  bool is_imported = define_values(&import, graph, nodes) && import_nodes(&import, graph->nodes.count, nodes) &&
                     add_outputs(&import, graph);
  return is_imported ? function : NULL;
}
