#include "transform/common/attention_tiles.h"

#include "support/integers.h"
#include "transform/common/cost.h"

enum {
  MAX_FEATURES = 1024,
  BLOCK_KEYS = 64,  // Their scores share the first-level cache with the queries or the values.
};

bool find_attention_tiles(const Machine *machine, const Op *generic, const OnlineAttention *attention,
                          AttentionTiles *tiles) {
  const Domain *domain = &generic->domain;
  VariableSet features = online_feature_loops(generic, attention),
              queries = attention->query->variables & ~attention->key->variables & ~attention->value->variables;
  if (__builtin_popcountll(features) != 1) return false;
  *tiles = (AttentionTiles){.query_loop = -1, .feature_loop = lowest_bit(features) - domain->first};
  for (int loop = 0; loop < domain->parallel_count; loop++) {
    if (uses_loop(queries, generic, loop) &&
        (tiles->query_loop < 0 ||
         expr_estimate(domain->extents[loop]) >= expr_estimate(domain->extents[tiles->query_loop])))
      tiles->query_loop = loop;
  }
  const Expr *width = domain->extents[tiles->feature_loop];
  if (tiles->query_loop < 0 || !expr_is_constant(width) || width->value > MAX_FEATURES) return false;
  int64_t lanes = machine_lanes(machine, TYPE_F32), most = domain->extents[tiles->query_loop]->bounds.max;
  // The widest register tile of which a row still fills the pipelines.
  int64_t vectors = machine->vector_registers >= 32 ? 4 : 3;
  tiles->queries = min_of(vectors, ceil_divide(most, lanes)) * lanes;
  tiles->keys = even_strip(domain->extents[online_key_loop(generic)], BLOCK_KEYS, 1);
  return most > lanes / 2;
}
