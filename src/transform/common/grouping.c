#include "transform/common/grouping.h"

#include "transform/common/contraction.h"
#include "transform/common/outline.h"
#include "transform/common/ranges.h"
#include "transform/common/twins.h"
#include "transform/common/write_out.h"

Grouping group_steps(Context *context, Op *op, int loop, int size) {
  Grouping grouping = {context, op, op->domain.first + loop, size, op->domain.extents[loop], NULL, NULL};
  op->domain.extents[loop] = expr_ceil_divide(context, grouping.extent, expr_constant(context, size));
  grouping.step = expr_variable(context, grouping.variable, expr_scale(context, op->domain.extents[loop], size));
  grouping.group = domain_variable(context, &op->domain, loop);
  return grouping;
}

static Scalar *at_step(const Grouping *grouping, Scalar *operand, Expr *step) {
  Rewriter rewriter = {.context = grouping->context};
  rewriter.variables[grouping->variable] = step;
  return rewrite_scalar(&rewriter, operand);
}

static Scalar *zero_past_the_end(const Grouping *grouping, Scalar *operand) {
  Context *context = grouping->context;
  return scalar_guard(context, expr_condition_less(context, grouping->step, grouping->extent),
                      at_step(grouping, operand, grouping->step), scalar_bits(context, operand->type, 0));
}

Scalar *join_steps(const Grouping *grouping, Scalar *operand, ElementType word_type) {
  Context *context = grouping->context;
  if (type_is_float(operand->type))
    operand = scalar_bitcast(context, type_bits(operand->type) == 16 ? TYPE_U16 : TYPE_U32, operand);
  if (operand->type == TYPE_I8) operand = scalar_bitcast(context, TYPE_U8, operand);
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

Scalar *columns_as_words(const Grouping *grouping, Scalar *columns, ElementType word_type) {
  return join_steps(grouping, zero_past_the_end(grouping, columns), word_type);
}

bool lies_in_groups(Context *context, Scalar *operand, int loop, Expr *extent, int size) {
  Expr *group = expr_variable(context, loop, expr_ceil_divide(context, extent, expr_constant(context, size)));
  Expr *first = expr_scale(context, group, size);
  ScalarList reads = scalar_reads(context, operand);
  FOR_EACH (read, reads) {
    Expr *offset = read_offset(context, read), *start = expr_substitute(context, offset, loop, first);
    for (int i = 1; read->variables && i < size; i++) {
      if (expr_substitute(context, offset, loop, expr_offset(context, first, i)) != expr_offset(context, start, i))
        return false;
    }
  }
  return true;
}

// Past the end the columns are 0, so the rows need only stay within their tensor. Floats must also stay within the part
// of it that the operand covers: what lies beyond may not be finite.
static Scalar *stay_within(Rewriter *rewriter, Scalar *original) {
  if (!original->tensor) return NULL;
  const Grouping *grouping = rewriter->state;
  Context *context = grouping->context;
  Scalar *read = at_step(grouping, original, grouping->step), *guarded = read,
         *zero = scalar_bits(context, original->type, 0);
  for (int i = 0; read->tensor && i < read->tensor->shape.rank; i++) {
    if (!expr_uses(read->indices[i], grouping->variable)) continue;
    guarded = scalar_guard_range(context, read->indices[i], read->tensor->shape.extents[i], guarded, zero);
    if (!type_is_float(read->type)) continue;
    Range covered;
    if (!index_range(context, original->indices[i], ~(VariableSet)0, &covered))
      return zero_past_the_end(grouping, original);
    Expr *end = expr_add(context, covered.first, covered.count);
    guarded = scalar_guard(context, expr_condition_less(context, read->indices[i], end), guarded, zero);
  }
  return guarded;
}

// Whether `write_out`, which copies a whole tensor, would copy mostly elements that go unread.
static bool skips_most(const Grouping *grouping, Scalar *rows) {
  const Scalar *read = largest_plain_read(grouping->context, rows);
  return read != rows && (!read || outlined_size(grouping->op, read) <=
                                       typical_size(grouping->context, read->tensor) / 2 / grouping->size);
}

// Drops the copy that was just made for `read` if its block has the same one already.
static Scalar *share_copy(Builder *builder, Map *copies, Scalar *read) {
  Context *context = builder->context;
  Map *seen = map_get(copies, builder->block);
  if (!seen) map_put(&context->scratch, copies, builder->block, seen = NEW(&context->scratch, Map));
  const Op *twin = find_twin(context, seen, read->tensor->op);
  if (!twin) return read;
  builder->block->count--;
  return scalar_read(context, twin->result, read->indices);
}

Scalar *rows_as_words(Builder *builder, const Grouping *grouping, const Grouper *grouper, Scalar *rows) {
  Context *context = builder->context;
  Scalar *padded = zero_past_the_end(grouping, rows);
  if (!lies_in_groups(context, rows, grouping->variable, grouping->extent, grouping->size))
    return outline(builder, grouping->op, join_steps(grouping, padded, TYPE_I32), 0);
  bool is_whole = grouping->step->operands[0] == grouping->extent;
  Rewriter rewriter = {.context = context, .before = is_whole ? NULL : stay_within, .state = (void *)grouping};
  rewriter.variables[grouping->variable] = grouping->step;
  int op_count = builder->block->count;
  Scalar *stored = skips_most(grouping, rows) ? padded : write_out(builder, rewrite_scalar(&rewriter, rows));
  if (stored->opcode != SCALAR_READ) {
    Op ungrouped = *grouping->op;
    ungrouped.domain.extents[grouping->variable] = grouping->step->operands[0];
    stored = outline_along_sum(builder, &ungrouped, padded);
  }
  if (builder->block->count > op_count) stored = share_copy(builder, grouper->copies, stored);
  return join_steps(grouping, stored, TYPE_I32);
}
