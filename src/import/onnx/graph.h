// Turns a graph into a function, in time and memory linear in its size.
#pragma once

#include "import/onnx/onnx.h"
#include "import/onnx/proto.h"

// `module` describes `model`, whose operators are all supported; this adds its values. NULL after an error.
Function *onnx_import_graph(Context *context, const OnnxSource *source, const ModelProto *model, Module *module);
