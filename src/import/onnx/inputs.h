// The ports of the main graph as its user knows them, and the function's inputs that stand for them.
#pragma once

#include "import/onnx/onnx.h"
#include "import/onnx/proto.h"
#include "ir/builder.h"

// An input that has an initializer is that constant, unless the facts feed it: then the initializer is dropped, and the
// input goes after the others. Returns those that stay constants.
ValueInfoList onnx_choose_inputs(Context *context, const OnnxSource *source, GraphProto *graph);
DeclaredPortList onnx_declare_ports(Context *context, const OnnxSource *source, ValueInfoList values);
MUST_USE bool onnx_check_overrides(Context *context, const OnnxSource *source, const GraphProto *graph);
// Whether two dimensions of tensors among `inputs` have one name.
bool onnx_repeats_dimension(Context *context, DeclaredPortList inputs);
// `tensors` takes what the graph reads for the module's inputs: port_tensor_count values for each.
MUST_USE bool onnx_add_inputs(Builder *builder, const GraphProto *graph, Module *module, ValueList *tensors);
