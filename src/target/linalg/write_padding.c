// guard(index in range, f(tensor[index]), fill) -> tensor.pad(f(tensor), fill)[index + low]
//
// Padding is a guard for us, but in MLIR only an unguarded read can be an operand with an indexing map.
#include "ir/polynomial.h"
#include "target/linalg/writer.h"
#include "transform/common/generic.h"

// A few elements cut from a vast padded tensor must not bring all of it into being.
enum { MAX_GROWTH = 64 };

typedef struct {
  Writer *writer;
  const Domain *domain;
} Padder;

typedef struct {
  Expr *low[MAX_RANK], *high[MAX_RANK];
  Shape shape;
} PadAmounts;

static bool is_range_condition(Context *context, const Expr *condition, const Scalar *read) {
  for (int i = 0; i < read->tensor->shape.rank; i++) {
    Expr *index = read->indices[i];
    if (condition == index || condition == expr_condition_less(context, index, read->tensor->shape.extents[i]))
      return true;
  }
  return false;
}

// What lies within the guards that fall back on the same value as `guard`.
static Scalar *find_inside(Scalar *guard) {
  Scalar *inside = guard;
  while (inside->opcode == SCALAR_GUARD && inside->operands[1] == guard->operands[1]) inside = inside->operands[0];
  return inside;
}

static bool guards_keep_in_range(Context *context, const Scalar *guard, const Scalar *inside, const Scalar *read) {
  for (; guard != inside; guard = guard->operands[0]) {
    if (!is_range_condition(context, guard->expr, read)) return false;
  }
  return true;
}

// The least and the greatest value of an index that is linear in the loop variables.
static bool find_reach(Context *context, Expr *index, Expr **least, Expr **greatest) {
  if (index->has_data) return false;
  *least = *greatest = expr_constant(context, 0);
  for (int i = 0; i < expr_term_count(index); i++) {
    Term term = expr_term(index, i);
    Expr *first = term_to_expr(context, term), *last = first;
    if (first->variables) {
      if (term.monomial->kind != EXPR_VARIABLE) return false;
      first = expr_constant(context, 0);
      last = expr_scale(context, expr_offset(context, term.monomial->operands[0], -1), term.coefficient);
    }
    *least = expr_add(context, *least, term.coefficient > 0 ? first : last);
    *greatest = expr_add(context, *greatest, term.coefficient > 0 ? last : first);
  }
  return true;
}

static bool find_amounts(Context *context, const Scalar *read, PadAmounts *amounts) {
  Expr *zero = expr_constant(context, 0);
  amounts->shape = read->tensor->shape;
  for (int i = 0; i < amounts->shape.rank; i++) {
    Expr *least, *greatest, *extent = amounts->shape.extents[i];
    if (!find_reach(context, read->indices[i], &least, &greatest)) return false;
    amounts->low[i] = expr_max(context, expr_scale(context, least, -1), zero);
    amounts->high[i] = expr_max(context, expr_offset(context, expr_subtract(context, greatest, extent), 1), zero);
    amounts->shape.extents[i] = expr_add(context, extent, expr_add(context, amounts->low[i], amounts->high[i]));
    // MLIR infers a static extent only from three static parts.
    bool has_static_parts = expr_is_constant(amounts->low[i]) && expr_is_constant(amounts->high[i]);
    if (expr_is_constant(amounts->shape.extents[i]) && !has_static_parts) return false;
  }
  return true;
}

static double estimate_size(int count, Expr *const *extents) {
  double size = 1;
  for (int i = 0; i < count; i++) size *= (double)expr_estimate(extents[i]);
  return size;
}

static bool is_worthwhile(const Domain *domain, const Shape *source, const Shape *padded) {
  double needed = estimate_size(domain->count, domain->extents) + estimate_size(source->rank, source->extents);
  return estimate_size(padded->rank, padded->extents) <= MAX_GROWTH * needed;
}

static Value *write_pad(Writer *writer, Ssa tensor, const PadAmounts *amounts, Scalar *fill) {
  int rank = amounts->shape.rank;
  Ssa value = write_scalar(writer, fill);
  const char *low = write_mixed_indices(writer, rank, amounts->low);
  const char *high = write_mixed_indices(writer, rank, amounts->high);
  Ssa padded = write_op(writer, spell_tensor_type(writer, fill->type, &amounts->shape),
                        "tensor.pad %s low[%s] high[%s] {", tensor.name, low, high);
  SsaList indices = {0};
  for (int i = 0; i < rank; i++) LIST_PUSH(writer->arena, &indices, new_ssa(writer, "index"));
  write_line(writer, "^bb0(%s):", spell_arguments(writer, indices));
  region_open(writer);
  region_close(writer, "tensor.yield", ssa_list_of(&value));
  write_line(writer, "} : %s to %s", tensor.type, padded.type);
  return adopt_tensor(writer, padded, fill->type, &amounts->shape);
}

static Scalar *read_from_padded(Rewriter *rewriter, Scalar *node) {
  const Padder *padder = rewriter->state;
  Context *context = rewriter->context;
  if (node->opcode != SCALAR_GUARD || !is_loop_invariant(context, node->operands[1])) return NULL;
  Scalar *inside = find_inside(node), *read = find_source(padder->writer, inside);
  PadAmounts amounts;
  if (!read || !guards_keep_in_range(context, node, inside, read) || !find_amounts(context, read, &amounts))
    return NULL;
  if (!is_worthwhile(padder->domain, &read->tensor->shape, &amounts.shape)) return NULL;
  Expr *indices[MAX_RANK];
  for (int i = 0; i < amounts.shape.rank; i++) indices[i] = expr_add(context, read->indices[i], amounts.low[i]);
  Ssa tensor = write_over_source(padder->writer, inside, read);
  return scalar_read(context, write_pad(padder->writer, tensor, &amounts, node->operands[1]), indices);
}

Op *write_padding(Writer *writer, const Op *generic) {
  Padder padder = {writer, &generic->domain};
  Rewriter rewriter = {.context = writer->context, .before = read_from_padded, .state = &padder};
  return generic_over(generic, &generic->domain, &rewriter);
}
