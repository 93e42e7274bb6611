// Sums products of bytes several at a time: neighbouring steps of an outer product share a 32-bit lane, and one
// instruction takes them all. That is four steps where the machine multiplies bytes, and else two, widened to 16 bits
// so that nothing saturates. The columns become signed, the rows unsigned unless the machine needs them signed too, and
// the zero points leave the loop. The result is exact.
#include "transform/common/contraction.h"
#include "transform/common/grouping.h"
#include "transform/common/integer_operand.h"
#include "transform/common/outline.h"
#include "transform/passes.h"

// The same differences, between bytes of `type`.
static Scalar *as_byte(Context *context, Scalar *code, ElementType type) {
  if (type_is_signed(code->type) == type_is_signed(type) || (type_is_signed(type) && type_bits(code->type) < 8))
    return scalar_convert(context, type, code);
  return scalar_binary(context, SCALAR_XOR, scalar_convert(context, type, code), scalar_bits(context, type, 0x80));
}

static void sum_words(Builder *builder, const Grouper *grouper, Op *op, int loop, Scalar *rows, Scalar *columns) {
  Context *context = builder->context;
  int size = grouper->machine->multiplies_bytes ? 4 : 2;
  Grouping grouping = group_steps(context, op, loop, size);
  rows = rows_as_words(builder, &grouping, grouper, size == 2 ? scalar_convert(context, TYPE_U16, rows) : rows);
  columns = columns_as_words(&grouping, scalar_convert(context, TYPE_U8, columns), size == 2 ? TYPE_U16 : TYPE_I32);
  if (size == 2) {
    columns = scalar_convert(context, TYPE_I32, outline(builder, op, columns, 0));
    columns = scalar_unary(context, SCALAR_WIDEN_BYTES, columns);
  }
  Accumulator *accumulator = &op->accumulators.items[0];
  ScalarOpcode quads = grouper->machine->needs_signed_bytes ? SCALAR_FMA_SIGNED : SCALAR_FMA_QUADS;
  accumulator->update = scalar_apply(context, size == 2 ? SCALAR_FMA_PAIRS : quads, TYPE_I32,
                                     (Scalar *[]){rows, columns, accumulator->update->operands[2]});
}

// Any other sum of small products takes one step at a time, in the low halves: that is still the cheapest multiply.
static void multiply_halves(Context *context, Op *op, Scalar *const operands[2]) {
  int masked = operands[0]->is_dynamic;
  Scalar *low = scalar_binary(context, SCALAR_AND, operands[masked], scalar_integer(context, TYPE_I32, UINT16_MAX));
  Scalar **update = &op->accumulators.items[0].update;
  *update =
      scalar_apply(context, SCALAR_FMA_PAIRS, TYPE_I32, (Scalar *[]){operands[!masked], low, (*update)->operands[2]});
}

static void pair_steps(Builder *builder, Op *op, const void *state) {
  Context *context = builder->context;
  Scalar *operands[2];
  IntegerOperand integers[2];
  if (!match_integer_product(context, op, operands, integers)) return;
  OuterProduct product;
  int loop = generic_last_step_loop(op);
  if (loop < 0 || !match_outer_product(op, &product)) {
    multiply_halves(context, op, operands);
    return;
  }
  IntegerOperand rows = integers[product.rows != operands[0]], columns = integers[product.rows == operands[0]];
  columns = (IntegerOperand){as_byte(context, columns.code, TYPE_I8), as_byte(context, columns.zero_point, TYPE_I8)};
  const Grouper *grouper = state;
  ElementType row_type = grouper->machine->needs_signed_bytes ? TYPE_I8 : TYPE_U8;
  subtract_zero_points(builder, op, as_byte(context, rows.zero_point, row_type), product.rows, columns, true);
  sum_words(builder, grouper, op, loop, as_byte(context, rows.code, row_type), columns.code);
}

static void pair_integers(Context *context, Function *function, const Machine *machine) {
  visit_generics(context, function, pair_steps, &(Grouper){machine, &(Map){0}});
}

const Pass pair_integers_pass = {"pair-integers", LEVEL_GRAPH, pair_integers};
