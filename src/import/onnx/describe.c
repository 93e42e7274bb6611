#include "import/onnx/describe.h"

#include <inttypes.h>
#include <string.h>

#include "import/onnx/inputs.h"
#include "import/onnx/operators.h"
#include "import/onnx/tensor.h"
#include "support/integers.h"
#include "support/text.h"

static const char *const default_domain = "ai.onnx";

static const char *domain_name(const char *domain) { return *domain ? domain : default_domain; }

static void add_extra_outputs(Context *context, const OnnxSource *source, GraphProto *graph) {
  Map listed = {0};
  FOR_EACH (output, graph->outputs) map_put_named(&context->scratch, &listed, output.name, &listed);
  for (int i = 0; i < source->extra_output_count; i++) {
    const char *name = arena_format(&context->arena, "%s", source->extra_outputs[i]);
    if (map_get_named(&listed, name)) continue;
    map_put_named(&context->scratch, &listed, name, &listed);
    LIST_PUSH(&context->arena, &graph->outputs, (ValueInfoProto){.name = name});
  }
}

// After its first output, by which its user can find it.
static void name_nodes(Context *context, GraphProto *graph) {
  for (int i = 0; i < graph->nodes.count; i++) {
    NodeProto *node = &graph->nodes.items[i];
    if (!*node->name && node->outputs.count) node->name = node->outputs.items[0];
    if (!*node->name) node->name = arena_format(&context->arena, "#%d", i);
  }
}

static int64_t count_weight_bytes(const GraphProto *graph) {
  int64_t bytes = 0;
  FOR_EACH (tensor, graph->initializers) bytes = saturating_add(bytes, onnx_tensor_bytes(&tensor));
  FOR_EACH (node, graph->nodes) {
    FOR_EACH (attribute, node.attributes) {
      if (attribute.tensor) bytes = saturating_add(bytes, onnx_tensor_bytes(attribute.tensor));
    }
  }
  return bytes;
}

static void count_operations(Context *context, const GraphProto *graph, Module *module) {
  Map by_name = {0};
  LIST(OperationCount *) counts = {0};
  FOR_EACH (node, graph->nodes) {
    const char *name = *node.domain ? arena_format(&context->arena, "%s.%s", node.domain, node.op_type) : node.op_type;
    OperationCount *operation = map_get_named(&by_name, name);
    if (!operation) {
      operation = COPY_ARRAY(&context->scratch, OperationCount, &(OperationCount){.name = name}, 1);
      map_put_named(&context->scratch, &by_name, name, operation);
      LIST_PUSH(&context->scratch, &counts, operation);
    }
    operation->count++;
  }
  FOR_EACH (operation, counts) LIST_PUSH(&context->arena, &module->operations, *operation);
}

static void find_unsupported(Context *context, const ModelProto *model, Module *module) {
  Map versions = {0};
  for (int i = 0; i < model->opsets.count; i++) {
    map_put_named(&context->scratch, &versions, model->opsets.items[i].domain, &model->opsets.items[i].version);
  }
  FOR_EACH (node, model->graph.nodes) {
    const int64_t *version = map_get_named(&versions, node.domain);
    OperationSet set = {domain_name(node.domain), version ? *version : 0};
    if (!operator_find(node.domain, node.op_type, set.version)) {
      LIST_PUSH(&context->arena, &module->unsupported, (UnsupportedNode){node.name, node.op_type, set});
    }
  }
}

void onnx_describe(Context *context, const OnnxSource *source, ModelProto *model, Module *module) {
  GraphProto *graph = &model->graph;
  ValueInfoList overridable = onnx_choose_inputs(context, source, graph);
  add_extra_outputs(context, source, graph);
  name_nodes(context, graph);
  *module = (Module){.format = "ONNX",
                     .producer = model->producer_name,
                     .producer_version = model->producer_version,
                     .domain = model->domain,
                     .description = model->doc_string,
                     .graph_name = graph->name,
                     .graph_description = graph->doc_string,
                     .version = model->model_version,
                     .properties = model->metadata,
                     .inputs = onnx_declare_ports(context, source, graph->inputs),
                     .outputs = onnx_declare_ports(context, source, graph->outputs),
                     .overridable = onnx_declare_ports(context, source, overridable),
                     .guards = {.facts = source->facts, .is_wary = source->is_wary},
                     .weight_bytes = count_weight_bytes(graph)};
  FOR_EACH (opset, model->opsets) {
    LIST_PUSH(&context->arena, &module->operation_sets, (OperationSet){domain_name(opset.domain), opset.version});
  }
  count_operations(context, graph, module);
  find_unsupported(context, model, module);
  module->is_described = true;
}

void onnx_describe_outputs(Module *module) {
  for (int i = 0; i < module->outputs.count; i++) {
    DeclaredPort *port = &module->outputs.items[i];
    const Value *value = module->function->outputs.items[i].value;
    for (int j = 0; j < value->shape.rank; j++) {
      const Expr *extent = value->shape.extents[j];
      const char *name = port->rank == value->shape.rank ? port->extents[j].name : NULL;
      port->extents[j] =
          expr_is_constant(extent) ? (DeclaredExtent){.size = extent->value} : (DeclaredExtent){-1, name};
    }
    port->type = value->type;
    port->rank = value->shape.rank;
  }
}

bool onnx_check_supported(Context *context, const Module *module) {
  if (!module->unsupported.count) return true;
  Arena *scratch = &context->scratch;
  Map by_operator = {0};
  LIST(Text *) lines = {0};
  FOR_EACH (node, module->unsupported) {
    const char *title =
        arena_format(scratch, "%s (%s, opset %" PRId64 ")", node.operation, node.set.domain, node.set.version);
    Text *line = map_get_named(&by_operator, title);
    if (line) {
      text_print(line, ", \"%s\"", node.node);
      continue;
    }
    line = COPY_ARRAY(scratch, Text, &(Text){.arena = scratch}, 1);
    text_print(line, "\n  %s at \"%s\"", title, node.node);
    map_put_named(scratch, &by_operator, title, line);
    LIST_PUSH(scratch, &lines, line);
  }
  Text list = {.arena = scratch};
  FOR_EACH (line, lines) text_append(&list, line->characters, line->length);
  return error_at(context, NULL, "expected supported operators, found %d unsupported in %d %s:%s", lines.count,
                  module->unsupported.count, module->unsupported.count == 1 ? "node" : "nodes", text_string(&list));
}
