#include "import/onnx/captures.h"

#include <string.h>

typedef struct {
  Arena *arena;
  Map seen;  // Defined within, or listed already.
  NameList *free_names;
} Search;

static void note_definition(Search *search, const char *name) {
  map_put_named(search->arena, &search->seen, name, search);
}

static void note_use(Search *search, const char *name) {
  if (map_get_named(&search->seen, name)) return;
  note_definition(search, name);
  LIST_PUSH(search->arena, search->free_names, name);
}

static const NameList *free_names_of(Arena *arena, Map *cache, const GraphProto *graph) {
  const NameList *known = map_get(cache, graph);
  if (known) return known;
  Search search = {.arena = arena, .free_names = NEW(arena, NameList)};
  FOR_EACH (input, graph->inputs) note_definition(&search, input.name);
  FOR_EACH (tensor, graph->initializers) note_definition(&search, tensor.name);
  FOR_EACH (node, graph->nodes) {
    FOR_EACH (name, node.outputs) note_definition(&search, name);
  }
  FOR_EACH (node, graph->nodes) {
    NameList needed = node_needed_names(arena, cache, &node);
    FOR_EACH (name, needed) note_use(&search, name);
  }
  FOR_EACH (output, graph->outputs) note_use(&search, output.name);
  map_put(arena, cache, graph, search.free_names);
  return search.free_names;
}

NameList node_needed_names(Arena *arena, Map *cache, const NodeProto *node) {
  NameList names = node->inputs;
  names.capacity = names.count;  // The first push then makes a copy.
  FOR_EACH (attribute, node->attributes) {
    if (!attribute.graph) continue;
    const NameList *free_names = free_names_of(arena, cache, attribute.graph);
    FOR_EACH (name, *free_names) LIST_PUSH(arena, &names, name);
  }
  return names;
}

static void note_readers(Arena *arena, Map *sets, NameList names, unsigned branches) {
  FOR_EACH (name, names) {
    unsigned *set = map_get_named(sets, name);
    if (!set) map_put_named(arena, sets, name, set = NEW(arena, unsigned));
    *set |= branches;
  }
}

Map find_reading_branches(Arena *arena, const GraphProto *graph) {
  Map sets = {0}, cache = {0};
  FOR_EACH (node, graph->nodes) {
    note_readers(arena, &sets, node.inputs, BRANCH_SETS - 1);
    FOR_EACH (attribute, node.attributes) {
      if (!attribute.graph) continue;
      unsigned branches = !strcmp(attribute.name, "then_branch")   ? 1
                          : !strcmp(attribute.name, "else_branch") ? 2
                                                                   : BRANCH_SETS - 1;
      note_readers(arena, &sets, *free_names_of(arena, &cache, attribute.graph), branches);
    }
  }
  return sets;
}
