// The functions that a model defines for itself. A call is imported as a copy of the function's nodes.
#pragma once

#include "import/onnx/proto.h"

// With every call expanded and every unrolled trip counted, beyond the nodes that the file itself has.
enum { MAX_ADDED_NODES = 500000 };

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
