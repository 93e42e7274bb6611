// A mask may be any tensor, and often hides with the least finite number, so that a row which it hides whole attends
// to every key. Hence a block is only hidden where its greatest mask lies so far below the row's that no product could
// make up the difference.
#include "transform/arrange/hidden_keys.h"

#include "ops/arithmetic.h"
#include "transform/common/twins.h"

static const double HIDING_GAP = 1e30;

static bool is_scaling(const Scalar *node) {
  if ((node->opcode != SCALAR_MULTIPLY && node->opcode != SCALAR_DIVIDE) ||
      node->operands[1]->opcode != SCALAR_CONSTANT)
    return false;
  double factor = bits_to_double(node->type, node->operands[1]->bits);
  return isfinite(factor) && factor != 0;
}

// Whether a term that follows from the product may hold a mask of its own.
static bool may_hide(const Scalar *term) {
  if (term->opcode == SCALAR_ACCUMULATOR || term->opcode == SCALAR_TANH) return false;
  if (term->opcode == SCALAR_CONVERT) return may_hide(term->operands[0]);
  if (term->opcode != SCALAR_MULTIPLY && term->opcode != SCALAR_DIVIDE) return true;
  int side = term->operands[1]->has_accumulator;
  return term->operands[!side]->has_accumulator || may_hide(term->operands[side]);
}

// The score with 0 for each term that follows from the product, or NaN if that may be far from 0.
static Scalar *mask_of(Rewriter *rewriter, Scalar *node) {
  if (!node->has_accumulator) return node;
  bool chooses = node->opcode == SCALAR_GUARD || (node->opcode == SCALAR_SELECT && !node->operands[0]->has_accumulator);
  bool converts = node->opcode == SCALAR_CONVERT && type_is_float(node->operands[0]->type);
  if (chooses || converts || node->opcode == SCALAR_ADD || node->opcode == SCALAR_SUBTRACT || is_scaling(node))
    return NULL;
  return scalar_number(rewriter->context, node->type, may_hide(node) ? NAN : 0);
}

// Tensors with a dimension for each of some batch loops, and then for the tiles and the blocks.
typedef struct {
  Builder *builder;
  Map *twins;
  Shape batch;
  Expr *tile_count, *block_count, *lanes;
} Flags;

// The greatest `value` over one more loop, as a tensor of the batch's dimensions and `rank` more.
static Value *build_greatest(const Flags *flags, int rank, Expr *const *extents, Scalar *value) {
  Context *context = flags->builder->context;
  Shape shape = flags->batch;
  for (int i = 0; i < rank; i++) shape.extents[shape.rank++] = extents[i];
  Scalar *greatest = scalar_accumulator(context, value->type, 0);
  Accumulator accumulator = {scalar_identity(context, SCALAR_MAX, value->type),
                             scalar_binary(context, SCALAR_MAX, greatest, value)};
  build_reduction(flags->builder, &shape, 1, extents + rank, 1, &accumulator, greatest);
  return merge_last_with_twin(flags->builder, flags->twins);
}

static Expr *variable_at(const Flags *flags, int place, Expr *extent) {
  return expr_variable(flags->builder->context, flags->batch.rank + place, extent);
}

static Scalar *read_after_batch(const Flags *flags, Value *tensor, int count, Expr *const *last) {
  Expr **indices = shape_variables(flags->builder->context, &tensor->shape);
  for (int i = 0; i < count; i++) indices[flags->batch.rank + i] = last[i];
  return scalar_read(flags->builder->context, tensor, indices);
}

// From the greatest mask of each tile, block and lane. NaN hides nothing.
static Value *compare_with_rows(const Flags *flags, Value *by_block, Expr *is_query) {
  Math m = {flags->builder->context, TYPE_F32};
  Expr *tile = variable_at(flags, 0, flags->tile_count), *lane = variable_at(flags, 1, flags->lanes),
       *block = variable_at(flags, 2, flags->block_count);
  Value *by_row = build_greatest(flags, 2, (Expr *[]){flags->tile_count, flags->lanes, flags->block_count},
                                 read_after_batch(flags, by_block, 3, (Expr *[]){tile, block, lane}));
  block = variable_at(flags, 1, flags->block_count);
  lane = variable_at(flags, 2, flags->lanes);
  Scalar *gap = subtract(m, read_after_batch(flags, by_row, 2, (Expr *[]){tile, lane}),
                         read_after_batch(flags, by_block, 3, (Expr *[]){tile, block, lane}));
  Scalar *matters = scalar_convert(m.context, TYPE_I32, unary(m, SCALAR_NOT, is_above(m, gap, HIDING_GAP)));
  return build_greatest(flags, 2, (Expr *[]){flags->tile_count, flags->block_count, flags->lanes},
                        scalar_guard(m.context, is_query, matters, integer(m, 0)));
}

Expr *build_block_flags(Builder *builder, Map *twins, const Op *generic, Scalar *score, const AttentionTiles *tiles) {
  Context *context = builder->context;
  const Domain *domain = &generic->domain;
  int queries = tiles->query_loop, keys = online_key_loop(generic);
  Scalar *mask = rewrite_scalar(&(Rewriter){.context = context, .before = mask_of}, score);
  if (!uses_loop(mask->variables, generic, keys) || domain->count + 2 > MAX_RANK) return NULL;
  bool follows_queries = uses_loop(mask->variables, generic, queries);
  Expr *one = expr_constant(context, 1), *width = expr_constant(context, tiles->keys),
       *rows = follows_queries ? domain->extents[queries] : one, *places[MAX_RANK];
  Flags flags = {builder, twins, .lanes = follows_queries ? expr_constant(context, tiles->queries) : one};
  flags.tile_count = expr_ceil_divide(context, rows, flags.lanes);
  flags.block_count = expr_ceil_divide(context, domain->extents[keys], width);
  Rewriter rewriter = {.context = context};
  for (int loop = 0; loop < domain->parallel_count; loop++) {
    if (loop == queries || !uses_loop(mask->variables, generic, loop)) continue;
    places[flags.batch.rank] = domain_variable(context, domain, loop);
    rewriter.variables[loop] = variable_at(&flags, 0, domain->extents[loop]);
    flags.batch.extents[flags.batch.rank++] = domain->extents[loop];
  }
  Expr *query = expr_add(context, expr_multiply(context, variable_at(&flags, 0, flags.tile_count), flags.lanes),
                         variable_at(&flags, 2, flags.lanes));
  Expr *key = expr_add(context, expr_multiply(context, variable_at(&flags, 1, flags.block_count), width),
                       variable_at(&flags, 3, width));
  rewriter.variables[queries] = query;
  rewriter.variables[keys] = key;
  Expr *is_query = expr_condition_less(context, query, rows);
  Scalar *hidden = scalar_number(context, TYPE_F32, -INFINITY);
  mask = scalar_guard(context, is_query, rewrite_scalar(&rewriter, mask), hidden);
  mask = scalar_guard(context, expr_condition_less(context, key, domain->extents[keys]), mask, hidden);
  Value *by_block =
      build_greatest(&flags, 3, (Expr *[]){flags.tile_count, flags.block_count, flags.lanes, width}, mask);
  places[flags.batch.rank] = follows_queries
                                 ? expr_divide(context, domain_variable(context, domain, queries), flags.lanes)
                                 : expr_constant(context, 0);
  places[flags.batch.rank + 1] = expr_divide(context, domain_variable(context, domain, keys), width);
  Scalar *flag = scalar_read(context, compare_with_rows(&flags, by_block, is_query), places);
  return expr_offset(context, expr_data(context, scalar_convert(context, TYPE_I64, flag), expr_constant(context, 2)),
                     -1);
}
