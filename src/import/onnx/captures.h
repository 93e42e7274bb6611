// What a subgraph reads from the graphs around it.
#pragma once

#include "import/onnx/proto.h"

// The names that `node` needs: its inputs, and then those that its subgraphs read but do not define. `cache` starts
// zeroed, and has each subgraph searched once.
NameList node_needed_names(Arena *arena, Map *cache, const NodeProto *node);
