// The ports of the main graph as its user knows them, and the function's inputs that stand for them.
#pragma once

#include "import/onnx/onnx.h"
#include "import/onnx/proto.h"
#include "ir/builder.h"

// Drops the inputs that have initializers, which are constants.
void onnx_drop_constant_inputs(Context *context, GraphProto *graph);
DeclaredPortList onnx_declare_ports(Context *context, const OnnxSource *source, ValueInfoList values);
MUST_USE bool onnx_check_overrides(Context *context, const OnnxSource *source, const GraphProto *graph);
// `tensors` takes what the graph reads for the module's inputs: port_tensor_count values for each.
MUST_USE bool onnx_add_inputs(Builder *builder, const GraphProto *graph, const Module *module, ValueList *tensors);
