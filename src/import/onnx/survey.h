// One walk over all the nodes that a model can reach, through subgraphs and calls, before any is imported.
#pragma once

#include "import/onnx/proto.h"

// Names the unnamed nodes, and fills in the module's operations, what is unsupported, and the size of its weights.
// Returns NULL, or why the calls cannot be expanded.
const char *onnx_survey(Context *context, ModelProto *model, Module *module);
