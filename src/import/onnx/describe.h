// What a model says about itself, and whether tegula has its operators.
#pragma once

#include "import/onnx/onnx.h"
#include "import/onnx/proto.h"

// Fills in all of `module` but its function. Also drops the graph's inputs that have initializers, which are constants,
// and names its unnamed nodes. Fails, with the module described, if the model's functions cannot be expanded.
MUST_USE bool onnx_describe(Context *context, const OnnxSource *source, ModelProto *model, Module *module);
// Reports all of the module's unsupported nodes in one error.
MUST_USE bool onnx_check_supported(Context *context, const Module *module);
