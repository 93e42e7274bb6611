// What a model says about itself, and whether tegula has its operators.
#pragma once

#include "import/onnx/onnx.h"
#include "import/onnx/proto.h"

// Fills in all of `module` but its function. Also drops the graph's inputs that have initializers, which are constants,
// and names its unnamed nodes.
void onnx_describe(Context *context, const OnnxSource *source, ModelProto *model, Module *module);
// Replaces what the file declares about the outputs by what the module's function computes.
void onnx_describe_outputs(Module *module);
// Reports all of the module's unsupported nodes in one error.
MUST_USE bool onnx_check_supported(Context *context, const Module *module);
