// What a subgraph reads from the graphs around it.
#pragma once

#include "import/onnx/proto.h"

// The names that `node` needs: its inputs, and then those that its subgraphs read but do not define. `cache` starts
// zeroed, and has each subgraph searched once.
NameList node_needed_names(Arena *arena, Map *cache, const NodeProto *node);

// Bit 0 stands for the then-branches of a graph's If nodes, and bit 1 for their else-branches. Any other use sets both.
enum { BRANCH_SETS = 4 };

// From each name that the graph's nodes need to its set, an `unsigned`.
Map find_reading_branches(Arena *arena, const GraphProto *graph);
