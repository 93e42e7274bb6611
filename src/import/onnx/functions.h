// The functions that a model defines for itself. A call is imported as a copy of the function's nodes.
#pragma once

#include "import/expansion.h"
#include "import/onnx/proto.h"

static inline int node_weight(const NodeProto *node) {
  return operation_weight(node->inputs.count + node->outputs.count + node->attributes.count);
}

// Keyed by domain, name and overload.
typedef struct {
  Map by_name;
} FunctionTable;

FunctionTable functions_index(Context *context, const ModelProto *model);
// What `node` calls, or NULL.
const FunctionProto *functions_find(const FunctionTable *table, const NodeProto *node);

// The version of a domain within `function`, which is NULL for the main graph. Some tools do not import
// com.microsoft, which has only one.
int64_t function_opset(const ModelProto *model, const FunctionProto *function, const char *domain);
// `node`, which lies in `function`, with each reference to an attribute replaced by what `call` gives or else by the
// default. One that has neither is left out.
const NodeProto *function_bind_attributes(Arena *arena, const FunctionProto *function, const NodeProto *call,
                                          const NodeProto *node);
