// The steps of an import: decode the file, describe it, check that tegula has what it uses, and build the function.
#include "import/onnx/onnx.h"

#include <inttypes.h>

#include "import/onnx/describe.h"
#include "import/onnx/external.h"
#include "import/onnx/graph.h"
#include "import/onnx/inputs.h"
#include "import/onnx/operators.h"

static bool decode(Context *context, const Location *file, Bytes bytes, ModelProto *model) {
  const char *fault = bytes.size ? proto_decode_model(context, bytes, model) : "an empty file";
  if (!fault && !model->has_graph) fault = "no graph";
  if (!fault && !model->opsets.list.count) fault = "no opset, as when a file is cut off";
  return !fault || error_at(context, file, "expected an ONNX model, found %s", fault);
}

static bool check_graph(Context *context, const Location *file, const GraphProto *graph, int64_t opset) {
  if (graph->nodes.count && opset > NEWEST_OPSET)
    return error_at(context, file, "expected an opset up to %d, found %" PRId64, NEWEST_OPSET, opset);
  return graph->outputs.count || error_at(context, file, "expected a graph with outputs, found none");
}

// Completes what an import that stopped with a request leaves for the later ones. It has failed all the same.
static bool await_facts(Context *context, const OnnxSource *source, const ModelProto *model, Module *module) {
  module->function = NULL;
  Map listed = {0};
  FOR_EACH (value, module->values) map_put_named(&context->scratch, &listed, value.name, &listed);
  FOR_EACH (node, model->graph.nodes) {
    FOR_EACH (name, node.outputs) {
      if (*name && !map_get_named(&listed, name))
        LIST_PUSH(&context->arena, &module->values, (NamedValue){name, node.name, node.op_type});
    }
  }
  if (!source->kept) return false;
  const char *request = context->error;
  context->error = NULL;
  ExternalFiles files = external_files(context, source);
  module->guards.lacks_facts = external_keep_all(&files, model->external_files);
  if (module->guards.lacks_facts) context->error = request;
  return false;
}

bool onnx_import(Context *context, const OnnxSource *source, Module *module) {
  const Location *file = source->path ? &(Location){.file = source->path} : NULL;
  ModelProto model;
  if (!decode(context, file, source->bytes, &model)) return false;
  if (!onnx_describe(context, source, &model, module)) return false;
  int64_t opset = proto_opset(&model.opsets, "");
  if (!onnx_check_supported(context, module) || !check_graph(context, file, &model.graph, opset) ||
      !onnx_check_overrides(context, source, &model.graph)) {
    return false;
  }
  module->shares_dimensions = !source->separates_dimensions && onnx_repeats_dimension(context, module->inputs);
  module->function = onnx_import_graph(context, source, &model, module);
  if (module->guards.lacks_facts) return await_facts(context, source, &model, module);
  return module->function;
}
