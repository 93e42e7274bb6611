// Gives each generic its operands in the form that its innermost loop wants. Copies of constants are made once, at
// load.
//
// - The columns of an outer product are packed in panels, each as wide as the register tile and contiguous.
// - Narrow weights are packed as they are, and decoded when they are used.
// - Its rows get their padding written out, which costs little beside the product and takes the guards out of it.
// - Any other constant is laid out along the vector loop, and so are an image that is sampled and a small tensor
//   whose elements each serve a few lanes.
#include <stdlib.h>

#include "transform/arrange/gathers.h"
#include "transform/common/codes.h"
#include "transform/common/dead_ops.h"
#include "transform/common/outline.h"
#include "transform/common/quotients.h"
#include "transform/common/resident.h"
#include "transform/common/write_out.h"
#include "transform/passes.h"

// A copy of computed columns pays when this many rows share it.
enum { ROWS_WORTH_A_COPY = 48, USES_WORTH_A_COPY = 32, SPREAD_OUT_BYTES = 1024, MAX_OPS_PASSED = 12 };

typedef struct {
  const Machine *machine;
  Map *copies;  // From a constant body to its tensor, so that weights used twice are packed once.
} Packer;

static Scalar *outline_once(Builder *builder, const Packer *packer, const Op *op, Scalar *part, int64_t panel) {
  Context *context = builder->context;
  Scalar *read = outline(builder, op, part, panel);
  if (read == part || !read->tensor || read->is_dynamic) return read;
  Scalar *body = generic_store(read->tensor->op)->value;
  Value *twin = map_get(packer->copies, body);
  if (twin && shape_equal(&twin->shape, &read->tensor->shape)) return scalar_read(context, twin, read->indices);
  // A copy within a loop is not visible to later ops: hoist-constants merges those.
  if (builder->block == &builder->function->body) map_put(&context->scratch, packer->copies, body, read->tensor);
  return read;
}

// Whether the steps of the sum lie so far apart that they compete for the same sets of a cache.
static bool is_spread_out(Context *context, const Op *op, const Scalar *read) {
  int last = generic_last_step_loop(op);
  if (last < 0) return false;
  Expr *stride = expr_stride(context, read_offset(context, read), last);
  return !stride || !expr_is_constant(stride) || llabs(stride->value) >= SPREAD_OUT_BYTES / type_bytes(read->type);
}

// Moves the block's last op ahead of the contraction before it and what follows that. Neighbouring ops are fused, and a
// copy between a large intermediate and its reader would have to be made again for every tile.
static void move_ahead(Context *context, Block *block) {
  Op *copy = block->items[block->count - 1];
  ScalarList reads = op_reads(context, copy);
  for (int place = block->count - 1, products = 0; place > 0 && place > block->count - MAX_OPS_PASSED; place--) {
    Op *before = block->items[place - 1];
    if (before->opcode != OP_GENERIC || (products += is_contraction(before)) > 1) return;
    FOR_EACH (read, reads) {
      if (read->tensor == before->result) return;
    }
    block->items[place] = before;
    block->items[place - 1] = copy;
  }
}

typedef struct {
  Builder *builder;
  const Packer *packer;
  const Op *op;
  const Scalar *codes;
  int64_t panel;
} Decoder;

// Stores the codes, and each largest part of their formula that has none in it.
static Scalar *pack_part(Rewriter *rewriter, Scalar *part) {
  const Decoder *decoder = rewriter->state;
  if (!part->has_read || !part->variables) return part;
  ScalarWalk walk = {0};
  walk_scalar(rewriter->context, &walk, part);
  if (part != decoder->codes && map_get(&walk.seen, decoder->codes)) return NULL;
  bool follows_columns = uses_loop(part->variables, decoder->op, generic_vector_loop(decoder->op));
  return outline_once(decoder->builder, decoder->packer, decoder->op, part, follows_columns ? decoder->panel : 0);
}

static int64_t panel_for(Context *context, const Packer *packer, const Op *op, const OuterProduct *product) {
  return choose_panel(packer->machine, product->columns->type, outer_product_row_count(context, op, product),
                      op->domain.extents[product->vector_loop]);
}

// False if the columns have no codes that are worth keeping.
static bool pack_codes(Builder *builder, const Packer *packer, Op *op, OuterProduct *product) {
  Context *context = builder->context;
  if ((product->columns->is_dynamic && type_is_float(product->columns->type)) || !find_codes(context, product->columns))
    return false;
  product->rows = write_out(builder, product->rows);
  Decoder decoder = {builder, packer, op, arrange_codes(context, op, product), panel_for(context, packer, op, product)};
  if (!decoder.codes) return false;
  Rewriter rewriter = {.context = context, .before = pack_part, .state = &decoder};
  set_contraction_operands(context, op, product->rows, rewrite_scalar(&rewriter, product->columns));
  return true;
}

static Scalar *pack_columns(Builder *builder, const Packer *packer, const Op *op, const OuterProduct *product) {
  Context *context = builder->context;
  Scalar *columns = product->columns;
  Expr *rows = outer_product_row_count(context, op, product);
  if (columns->is_dynamic) {
    if (expr_is(rows, 1) ||
        (type_is_float(columns->type) && find_resident_operand(context, op, (Scalar *[]){product->rows, columns}) == 1))
      return columns;
    bool is_reused = expr_estimate(rows) >= ROWS_WORTH_A_COPY;
    if (read_lies_along(context, columns, product->vector_loop) && !(is_reused && is_spread_out(context, op, columns)))
      return columns;
  }
  Scalar *packed = outline_once(builder, packer, op, columns, panel_for(context, packer, op, product));
  if (packed != columns && packed->is_dynamic && outlined_size(op, product->rows) > outlined_size(op, columns))
    move_ahead(context, builder->block);
  return packed;
}

static bool is_worth_aligning(Context *context, const Op *op, Scalar *read, int vector) {
  if (!uses_loop(read->variables, op, vector) || read_lies_along(context, read, vector) ||
      read_offset(context, read)->has_data || !read_is_in_range(context, read))
    return false;
  int64_t size = outlined_size(op, read);
  if (!read->is_dynamic && size <= typical_size(context, read->tensor)) return true;
  // One value for each group of channels, say.
  return find_divisor(read_offset(context, read), vector) && !is_contraction(op) &&
         size <= expr_estimate(generic_point_count(context, op)) / USES_WORTH_A_COPY;
}

// A convolution to one channel, of an image that has its channels last, sums across the lanes.
static bool has_one_filter(Context *context, const Op *op, const OuterProduct *product) {
  int last = generic_last_step_loop(op);
  const Scalar *data = largest_plain_read(context, product->columns);
  return data && last > op->domain.parallel_count && !product->rows->is_dynamic && product->columns->is_dynamic &&
         product->rows->type == TYPE_F32 && expr_is(outer_product_row_count(context, op, product), 1) &&
         read_lies_along(context, data, last);
}

static void pack(Builder *builder, Op *op, const void *state) {
  Context *context = builder->context;
  const Packer *packer = state;
  int vector = generic_vector_loop(op);
  if (vector < 0 || value_is_constant(op->result)) return;
  OuterProduct product;
  Scalar *operands[2];
  Rewriter rewriter = {.context = context};
  if (match_outer_product(op, &product) && has_one_filter(context, op, &product)) {
    set_contraction_operands(context, op, outline_along_sum(builder, op, product.rows),
                             write_out(builder, product.columns));
  } else if (match_outer_product(op, &product)) {
    if (!pack_codes(builder, packer, op, &product)) {
      Scalar *packed = pack_columns(builder, packer, op, &product);
      set_contraction_operands(context, op, write_out_windows(builder, op, write_out(builder, product.rows)), packed);
    }
    Scalar *columns = op->accumulators.items[0].update->operands[1];
    map_put(&context->scratch, &rewriter.done, columns, columns);
  } else if (match_contraction(op, operands)) {
    for (int i = 0; i < 2; i++) {
      if (!operands[i]->is_dynamic && scalar_operand_count(operands[i]))
        operands[i] = outline_once(builder, packer, op, operands[i], 0);
    }
    set_contraction_operands(context, op, operands[0], operands[1]);
  } else {
    gather_from_rows(builder, op);
  }
  ScalarList reads = op_reads(context, op);
  FOR_EACH (read, reads) {
    if (map_get(&rewriter.done, read) || !is_worth_aligning(context, op, read, vector)) continue;
    map_put(&context->scratch, &rewriter.done, read, outline_once(builder, packer, op, read, 0));
  }
  op_rewrite(op, &rewriter);
}

static void pack_operands(Context *context, Function *function, const Machine *machine) {
  visit_generics(context, function, pack, &(Packer){machine, &(Map){0}});
  remove_dead_ops(context, function);
}

const Pass pack_operands_pass = {"pack-operands", LEVEL_GRAPH, pack_operands};
