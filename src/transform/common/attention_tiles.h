// How a CPU goes through online attention. A task takes a tile of queries, which lie across the lanes, so that a
// softmax over the keys needs no work across lanes and the keys need no transposition.
#pragma once

#include "transform/common/online_attention.h"

typedef struct {
  int query_loop, feature_loop;
  int64_t queries;  // In a tile: whole vectors.
  int64_t keys;     // In a block.
} AttentionTiles;

// False if there are too few queries to fill the lanes, or if the features are not one short loop.
bool find_attention_tiles(const Machine *machine, const Op *generic, const OnlineAttention *attention,
                          AttentionTiles *tiles);
