// Sums products of bf16 two at a time, where the machine has an instruction for that: neighbouring steps of an outer
// product share a 32-bit lane. The sum stays f32. A tensor that only such products read is stored in bf16, and one
// that something else reads too, such as a shortcut, gets a rounded copy.
//
// On other machines, rounded weights become a tensor of bf16, which `pack-operands` keeps narrow.
#include "transform/arrange/rounding.h"
#include "transform/common/codes.h"
#include "transform/common/grouping.h"
#include "transform/common/outline.h"
#include "transform/passes.h"

static void narrow_weights(Builder *builder, Op *op, const OuterProduct *product, Scalar *weights) {
  Context *context = builder->context;
  if (weights->is_dynamic || find_codes(context, product->columns)) return;
  set_contraction_operands(context, op, product->rows,
                           scalar_convert(context, TYPE_F32, outline(builder, op, weights, 0)));
}

static void pair_steps(Builder *builder, Op *op, const void *state) {
  Context *context = builder->context;
  const Grouper *grouper = state;
  OuterProduct product;
  if (!gains_from_pairs(context, op, &product)) return;
  Scalar *rows = factor_as_bf16(context, product.rows), *columns = factor_as_bf16(context, product.columns);
  if (!sums_pairs(context, grouper->machine, op)) {
    if (columns) narrow_weights(builder, op, &product, columns);
    return;
  }
  Grouping grouping = group_steps(context, op, generic_last_step_loop(op), 2);
  Scalar **update = &op->accumulators.items[0].update;
  Scalar *operands[] = {rows_as_words(builder, &grouping, grouper, rows),
                        columns_as_words(&grouping, columns, TYPE_I32), (*update)->operands[2]};
  *update = scalar_apply(context, SCALAR_FMA_BF16, TYPE_F32, operands);
}

static void pair_floats(Context *context, Function *function, const Machine *machine) {
  if (machine->precision == PRECISION_BF16) store_rounded(context, function, KEEP_GATHERED);
  visit_generics(context, function, pair_steps, &(Grouper){machine, &(Map){0}});
}

const Pass pair_floats_pass = {"pair-floats", LEVEL_GRAPH, pair_floats};
