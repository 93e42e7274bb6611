// Columns that are not plain vectors are used as they are for one tile of rows, and else decoded once for all the
// tiles.
#include "transform/tile/panel_product.h"

#include "support/integers.h"

// Decodes the panel into scratch, from which the product then takes its columns.
static void decode_panel(LoopNest *nest, int vector) {
  Context *context = nest->builder.context;
  Op *op = nest->generic, *decoder = NEW(&context->arena, Op);
  const Domain *loops = &op->domain;
  Scalar *operands[2];
  match_contraction(op, operands);
  *decoder = (Op){.opcode = OP_GENERIC, .location = op->location, .domain.first = loops->first};
  Rewriter rewriter = {.context = context};
  Expr *offset = expr_constant(context, 0), *size = expr_constant(context, 1);
  for (int place = loops->parallel_count; place <= loops->count; place++) {
    int loop = place < loops->count ? place : vector;
    Expr *room = expr_constant(context, loops->extents[loop]->bounds.max);
    decoder->domain.extents[decoder->domain.count++] = loops->extents[loop];
    rewriter.variables[loops->first + loop] =
        domain_variable(context, &decoder->domain, decoder->domain.parallel_count++);
    offset = expr_add(context, expr_multiply(context, offset, room), domain_variable(context, loops, loop));
    size = expr_multiply(context, size, room);
  }
  Value *panel = build_buffer(&nest->builder, operands[1]->type, &(Shape){1, {size}});
  LIST_PUSH(&context->arena, &decoder->stores, (Store){panel, &offset, operands[1], NULL});
  op_rewrite(decoder, &rewriter);
  nest_add(nest, decoder);
  set_contraction_operands(context, op, operands[0], scalar_read(context, panel, &offset));
}

// A last panel that has far fewer columns than the others gets narrower tiles.
static void add_plain_product(LoopNest *nest, const CostModel *model) {
  Context *context = nest->builder.context;
  int loop = model->product.vector_loop, last = model->vectors;
  Expr *all = model->generic->domain.extents[loop], *width = nest->generic->domain.extents[loop];
  if (expr_is_constant(all) && width->variables) last = last_panel_vectors(ceil_divide(all->value, model->lanes), last);
  Expr *narrow = expr_constant(context, (int64_t)last * model->lanes), *extents[MAX_LOOPS] = {0};
  if (narrow->value >= width->bounds.max) {
    nest_add(nest, nest->generic);
    return;
  }
  Expr *is_wide = expr_condition_less(context, narrow, width);
  LoopNest wide = nest_if(nest, is_wide, extents);
  nest_add(&wide, wide.generic);
  extents[loop] = expr_min(context, width, narrow);
  LoopNest tail = nest_if(nest, expr_condition_not(context, is_wide), extents);
  nest_add(&tail, tail.generic);
}

// One row reads large columns in its own way, so symbolic rows get a variant for it. Leaves the nest with the others.
static void add_single_row(LoopNest *nest, const CostModel *model, int row_loop) {
  Context *context = nest->builder.context;
  Expr *rows = nest->generic->domain.extents[row_loop], *one = expr_constant(context, 1), *extents[MAX_LOOPS] = {0};
  if (!rows->is_dynamic || rows->bounds.min > 1 ||
      !comes_from_memory(model->machine, largest_plain_read(context, model->product.columns)))
    return;
  Expr *is_single = expr_condition_equal(context, rows, one);
  LoopNest others = nest_if(nest, expr_condition_not(context, is_single), extents);
  extents[row_loop] = one;
  LoopNest single = nest_if(nest, is_single, extents);
  nest_add(&single, single.generic);
  *nest = others;
}

void add_panel_product(LoopNest *nest, const CostModel *model, int row_loop) {
  Context *context = nest->builder.context;
  if (!model->decode_cycles || row_loop < 0) {
    LoopNest rest = *nest;
    if (row_loop >= 0) add_single_row(&rest, model, row_loop);
    add_plain_product(&rest, model);
    return;
  }
  Expr *rows = nest->generic->domain.extents[row_loop], *extents[MAX_LOOPS] = {0};
  Expr *few = expr_constant(context, register_tile_rows(model->machine, model->vectors));
  Expr *has_many = expr_condition_less(context, few, rows);
  if (!expr_never_holds(context, has_many)) {
    LoopNest many = nest_if(nest, has_many, extents);
    decode_panel(&many, model->product.vector_loop);
    nest_add(&many, many.generic);
  }
  if (expr_always_holds(context, has_many)) return;
  extents[row_loop] = expr_min(context, rows, few);
  LoopNest single = nest_if(nest, expr_condition_not(context, has_many), extents);
  nest_add(&single, single.generic);
}
