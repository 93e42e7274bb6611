// How a grid shares out an online attention: which of its loops are batches, rows and features, and the tiles of each.
#pragma once

#include "transform/common/online_attention.h"
#include "transform/machine.h"

// A warp's rows, and the depth, the keys and the features of one step of a product.
enum { ATTENTION_STEP = 16 };

// Loops that count as one, the outermost first.
typedef struct {
  int loops[MAX_RANK];
  Shape shape;
  Expr *size;
} LoopGroup;

typedef struct {
  const Op *op;
  OnlineAttention parts;
  // The rows are all that shares keys and values, so the heads of a group fill a tile together.
  LoopGroup batches, rows, features, keys, depth;
  ElementType key_type, value_type;  // As they are multiplied; the queries and the weights have them too.
  // A block is `row_warps` by `slices` warps. Each slice has keys of its own in every tile, and so its own softmax.
  int64_t row_warps, slices, slice_keys;
  int64_t tile_depth, tile_features;  // Powers of two. Steps that lie wholly in the padding are left out.
  int64_t slots;                      // For tiles of keys in shared memory.
} AttentionPlan;

bool attention_plan(Context *context, const Machine *machine, const Op *op, AttentionPlan *plan);

static inline int64_t attention_tile_rows(const AttentionPlan *plan) { return ATTENTION_STEP * plan->row_warps; }
static inline int64_t attention_tile_keys(const AttentionPlan *plan) { return plan->slices * plan->slice_keys; }

// Has `rewriter` put the loops of the group at `position`.
void loop_group_place(Rewriter *rewriter, const LoopGroup *group, Expr *position);

// [first, end), in tiles. It may be empty or backwards.
typedef struct {
  Expr *first, *end;
} TileRange;

// The tiles of keys that any row of the tile at `first_row` may see. `batch` puts the batch's loops in their place.
TileRange attention_visible_tiles(const AttentionPlan *plan, const Rewriter *batch, Expr *first_row);
// A condition under which all those rows see the whole tile at `first_key`; NULL if none is found.
Expr *attention_sees_whole_tile(const AttentionPlan *plan, const Rewriter *batch, Expr *first_row, Expr *first_key);
