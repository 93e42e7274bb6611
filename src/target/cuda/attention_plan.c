#include "target/cuda/attention_plan.h"

#include "support/integers.h"
#include "target/cuda/stage.h"
#include "transform/common/bounder.h"

enum {
  BLOCK_WARPS = 4,
  BLOCKS_PER_CORE = 2,  // So that one block's exponentials overlap another's products.
  MAX_SLICE_KEYS = 64,
  MAX_VALUE_BYTES = 512,        // Of one key in a tile.
  MAX_SHARED_BYTES = 96 << 10,  // So that two blocks fit a core of an H100.
  THREAD_REGISTERS = 192,       // For the tiles. The rest are for addresses and the operands in flight.
};

static LoopGroup group_loops(Context *context, const Op *op, VariableSet loops) {
  LoopGroup group = {0};
  for (int loop = 0; loop < op->domain.count; loop++) {
    if (!uses_loop(loops, op, loop)) continue;
    group.loops[group.shape.rank] = loop;
    group.shape.extents[group.shape.rank++] = op->domain.extents[loop];
  }
  group.size = shape_element_count(context, &group.shape);
  return group;
}

// A causal mask follows the longest loop, whose variable then only grows along a tile.
static void put_longest_first(LoopGroup *group) {
  Expr **extents = group->shape.extents;
  for (int i = group->shape.rank - 1; i > 0; i--) {
    if (extents[i]->bounds.max < extents[i - 1]->bounds.max) continue;
    Expr *extent = extents[i];
    int loop = group->loops[i];
    extents[i] = extents[i - 1];
    group->loops[i] = group->loops[i - 1];
    extents[i - 1] = extent;
    group->loops[i - 1] = loop;
  }
}

void loop_group_place(Rewriter *rewriter, const LoopGroup *group, Expr *position) {
  Expr **indices = shape_delinearize(rewriter->context, &group->shape, position);
  for (int i = 0; i < group->shape.rank; i++) rewriter->variables[group->loops[i]] = indices[i];
}

static int64_t covering_tile(int64_t extent, int64_t most) {
  int64_t tile = ATTENTION_STEP;
  while (tile < min_of(extent, most)) tile *= 2;
  return tile;
}

static int64_t shared_bytes(const AttentionPlan *plan) {
  int64_t query_bytes = plan->tile_depth * type_bytes(plan->key_type),
          value_bytes = plan->tile_features * type_bytes(plan->value_type);
  return attention_tile_rows(plan) * query_bytes +
         plan->slots * attention_tile_keys(plan) * (query_bytes + value_bytes);
}

// Warps take rows of their own as far as that leaves enough blocks, and otherwise keys. A symbolic batch counts as 1,
// and a symbolic count of rows may as well be a decoder's step as its prompt.
static void choose_warps(AttentionPlan *plan, const Machine *machine) {
  int64_t batches = 1, rows = plan->rows.size->bounds.max;
  for (int i = 0; i < plan->batches.shape.rank; i++)
    batches = saturating_multiply(batches, max_of(plan->batches.shape.extents[i]->bounds.min, 1));
  plan->row_warps = covering_tile(rows, (int64_t)BLOCK_WARPS * ATTENTION_STEP) / ATTENTION_STEP;
  if (!expr_is_constant(plan->rows.size)) plan->row_warps = min_of(plan->row_warps, BLOCK_WARPS / 2);
  while (plan->row_warps > 1 && saturating_multiply(batches, ceil_divide(rows, attention_tile_rows(plan))) <
                                    (int64_t)BLOCKS_PER_CORE * machine->cores)
    plan->row_warps /= 2;
  plan->slices =
      covering_tile(plan->keys.size->bounds.max, BLOCK_WARPS / plan->row_warps * ATTENTION_STEP) / ATTENTION_STEP;
}

// Whether the operand is likely to reach shared memory without passing through registers.
static bool is_copied(Context *context, Scalar *operand, ElementType type, const LoopGroup *along) {
  return scalar_convert(context, type, operand)->only_chooses_reads &&
         expr_possible_bits(along->size) * (uint64_t)type_bytes(type) % MIN_COPY_BYTES == 0;
}

// A key takes half a register for its score, and as much again for its mask and for its weight. The keys and the
// values that pass through registers may do so at the same time.
static int64_t thread_registers(const AttentionPlan *plan, bool are_copied) {
  int64_t passing = plan->slice_keys * max_of(plan->tile_depth, plan->tile_features) / (plan->row_warps * WARP_THREADS);
  return plan->tile_features / 2 + 2 * plan->slice_keys + (are_copied ? 0 : 2 * passing);
}

static void choose_keys(AttentionPlan *plan, const Machine *machine, bool are_copied) {
  int64_t keys = plan->keys.size->bounds.max;
  plan->slice_keys = covering_tile(ceil_divide(keys, plan->slices), MAX_SLICE_KEYS);
  while (plan->slice_keys > ATTENTION_STEP && thread_registers(plan, are_copied) > THREAD_REGISTERS)
    plan->slice_keys /= 2;
  for (;;) {
    plan->slots = keys > attention_tile_keys(plan) ? 2 : 1;
    if (shared_bytes(plan) <= min_of(machine->block_bytes, MAX_SHARED_BYTES)) return;
    int64_t *shrinking = plan->slice_keys > ATTENTION_STEP ? &plan->slice_keys
                         : plan->slices > 1                ? &plan->slices
                                                           : &plan->row_warps;
    *shrinking /= 2;
  }
}

bool attention_plan(Context *context, const Machine *machine, const Op *op, AttentionPlan *plan) {
  *plan = (AttentionPlan){.op = op};
  const OnlineAttention *parts = &plan->parts;
  if (!match_online_attention(context, op, &plan->parts) ||
      !online_operand_types(machine, parts, &plan->key_type, &plan->value_type))
    return false;
  VariableSet parallel = variable_bit(op->domain.parallel_count) - 1, features = online_feature_loops(op, parts),
              shared = (parts->key->variables | parts->value->variables) & parallel;
  plan->batches = group_loops(context, op, shared & ~features);
  plan->rows = group_loops(context, op, parallel & ~shared);
  put_longest_first(&plan->rows);
  plan->features = group_loops(context, op, features);
  plan->keys = group_loops(context, op, variable_bit(online_key_loop(op)));
  plan->depth = group_loops(context, op, variable_bit(online_depth_loop(op)));
  plan->tile_depth = covering_tile(plan->depth.size->value, MAX_ONLINE_DEPTH);
  bool are_copied = is_copied(context, parts->key, plan->key_type, &plan->depth) &&
                    is_copied(context, parts->value, plan->value_type, &plan->features);
  // Further features go to other blocks, which compute the scores again.
  int64_t most_features =
      are_copied ? MAX_VALUE_BYTES / type_bytes(plan->value_type) : MAX_VALUE_BYTES / type_bytes(TYPE_F32);
  plan->tile_features = covering_tile(plan->features.size->bounds.max, most_features);
  choose_warps(plan, machine);
  choose_keys(plan, machine, are_copied);
  return true;
}

static Bounder over_tile_rows(const AttentionPlan *plan, const Rewriter *batch, Expr *first_row) {
  Context *context = batch->context;
  const Shape *rows = &plan->rows.shape;
  Bounder bounder = {.others = *batch};
  Expr *last_row = expr_offset(context, first_row, attention_tile_rows(plan) - 1);
  if (rows->rank)
    bounder_add(&bounder, plan->rows.loops[0], *shape_delinearize(context, rows, first_row),
                *shape_delinearize(context, rows, last_row));
  for (int i = 1; i < rows->rank; i++)
    bounder_add(&bounder, plan->rows.loops[i], expr_constant(context, 0), expr_offset(context, rows->extents[i], -1));
  return bounder;
}

TileRange attention_visible_tiles(const AttentionPlan *plan, const Rewriter *batch, Expr *first_row) {
  Context *context = batch->context;
  Bounder bounder = over_tile_rows(plan, batch, first_row);
  Stretch keys = bounder_narrow(&bounder, online_visibility(context, &plan->parts), online_key_loop(plan->op),
                                (Stretch){expr_constant(context, 0), plan->keys.size});
  Expr *width = expr_constant(context, attention_tile_keys(plan));
  return (TileRange){expr_divide(context, keys.first, width), expr_ceil_divide(context, keys.end, width)};
}

Expr *attention_sees_whole_tile(const AttentionPlan *plan, const Rewriter *batch, Expr *first_row, Expr *first_key) {
  Bounder bounder = over_tile_rows(plan, batch, first_row);
  bounder_add(&bounder, online_key_loop(plan->op), first_key,
              expr_offset(batch->context, first_key, attention_tile_keys(plan) - 1));
  return bounder_bound(&bounder, online_visibility(batch->context, &plan->parts), false);
}
