// Gives online attention its operands in the form that its tiles read them: keys and values as plain f32, a row for
// each key, and masks and biases in panels with the queries across the lanes. A mask that several layers share is
// copied once, and a constant one at load. Over several blocks of keys, the score also gets a guard that says which
// blocks the mask leaves to each tile.
#include <math.h>
#include <stdlib.h>

#include "transform/arrange/hidden_keys.h"
#include "transform/common/outline.h"
#include "transform/common/twins.h"
#include "transform/passes.h"

enum { BLOCKS_WORTH_FLAGS = 3, TILES_WORTH_A_COPY = 8, SPREAD_OUT_ELEMENTS = 256 };

typedef struct {
  const Machine *machine;
  Map *copies;
} Arranger;

typedef struct {
  Builder *builder;
  const Arranger *arranger;
  const Op *op;
  AttentionTiles tiles;
} Arrangement;

// A copy of `part` with the keys, and then `last`, as its last dimensions.
static Scalar *copy_part(const Arrangement *arrangement, Scalar *part, int last, int64_t panel) {
  Builder *builder = arrangement->builder;
  Context *context = builder->context;
  const Domain *old = &arrangement->op->domain;
  int keys = online_key_loop(arrangement->op);
  // To `outline`, `last` is the vector loop and the keys are the one reduction.
  Op reordered = {.opcode = OP_GENERIC};
  Rewriter there = {.context = context}, back = {.context = context};
  for (int place = 0; place < old->count + 2; place++) {
    int loop = place < old->count ? place : place == old->count ? last : keys;
    if (place < old->count && (loop == last || loop == keys)) continue;
    int number = reordered.domain.count++;
    reordered.domain.extents[number] = old->extents[loop];
    there.variables[loop] = domain_variable(context, &reordered.domain, number);
    back.variables[number] = domain_variable(context, old, loop);
  }
  reordered.domain.parallel_count = reordered.domain.count - 1;
  Scalar *moved = rewrite_scalar(&there, part), *read = outline(builder, &reordered, moved, panel);
  if (read == moved || !read->tensor) return part;
  return rewrite_scalar(
      &back, scalar_read(context, merge_last_with_twin(builder, arrangement->arranger->copies), read->indices));
}

static Scalar *arrange_rows(const Arrangement *arrangement, Scalar *operand, int loop) {
  Context *context = arrangement->builder->context;
  bool has_rows = !operand->depth && read_lies_along(context, operand, loop);
  Expr *row_stride =
      has_rows ? expr_stride(context, read_offset(context, operand), online_key_loop(arrangement->op)) : NULL;
  bool is_ready = row_stride && expr_is_constant(row_stride);
  // Rows that lie far apart compete for the same sets of a cache.
  const Expr *queries = arrangement->op->domain.extents[arrangement->tiles.query_loop];
  if (is_ready && expr_estimate(queries) >= TILES_WORTH_A_COPY * arrangement->tiles.queries)
    is_ready = llabs(row_stride->value) < SPREAD_OUT_ELEMENTS;
  return is_ready ? operand : copy_part(arrangement, operand, loop, 0);
}

static Scalar *arrange_mask(Rewriter *rewriter, Scalar *node) {
  const Arrangement *arrangement = rewriter->state;
  const AttentionTiles *tiles = &arrangement->tiles;
  if (!node->tensor) return NULL;
  if (!uses_loop(node->variables, arrangement->op, tiles->query_loop)) return node;
  // The guards around it stay behind.
  Scalar *part = node, *zero = scalar_bits(rewriter->context, node->type, 0);
  for (int i = 0; i < node->tensor->shape.rank; i++)
    part = scalar_guard_range(rewriter->context, node->indices[i], node->tensor->shape.extents[i], part, zero);
  return copy_part(arrangement, part, tiles->query_loop, tiles->queries);
}

static void arrange(Builder *builder, Op *op, const void *state) {
  Context *context = builder->context;
  Arrangement arrangement = {builder, state, op, {0}};
  OnlineAttention attention;
  if (!match_online_attention(context, op, &attention) ||
      !find_attention_tiles(arrangement.arranger->machine, op, &attention, &arrangement.tiles))
    return;
  attention.key = arrange_rows(&arrangement, attention.key, online_depth_loop(op));
  attention.value = arrange_rows(&arrangement, attention.value, arrangement.tiles.feature_loop);
  attention.score =
      rewrite_scalar(&(Rewriter){.context = context, .before = arrange_mask, .state = &arrangement}, attention.score);
  if (op->domain.extents[online_key_loop(op)]->bounds.max >= BLOCKS_WORTH_FLAGS * arrangement.tiles.keys) {
    Expr *matters = build_block_flags(builder, arrangement.arranger->copies, op, attention.score, &arrangement.tiles);
    if (matters)
      attention.score = scalar_guard(context, matters, attention.score, scalar_number(context, TYPE_F32, -INFINITY));
  }
  set_online_attention(context, op, &attention);
}

static void arrange_attention(Context *context, Function *function, const Machine *machine) {
  visit_generics(context, function, arrange, &(Arranger){machine, &(Map){0}});
}

const Pass arrange_attention_pass = {"arrange-attention", LEVEL_GRAPH, arrange_attention};
