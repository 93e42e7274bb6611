// The two ways to hold a sequence, and the conversions between them.
#include "ops/sequence.h"

#include "ir/rewrite.h"
#include "ops/check.h"
#include "ops/scan.h"
#include "ops/view.h"
#include "support/integers.h"

static bool uses_symbol_from(Context *context, Expr *extent, int first) {
  ExprList symbols = expr_symbols(context, extent);
  FOR_EACH (symbol, symbols) {
    if (symbol->value >= first) return true;
  }
  return false;
}

bool sequence_form_include(Context *context, SequenceForm *form, const SequenceForm *other, int first_local) {
  SequenceForm before = *form;
  if (form->type == TYPE_COUNT) form->type = other->type;
  if (other->is_empty) return form->type != before.type;
  if (form->is_empty) *form = *other;
  form->has_mixed_ranks |= other->has_mixed_ranks || other->shape.rank != form->shape.rank;
  int shared = (int)min_of(form->shape.rank, other->shape.rank);
  form->shape.rank = (int)max_of(form->shape.rank, other->shape.rank);
  for (int i = 0; i < form->shape.rank; i++) {
    Expr **extent = &form->shape.extents[i];
    if (i >= shared || *extent != other->shape.extents[i]) *extent = NULL;
    if (*extent && (*extent)->is_late && uses_symbol_from(context, *extent, first_local)) *extent = NULL;
  }
  return before.is_empty || form->has_mixed_ranks != before.has_mixed_ranks ||
         !shape_equal(&form->shape, &before.shape);
}

SequenceForm sequence_form(Context *context, const Sequence *sequence) {
  if (sequence->packed.table) return sequence->packed.form;
  SequenceForm form = {.type = sequence->type, .is_empty = true};
  for (int i = 0; i < sequence->count->value; i++) {
    sequence_form_include(context, &form,
                          &(SequenceForm){.type = form.type, .shape = sequence->listed->items[i]->shape}, INT32_MAX);
  }
  return form;
}

Sequence *sequence_of_list(const Builder *builder, ElementType type, int count, Value *const *tensors) {
  Arena *arena = &builder->context->arena;
  Sequence sequence = {type, expr_constant(builder->context, count), NEW(arena, ValueList), .home = *builder};
  for (int i = 0; i < count; i++) LIST_PUSH(arena, sequence.listed, tensors[i]);
  return COPY_ARRAY(arena, Sequence, &sequence, 1);
}

Sequence *sequence_of_packed(const Builder *builder, PackedSequence packed) {
  Sequence sequence = {
      .type = packed.form.type, .count = packed.table->shape.extents[0], .packed = packed, .home = *builder};
  return COPY_ARRAY(&builder->context->arena, Sequence, &sequence, 1);
}

Scalar *packed_entry(Context *context, const PackedSequence *packed, Expr *row, Expr *column) {
  return scalar_read(context, packed->table, (Expr *[]){row, column});
}

Scalar *packed_extent(Context *context, const PackedSequence *packed, Expr *row, int axis) {
  Expr *common = packed->form.shape.extents[axis];
  if (common) return scalar_index(context, common);
  Scalar *entry = packed_entry(context, packed, row, expr_constant(context, 1 + axis));
  // A dimension that the tensor lacks only fails a run, and must be a valid size until then.
  return packed->form.has_mixed_ranks ? scalar_binary(context, SCALAR_MAX, entry, scalar_bits(context, TYPE_I64, 0))
                                      : entry;
}

void packed_check_rank(Builder *builder, const PackedSequence *packed, const Shape *rows, Expr *row) {
  Context *context = builder->context;
  int rank = packed->form.shape.rank;
  if (!packed->form.has_mixed_ranks || !rank) return;
  Scalar *last = packed_entry(context, packed, row, expr_constant(context, rank));
  check_elements(builder, rows, scalar_binary(context, SCALAR_LESS_EQUAL, scalar_bits(context, TYPE_I64, 0), last),
                 "expected a tensor of %d dimensions, like others in the sequence, found one of fewer", rank);
}

static Shape table_shape(Context *context, Expr *rows, const SequenceForm *form) {
  return (Shape){2, {rows, expr_constant(context, 1 + form->shape.rank)}};
}

static PackedSequence pack_nothing(Builder *builder, const SequenceForm *form) {
  Context *context = builder->context;
  Expr *zero = expr_constant(context, 0);
  Shape rows = table_shape(context, zero, form);
  ElementType type = form->type == TYPE_COUNT ? TYPE_F32 : form->type;
  return (PackedSequence){*form, build_map(builder, &(Shape){1, {zero}}, scalar_bits(context, type, 0)),
                          build_map(builder, &rows, scalar_bits(context, TYPE_I64, 0))};
}

// A tree of guards over tensors [first, end), where tensor i starts at starts[i].
static Scalar *read_listed(Context *context, Value *const *tensors, Expr *const *starts, int first, int end,
                           Expr *offset) {
  int middle = (first + end) / 2;
  if (middle > first) {
    return scalar_guard(context, expr_subtract(context, offset, starts[middle]),
                        read_listed(context, tensors, starts, middle, end, offset),
                        read_listed(context, tensors, starts, first, middle, offset));
  }
  if (starts[first] == starts[end]) return scalar_bits(context, tensors[first]->type, 0);
  return scalar_read(context, tensors[first],
                     shape_delinearize(context, &tensors[first]->shape, expr_subtract(context, offset, starts[first])));
}

static PackedSequence pack_list(Builder *builder, const SequenceForm *form, int count, Value *const *tensors) {
  Context *context = builder->context;
  Expr **starts = NEW_ARRAY(&context->scratch, Expr *, count + 1);
  starts[0] = expr_constant(context, 0);
  ScalarList entries = {0};
  for (int i = 0; i < count; i++) {
    const Shape *shape = &tensors[i]->shape;
    starts[i + 1] = expr_add(context, starts[i], shape_element_count(context, shape));
    LIST_PUSH(&context->scratch, &entries, scalar_index(context, starts[i]));
    for (int j = 0; j < form->shape.rank; j++)
      LIST_PUSH(&context->scratch, &entries,
                scalar_index(context, j < shape->rank ? shape->extents[j] : expr_constant(context, -1)));
  }
  Shape flat = {1, {starts[count]}}, rows = table_shape(context, expr_constant(context, count), form);
  Scalar *element = read_listed(context, tensors, starts, 0, count, expr_variable(context, 0, starts[count]));
  Scalar *entry = scalar_choose(context, shape_linearize(context, &rows, shape_variables(context, &rows)),
                                entries.count, entries.items);
  return (PackedSequence){*form, build_map(builder, &flat, element), build_map(builder, &rows, entry)};
}

const PackedSequence *sequence_pack(Sequence *sequence) {
  if (sequence->packed.table) return &sequence->packed;
  SequenceForm form = sequence_form(sequence->home.context, sequence);
  sequence->packed = form.is_empty
                         ? pack_nothing(&sequence->home, &form)
                         : pack_list(&sequence->home, &form, (int)sequence->count->value, sequence->listed->items);
  return &sequence->packed;
}

PackedSequence sequence_pack_as(Builder *builder, Sequence *sequence, const SequenceForm *form) {
  Context *context = builder->context;
  if (sequence_form(context, sequence).is_empty) return pack_nothing(builder, form);
  PackedSequence packed = *sequence_pack(sequence);
  if (form->shape.rank > packed.form.shape.rank) {
    Shape rows = table_shape(context, sequence->count, form);
    Expr **at = shape_variables(context, &rows);
    Scalar *entry = scalar_guard(context, expr_condition_less(context, at[1], packed.table->shape.extents[1]),
                                 packed_entry(context, &packed, at[0], at[1]), scalar_integer(context, TYPE_I64, -1));
    packed.table = build_map(builder, &rows, entry);
  }
  packed.form = *form;
  return packed;
}

Sequence *sequence_from_port(Builder *builder, const SequenceForm *form, Value *elements, Value *shapes) {
  Context *context = builder->context;
  Expr *count = shapes->shape.extents[0], *row = expr_variable(context, 0, count);
  Scalar *size = scalar_integer(context, TYPE_I64, 1);
  for (int i = 0; i < form->shape.rank; i++) {
    Scalar *extent = scalar_read(context, shapes, (Expr *[]){row, expr_constant(context, i)});
    size = scalar_binary(context, SCALAR_MULTIPLY, size, scalar_unary(context, SCALAR_ABS, extent));
  }
  Value *ends = tensor_accumulate(builder, build_map(builder, &(Shape){1, {count}}, size), SCALAR_ADD);
  Shape rows = table_shape(context, count, form);
  Expr *axis = expr_offset(context, expr_variable(context, 1, rows.extents[1]), -1);
  Scalar *entry = scalar_binary(context, SCALAR_SUBTRACT, scalar_read(context, ends, &row), size);
  if (form->shape.rank) entry = scalar_guard(context, axis, scalar_read(context, shapes, (Expr *[]){row, axis}), entry);
  return sequence_of_packed(builder, (PackedSequence){*form, elements, build_map(builder, &rows, entry)});
}

void sequence_to_port(Builder *builder, Sequence *sequence, Value **elements, Value **shapes) {
  Context *context = builder->context;
  const PackedSequence *packed = sequence_pack(sequence);
  Span columns = {expr_constant(context, 1), expr_constant(context, packed->form.shape.rank), 1};
  *elements = packed->elements;
  *shapes = tensor_slice_axis(builder, packed->table, 1, columns);
}
