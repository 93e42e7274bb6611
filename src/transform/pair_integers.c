// Sums products of bytes several at a time: neighbouring steps of an outer product share a 32-bit lane, and one
// instruction takes them all. That is four steps where the machine multiplies bytes, and else two, widened to 16 bits
// so that nothing saturates. The rows become unsigned and the columns signed, and the zero points leave the loop.
// The result is exact.
#include "transform/contraction.h"
#include "transform/integer_operand.h"
#include "transform/outline.h"
#include "transform/passes.h"
#include "transform/write_out.h"

// The loop whose steps are grouped.
typedef struct {
  Context *context;
  int loop, size;
  Expr *extent;  // As it was.
  Expr *step;    // Over whole groups, and so perhaps past that extent.
  Expr *group;
} Grouping;

// The same differences, between bytes of `type`.
static Scalar *as_byte(Context *context, Scalar *code, ElementType type) {
  if (type_is_signed(code->type) == type_is_signed(type) || (type_is_signed(type) && type_bits(code->type) < 8))
    return scalar_convert(context, type, code);
  return scalar_binary(context, SCALAR_XOR, scalar_convert(context, type, code), scalar_bits(context, type, 0x80));
}

static Scalar *at_step(const Grouping *grouping, Scalar *operand, Expr *step) {
  Rewriter rewriter = {.context = grouping->context};
  rewriter.variables[grouping->loop] = step;
  return rewrite_scalar(&rewriter, operand);
}

static Scalar *zero_past_the_end(const Grouping *grouping, Scalar *operand) {
  Context *context = grouping->context;
  return scalar_guard(context, expr_condition_less(context, grouping->step, grouping->extent),
                      at_step(grouping, operand, grouping->step), scalar_bits(context, operand->type, 0));
}

// A group of steps, side by side in one word.
static Scalar *join_steps(const Grouping *grouping, Scalar *operand, ElementType word_type) {
  Context *context = grouping->context;
  Scalar *word = scalar_bits(context, word_type, 0);
  for (int i = 0; i < grouping->size; i++) {
    Scalar *part =
        at_step(grouping, operand, expr_offset(context, expr_scale(context, grouping->group, grouping->size), i));
    part = scalar_convert(context, word_type, part);
    Scalar *shift = scalar_integer(context, word_type, (int64_t)i * type_bits(operand->type));
    word = scalar_binary(context, SCALAR_OR, word, i ? scalar_binary(context, SCALAR_SHIFT_LEFT, part, shift) : part);
  }
  return word;
}

// Past the end the columns are 0, so the rows need only stay within their tensor.
static Scalar *stay_within(Rewriter *rewriter, Scalar *node) {
  const Grouping *grouping = rewriter->state;
  Scalar *guarded = node;
  for (int i = 0; node->tensor && i < node->tensor->shape.rank; i++) {
    if (!expr_uses(node->indices[i], grouping->loop)) continue;
    guarded = scalar_guard_range(grouping->context, node->indices[i], node->tensor->shape.extents[i], guarded,
                                 scalar_bits(grouping->context, node->type, 0));
  }
  return guarded;
}

// A plain read whose steps are neighbours in memory, so that a word is one load; or NULL.
static Scalar *rows_in_memory(Builder *builder, const Grouping *grouping, Scalar *rows) {
  Context *context = builder->context;
  ScalarList reads = scalar_reads(context, rows);
  FOR_EACH (read, reads) {
    Expr *stride = expr_stride(context, read_offset(context, read), grouping->loop);
    if (read->variables && !(stride && expr_is(stride, 1))) return NULL;
  }
  bool is_whole = grouping->step->operands[0] == grouping->extent;
  Rewriter rewriter = {.context = context, .after = is_whole ? NULL : stay_within, .state = (void *)grouping};
  rewriter.variables[grouping->loop] = grouping->step;
  rows = write_out(builder, rewrite_scalar(&rewriter, rows));
  return rows->opcode == SCALAR_READ ? rows : NULL;
}

static void group_steps(Builder *builder, Op *op, int loop, int size, Scalar *rows, Scalar *columns) {
  Context *context = builder->context;
  Grouping grouping = {context, loop, size, op->domain.extents[loop], NULL, NULL};
  op->domain.extents[loop] = expr_ceil_divide(context, grouping.extent, expr_constant(context, size));
  grouping.step = expr_variable(context, loop, expr_scale(context, op->domain.extents[loop], size));
  grouping.group = domain_variable(context, &op->domain, loop);

  if (size == 2) rows = scalar_convert(context, TYPE_U16, rows);
  Scalar *stored = rows_in_memory(builder, &grouping, rows);
  rows = stored ? join_steps(&grouping, stored, TYPE_I32)
                : outline(builder, op, join_steps(&grouping, zero_past_the_end(&grouping, rows), TYPE_I32), 0);
  columns = zero_past_the_end(&grouping, scalar_convert(context, TYPE_U8, columns));
  columns = join_steps(&grouping, columns, size == 2 ? TYPE_U16 : TYPE_I32);
  if (size == 2) {
    columns = scalar_convert(context, TYPE_I32, outline(builder, op, columns, 0));
    columns = scalar_unary(context, SCALAR_WIDEN_BYTES, columns);
  }
  Accumulator *accumulator = &op->accumulators.items[0];
  accumulator->update = scalar_apply(context, size == 2 ? SCALAR_FMA_PAIRS : SCALAR_FMA_QUADS, TYPE_I32,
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
  const Machine *machine = state;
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
  subtract_zero_points(builder, op, as_byte(context, rows.zero_point, TYPE_U8), product.rows, columns, true);
  group_steps(builder, op, loop, machine->multiplies_bytes ? 4 : 2, as_byte(context, rows.code, TYPE_U8), columns.code);
}

static void pair_integers(Context *context, Function *function, const Machine *machine) {
  visit_generics(context, function, pair_steps, machine);
}

const Pass pair_integers_pass = {"pair-integers", LEVEL_GRAPH, pair_integers};
