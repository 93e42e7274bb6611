#include "import/onnx/describe.h"

#include <inttypes.h>

#include "import/onnx/inputs.h"
#include "import/onnx/survey.h"
#include "support/text.h"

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

bool onnx_describe(Context *context, const OnnxSource *source, ModelProto *model, Module *module) {
  GraphProto *graph = &model->graph;
  ValueInfoList overridable = onnx_choose_inputs(context, source, graph);
  add_extra_outputs(context, source, graph);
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
                     .guards = {.facts = source->facts, .is_wary = source->is_wary}};
  FOR_EACH (opset, model->opsets.list) {
    LIST_PUSH(&context->arena, &module->operation_sets, proto_operation_set(opset.domain, opset.version));
  }
  const char *fault = onnx_survey(context, model, module);
  module->is_described = true;
  return !fault || error_at(context, NULL, "%s", fault);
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
