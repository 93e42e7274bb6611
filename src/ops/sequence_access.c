// Reading, inserting and erasing the tensors of a sequence.
#include "ops/check.h"
#include "ops/sequence.h"

// `position`, counted from the front and at most `last`.
static Expr *resolve_position(Builder *builder, const Sequence *sequence, Expr *position, Expr *last) {
  Context *context = builder->context;
  Expr *from_end = expr_add(context, position, sequence->count);
  Expr *is_valid = expr_min(context, from_end, expr_subtract(context, last, position));
  if (!require_that(builder, is_valid, "expected a position within a sequence of %s tensors, found %s",
                    describe_extent(context, sequence->count), describe_extent(context, position))) {
    return NULL;
  }
  return expr_select(context, position, position, from_end);
}

static Expr *resolve_existing(Builder *builder, const Sequence *sequence, Expr *position) {
  if (!sequence->listed && sequence->packed.form.is_empty)
    return REJECT(builder, "expected a sequence with tensors, found an empty one");
  return resolve_position(builder, sequence, position, expr_offset(builder->context, sequence->count, -1));
}

// `position` may be the end.
static Expr *start_of(Builder *builder, SymbolicEvaluator *evaluator, const PackedSequence *packed, Expr *position) {
  Expr *count = packed->table->shape.extents[0], *total = packed->elements->shape.extents[0];
  if (position == count) return total;
  Context *context = builder->context;
  const Shape *common = &packed->form.shape;
  bool is_uniform = true;
  for (int i = 0; i < common->rank; i++) is_uniform &= common->extents[i] != NULL;
  if (is_uniform) return expr_multiply(context, position, shape_element_count(context, common));
  if (expr_is(position, 0)) return position;
  Scalar *start =
      scalar_guard(context, expr_condition_less(context, position, count),
                   packed_entry(context, packed, position, expr_constant(context, 0)), scalar_index(context, total));
  return size_from_scalar(builder, evaluator, start, SIZE_NATURAL, "start");
}

Value *sequence_at(Builder *builder, SymbolicEvaluator *evaluator, Sequence *sequence, Expr *position) {
  Context *context = builder->context;
  position = resolve_existing(builder, sequence, position);
  if (!position) return NULL;
  if (sequence->listed && expr_is_constant(position)) return sequence->listed->items[position->value];
  const PackedSequence *packed = sequence_pack(sequence);
  Shape shape = {.rank = packed->form.shape.rank};
  packed_check_rank(builder, packed, &(Shape){0}, position);
  for (int i = 0; i < shape.rank; i++)
    shape.extents[i] =
        size_from_scalar(builder, evaluator, packed_extent(context, packed, position, i), SIZE_NATURAL, "extent");
  Expr *offset = expr_add(context, start_of(builder, evaluator, packed, position),
                          shape_linearize(context, &shape, shape_variables(context, &shape)));
  return build_map(builder, &shape, scalar_read(context, packed->elements, &offset));
}

// Entry `column` of the row for `tensor`.
static Scalar *row_entry(Context *context, const PackedSequence *packed, const Value *tensor, Expr *start,
                         Expr *column) {
  Scalar *entries[1 + MAX_RANK] = {scalar_index(context, start)};
  for (int i = 0; i < packed->form.shape.rank; i++)
    entries[1 + i] =
        scalar_index(context, i < tensor->shape.rank ? tensor->shape.extents[i] : expr_constant(context, -1));
  return scalar_choose(context, column, 1 + packed->form.shape.rank, entries);
}

// Items [start, end) of a list give way to `added` new ones.
typedef struct {
  Expr *start, *end, *added;
} Splice;

static Expr *splice_growth(Context *context, const Splice *splice) {
  return expr_add(context, splice->added, expr_subtract(context, splice->start, splice->end));
}

static Scalar *splice_choose(Context *context, const Splice *splice, Expr *index, Scalar *before, Scalar *added,
                             Scalar *after) {
  Expr *beyond = expr_subtract(context, index, splice->start);
  Scalar *rest = added ? scalar_guard(context, expr_subtract(context, beyond, splice->added), after, added) : after;
  return scalar_guard(context, beyond, rest, before);
}

// Inserts `tensor`, or erases if that is NULL.
static Sequence *splice_packed(Builder *builder, SymbolicEvaluator *evaluator, PackedSequence packed, Expr *position,
                               Value *tensor) {
  Context *context = builder->context;
  Expr *zero = expr_constant(context, 0), *count = packed.table->shape.extents[0];
  Splice rows = {position, expr_offset(context, position, !tensor), expr_constant(context, tensor != NULL)};
  Splice items = {start_of(builder, evaluator, &packed, rows.start), start_of(builder, evaluator, &packed, rows.end),
                  tensor ? shape_element_count(context, &tensor->shape) : zero};
  Expr *growth = splice_growth(context, &items), *more_rows = splice_growth(context, &rows);
  Shape flat = {1, {expr_max(context, expr_add(context, packed.elements->shape.extents[0], growth), zero)}};
  Shape table = {2, {expr_max(context, expr_add(context, count, more_rows), zero), packed.table->shape.extents[1]}};
  Expr *offset = expr_variable(context, 0, flat.extents[0]), *old_offset = expr_subtract(context, offset, growth);
  Scalar *added =
      expr_is(items.added, 0)
          ? NULL
          : scalar_read(context, tensor,
                        shape_delinearize(context, &tensor->shape, expr_subtract(context, offset, items.start)));
  Scalar *element = splice_choose(context, &items, offset, scalar_read(context, packed.elements, &offset), added,
                                  scalar_read(context, packed.elements, &old_offset));
  Expr **at = shape_variables(context, &table);
  Scalar *moved = scalar_binary(
      context, SCALAR_ADD, packed_entry(context, &packed, expr_subtract(context, at[0], more_rows), at[1]),
      scalar_index(context, expr_select(context, expr_offset(context, at[1], -1), zero, growth)));
  Scalar *entry = splice_choose(context, &rows, at[0], packed_entry(context, &packed, at[0], at[1]),
                                tensor ? row_entry(context, &packed, tensor, items.start, at[1]) : NULL, moved);
  packed.elements = build_map(builder, &flat, element);
  packed.table = build_map(builder, &table, entry);
  return sequence_of_packed(builder, packed);
}

// Likewise. A change at the end shares the list.
static Sequence *splice_listed(Builder *builder, const Sequence *sequence, int position, Value *tensor) {
  Context *context = builder->context;
  int count = (int)sequence->count->value, end = position + !tensor;
  bool shares = end == count && (!tensor || sequence->listed->count == count);
  Sequence *result =
      sequence_of_list(builder, tensor ? tensor->type : sequence->type, shares ? 0 : position, sequence->listed->items);
  if (shares) result->listed = sequence->listed;
  if (tensor) LIST_PUSH(&context->arena, result->listed, tensor);
  for (int i = end; i < count; i++) LIST_PUSH(&context->arena, result->listed, sequence->listed->items[i]);
  result->count = expr_constant(context, tensor ? count + 1 : count - 1);
  return result;
}

Sequence *sequence_insert(Builder *builder, SymbolicEvaluator *evaluator, Sequence *sequence, Expr *position,
                          Value *tensor) {
  Context *context = builder->context;
  if (sequence->type != TYPE_COUNT && !check_type(builder, "the tensor, like the sequence,", tensor, sequence->type))
    return NULL;
  position = resolve_position(builder, sequence, position, sequence->count);
  if (!position) return NULL;
  if (sequence->listed && expr_is_constant(position))
    return splice_listed(builder, sequence, (int)position->value, tensor);
  SequenceForm form = sequence_form(context, sequence);
  sequence_form_include(context, &form, &(SequenceForm){.type = tensor->type, .shape = tensor->shape}, INT32_MAX);
  return splice_packed(builder, evaluator, sequence_pack_as(builder, sequence, &form), position, tensor);
}

Sequence *sequence_erase(Builder *builder, SymbolicEvaluator *evaluator, Sequence *sequence, Expr *position) {
  position = resolve_existing(builder, sequence, position);
  if (!position) return NULL;
  if (sequence->listed && expr_is_constant(position))
    return splice_listed(builder, sequence, (int)position->value, NULL);
  return splice_packed(builder, evaluator, *sequence_pack(sequence), position, NULL);
}
