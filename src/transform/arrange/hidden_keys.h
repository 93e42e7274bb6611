// Finds, as the model runs, the blocks of keys that a mask hides from a whole tile of queries.
#pragma once

#include "transform/common/attention_tiles.h"

// Builds a flag for each tile and block, and gives the condition, in the generic's variables, that a query and a key
// lie in a pair that matters. NULL if the score has no mask.
Expr *build_block_flags(Builder *builder, Map *twins, const Op *generic, Scalar *score, const AttentionTiles *tiles);
