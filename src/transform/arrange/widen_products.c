// An f32 product with few columns leaves lanes idle, or loads as often as it multiplies. Here each column takes two
// lanes instead, one for the even steps of its sum and one for the odd, and a broadcast brings two steps of a row. The
// product then looks twice as wide and half as long. Its two sums are added before the epilogue.
#include "support/integers.h"
#include "transform/common/codes.h"
#include "transform/common/contraction.h"
#include "transform/common/grouping.h"
#include "transform/common/outline.h"
#include "transform/common/write_out.h"
#include "transform/passes.h"

enum {
  MIN_STEPS = 32,             // Shorter sums run in index order.
  MIN_ROWS = 16,              // Fewer wait for their weights anyway.
  MIN_ROWS_FOR_A_COPY = 512,  // Of columns that are computed.
  JOINING_CYCLES = 4          // For one vector of pairs.
};

static double row_cycles(Context *context, const Machine *machine, const Op *op, int64_t rows, ElementType lane) {
  Expr *columns = op->domain.extents[generic_vector_loop(op)];
  int lanes = machine_lanes(machine, lane);
  int vectors = (int)(choose_panel(machine, lane, expr_constant(context, rows), columns) / lanes);
  return panels_cycles(machine, rows, ceil_divide(columns->value, lanes), vectors) / (double)rows;
}

static bool gains_from_widening(Context *context, const Machine *machine, const Op *op, const OuterProduct *product) {
  Expr *steps = generic_step_count(context, op);
  const Expr *columns = op->domain.extents[product->vector_loop];
  int64_t rows = expr_estimate(outer_product_row_count(context, op, product));
  if (!expr_is_constant(steps) || steps->value < MIN_STEPS || !expr_is_constant(columns) || columns->value < 1 ||
      rows < (product->columns->is_dynamic ? MIN_ROWS_FOR_A_COPY : MIN_ROWS))
    return false;
  double joining = (double)ceil_divide(columns->value, machine_lanes(machine, TYPE_U64)) * JOINING_CYCLES;
  double widened = row_cycles(context, machine, op, rows, TYPE_U64) * (double)steps->value / 2 + joining;
  return widened < 0.95 * row_cycles(context, machine, op, rows, TYPE_F32) * (double)steps->value;
}

static bool is_plain_f32_product(Context *context, const Op *op, OuterProduct *product) {
  return match_outer_product(op, product) && op->accumulators.items[0].update->opcode == SCALAR_FMA &&
         generic_starts_at_f32_zero(op) && product->rows->is_dynamic && !find_codes(context, product->columns);
}

static void widen_product(Builder *builder, Op *op, const void *machine) {
  Context *context = builder->context;
  OuterProduct product;
  if (!is_plain_f32_product(context, op, &product) || !gains_from_widening(context, machine, op, &product)) return;
  int loop = generic_last_step_loop(op);
  Expr *extent = op->domain.extents[loop];
  if (extent->value % 2 || !lies_in_groups(context, product.rows, loop, extent, 2)) return;
  Scalar *rows = write_out(builder, product.rows);
  if (rows->opcode != SCALAR_READ || rows->expr) return;
  Grouping grouping = group_steps(context, op, loop, 2);
  Scalar *sums = scalar_accumulator(context, TYPE_U64, 0);
  // As a tensor of its own, since `pack-operands` would take the halves for codes to be decoded.
  Scalar *operands[] = {join_steps(&grouping, rows, TYPE_U64),
                        outline(builder, op, join_steps(&grouping, product.columns, TYPE_U64), 0), sums};
  op->accumulators.items[0] =
      (Accumulator){scalar_bits(context, TYPE_U64, 0), scalar_apply(context, SCALAR_FMA_HALVES, TYPE_U64, operands)};
  Scalar *halves[] = {sums, scalar_binary(context, SCALAR_SHIFT_RIGHT, sums, scalar_integer(context, TYPE_U64, 32))};
  for (int i = 0; i < 2; i++)
    halves[i] = scalar_bitcast(context, TYPE_F32, scalar_convert(context, TYPE_U32, halves[i]));
  Store *store = generic_store(op);
  store->value = scalar_replace(context, store->value, scalar_accumulator(context, TYPE_F32, 0),
                                scalar_binary(context, SCALAR_ADD, halves[0], halves[1]));
}

static void widen_products(Context *context, Function *function, const Machine *machine) {
  visit_generics(context, function, widen_product, machine);
}

const Pass widen_products_pass = {"widen-products", LEVEL_GRAPH, widen_products};
