// Nodes are imported in the file's order, each after those that it needs, so a sorted graph keeps its order and any
// other still works. Shapes come from the inputs and the operators alone: what the file says about other values can be
// stale, and is ignored. An initializer is only read once something uses it.
#include "import/onnx/graph.h"

#include <string.h>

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
  int opset;
  Map definitions, symbols;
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

// "?" is what some exporters call every dimension that has no name.
static Expr *input_extent(GraphImport *import, const DeclaredPort *port, int axis) {
  Context *context = import->context;
  DeclaredExtent declared = port->extents[axis];
  if (declared.size >= 0) return expr_constant(context, declared.size);
  if (!declared.name || !strcmp(declared.name, "?")) {
    return function_add_symbol(context, import->builder.function,
                               arena_format(&context->arena, "%s.%d", port->name, axis));
  }
  Expr *symbol = map_get_named(&import->symbols, declared.name);
  if (!symbol) {
    symbol = function_add_symbol(context, import->builder.function, declared.name);
    map_put_named(&context->arena, &import->symbols, declared.name, symbol);
  }
  return symbol;
}

static bool add_input(GraphImport *import, const ValueInfoProto *proto, const DeclaredPort *port) {
  Builder *builder = &import->builder;
  locate_value(import, "input", port->name);
  ElementType type;
  if (!proto->is_tensor) return REJECT(builder, "expected a dense tensor, found another kind of value");
  if (!onnx_check_element_type(import->context, builder->location, proto->data_type, &type)) return false;
  if (!proto->has_shape) return REJECT(builder, "expected the number of dimensions to be declared, found no shape");
  if (!check_rank(builder, proto->dims.count)) return false;
  Shape shape = {.rank = port->rank};
  for (int i = 0; i < shape.rank; i++) shape.extents[i] = input_extent(import, port, i);
  if (!check_shape(builder, &shape)) return false;
  return define(
      import, port->name,
      (Definition){.value = function_add_input(import->context, builder->function, port->name, type, &shape)});
}

static bool define_values(GraphImport *import, const GraphProto *graph, const Module *module, NodeProgress *nodes) {
  for (int i = 0; i < graph->inputs.count; i++) {
    if (!add_input(import, &graph->inputs.items[i], &module->inputs.items[i])) return false;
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
               .opset = import->opset,
               .input_count = proto->inputs.count,
               .output_count = proto->outputs.count,
               .inputs = NEW_ARRAY(&context->scratch, Value *, proto->inputs.count)};
  for (int i = 0; i < node.input_count; i++) {
    if (!*proto->inputs.items[i]) continue;
    node.inputs[i] = value_of(import, proto->inputs.items[i]);
    if (!node.inputs[i]) return false;
  }
  locate_node(import, proto);
  if (!operator_import(operator_find(proto->domain, proto->op_type, import->opset), &node)) return false;
  for (int i = 0; i < node.output_count; i++) {
    if (!node_wants_output(&node, i)) continue;
    Definition *definition = map_get_named(&import->definitions, proto->outputs.items[i]);
    definition->value = node.outputs[i];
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

Function *onnx_import_graph(Context *context, const OnnxSource *source, const GraphProto *graph, int opset,
                            const Module *module) {
  Function *function = function_create(context);
  GraphImport import = {.context = context,
                        .builder = {.context = context, .function = function, .block = &function->body},
                        .opset = opset,
                        .files = {.context = context, .model_path = source->path},
                        .evaluator = {.context = context}};
  NodeProgress *nodes = NEW_ARRAY(&context->arena, NodeProgress, graph->nodes.count);
  bool is_imported = define_values(&import, graph, module, nodes) && import_nodes(&import, graph->nodes.count, nodes) &&
                     add_outputs(&import, graph);
  return is_imported ? function : NULL;
}
