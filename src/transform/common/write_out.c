#include "transform/common/write_out.h"

#include "ir/polynomial.h"
#include "support/integers.h"
#include "transform/common/outline.h"
#include "transform/common/ranges.h"

enum { MAX_OPERAND_DEPTH = 12 };

// A guard's condition in terms of `positions`, which stand for the indices of `read`; or NULL.
static Expr *condition_on_positions(Context *context, Expr *condition, const Scalar *read, Expr *const *positions) {
  for (int i = 0; i < 2 * read->tensor->shape.rank; i++) {
    int64_t sign = i % 2 ? -1 : 1;
    Expr *rest = expr_subtract(context, condition, expr_scale(context, read->indices[i / 2], sign));
    if (!rest->variables) return expr_add(context, rest, expr_scale(context, positions[i / 2], sign));
  }
  return NULL;
}

// The conditions that hold on the way to a part of the operand.
typedef struct Path {
  Expr *condition;
  const struct Path *outer;
} Path;

static bool path_implies(Context *context, const Path *path, Expr *condition) {
  if (!path) return expr_always_holds(context, condition);
  return expr_always_holds(context, expr_subtract(context, condition, path->condition)) ||
         path_implies(context, path->outer, condition);
}

// The copy is a box around what is read, so it may have places outside the tensor that no guard was there to exclude.
static Scalar *read_at_positions(Context *context, const Path *path, Value *tensor, Expr *const *positions) {
  Scalar *value = scalar_read(context, tensor, positions);
  for (int i = 0; i < 2 * tensor->shape.rank; i++) {
    Expr *position = positions[i / 2];
    Expr *is_inside = i % 2 ? expr_condition_less(context, position, tensor->shape.extents[i / 2]) : position;
    if (!path_implies(context, path, is_inside))
      value = scalar_guard(context, is_inside, value, scalar_bits(context, tensor->type, 0));
  }
  return value;
}

static Scalar *operand_at_positions(Context *context, const Path *path, Scalar *operand, const Scalar *read,
                                    Expr *const *positions) {
  if (operand == read) return read_at_positions(context, path, read->tensor, positions);
  if (!operand->variables) return operand;
  Expr *condition =
      operand->opcode == SCALAR_GUARD ? condition_on_positions(context, operand->expr, read, positions) : NULL;
  if (!condition && scalar_info[operand->opcode].traits & STRUCTURAL) return NULL;
  Scalar *operands[3] = {0};
  for (int i = 0; i < scalar_operand_count(operand); i++) {
    Path side = {condition && i ? expr_condition_not(context, condition) : condition, path};
    operands[i] = operand_at_positions(context, condition ? &side : path, operand->operands[i], read, positions);
    if (!operands[i]) return NULL;
  }
  return condition ? scalar_guard(context, condition, operands[0], operands[1])
                   : scalar_apply(context, operand->opcode, operand->type, operands);
}

// The terms of a remainder have far wider ranges than it has. No proof puts it below a divisor that may be 0, and none
// may: a guard around an empty tensor would pass for needless. Here the copy is then empty too.
static bool is_remainder(Context *context, Expr *index, Expr *divisor) {
  for (int i = 0; i < expr_term_count(index); i++) {
    Term term = expr_term(index, i);
    for (int j = 0; j < term_factor_count(term); j++) {
      const Expr *factor = term_factor(term, j);
      if (factor->kind == EXPR_DIVIDE && expr_modulo(context, factor->operands[0], divisor) == index) return true;
    }
  }
  return false;
}

static const Scalar *only_moving_read(Context *context, Scalar *operand) {
  const Scalar *moving = NULL;
  ScalarList reads = scalar_reads(context, operand);
  FOR_EACH (read, reads) {
    if (read->variables && moving) return NULL;
    if (read->variables) moving = read;
  }
  return moving;
}

Scalar *write_out(Builder *builder, Scalar *operand) {
  Context *context = builder->context;
  const Scalar *read = only_moving_read(context, operand);
  if (!read || read == operand || operand->depth > MAX_OPERAND_DEPTH) return operand;
  Shape shape = read->tensor->shape;
  Expr *positions[MAX_RANK] = {0}, *indices[MAX_RANK];
  for (int i = 0; i < shape.rank; i++) {
    Expr *index = read->indices[i];
    Range range = {expr_constant(context, 0), shape.extents[i]};
    if (!index_is_within(context, index, range.count) && !is_remainder(context, index, range.count) &&
        !index_range(context, index, ~(VariableSet)0, &range))
      return operand;
    shape.extents[i] = expr_max(context, range.count, expr_constant(context, 0));
    positions[i] = expr_add(context, range.first, expr_variable(context, i, shape.extents[i]));
    indices[i] = expr_subtract(context, index, range.first);
  }
  Scalar *value = operand_at_positions(context, NULL, operand, read, positions);
  return value ? scalar_read(context, build_map(builder, &shape, value), indices) : operand;
}

// Where the operand follows two loops only through kept + stride * other, has the first run over that sum alone.
// `back` learns how to undo it.
static Scalar *merge_sliding_loops(Context *context, Domain *domain, Scalar *operand, int kept, int other,
                                   int64_t stride, Rewriter *back) {
  Expr *const *extents = domain->extents;
  // Longer strides leave gaps, which need not be in range.
  if (back->variables[kept] || back->variables[other] || stride < 1 || stride > extents[kept]->bounds.min)
    return operand;
  Expr *span = expr_add(context, extents[kept], expr_scale(context, expr_offset(context, extents[other], -1), stride));
  span = expr_select(context, expr_offset(context, extents[other], -1), span, expr_constant(context, 0));
  Rewriter merge = {.context = context}, undo = {.context = context};
  merge.variables[kept] = expr_variable(context, kept, span);
  merge.variables[other] = expr_constant(context, 0);
  undo.variables[kept] = expr_add(context, domain_variable(context, domain, kept),
                                  expr_scale(context, domain_variable(context, domain, other), stride));
  Scalar *merged = rewrite_scalar(&merge, operand);
  if (rewrite_scalar(&undo, merged) != operand) return operand;
  domain->extents[kept] = span;
  back->variables[kept] = undo.variables[kept];
  return merged;
}

// How much further the condition moves with one loop than with another; 0 unless that is a whole number.
static int64_t relative_stride(Context *context, Expr *condition, int loop, int base) {
  Expr *stride = expr_stride(context, condition, loop), *unit = expr_stride(context, condition, base);
  if (!stride || !unit || !expr_is_constant(stride) || !expr_is_constant(unit) || !unit->value) return 0;
  return stride->value % unit->value ? 0 : stride->value / unit->value;
}

Scalar *write_out_windows(Builder *builder, const Op *generic, Scalar *operand) {
  Context *context = builder->context;
  ScalarList guards = scalars_with_opcode(context, scalar_nodes(context, operand), SCALAR_GUARD);
  Op copy = *generic;
  Rewriter back = {.context = context};
  Scalar *merged = operand;
  FOR_EACH (guard, guards) {
    VariableSet loops = guard->expr->variables;
    if (__builtin_popcountll(loops) != 2 || (loops & merged->variables) != loops) continue;
    int output = lowest_bit(loops), tap = highest_bit(loops);
    if (output >= copy.domain.parallel_count || tap < copy.domain.parallel_count) continue;
    int64_t stride = relative_stride(context, guard->expr, output, tap);
    merged = stride ? merge_sliding_loops(context, &copy.domain, merged, tap, output, stride, &back)
                    : merge_sliding_loops(context, &copy.domain, merged, output, tap,
                                          relative_stride(context, guard->expr, tap, output), &back);
  }
  return merged == operand ? operand : rewrite_scalar(&back, outline_along_sum(builder, &copy, merged));
}
