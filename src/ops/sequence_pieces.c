// Splitting writes each element of the whole to its place in the packed pieces, and concatenating reads it from there.
// A split of constant length is listed as well as packed, and whichever goes unused is removed as dead.
#include "ops/sequence_pieces.h"

#include "ops/broadcast.h"
#include "ops/check.h"
#include "ops/reduction.h"
#include "ops/scan.h"
#include "ops/view.h"

enum { MAX_LISTED_PIECES = 1024 };

// A piece's range along the axis.
typedef struct {
  Expr *first, *length;
} Piece;

static Shape with_axis(Shape shape, int axis, Expr *extent) {
  for (int i = shape.rank++; i > axis; i--) shape.extents[i] = shape.extents[i - 1];
  shape.extents[axis] = extent;
  return shape;
}

static Expr *cross_section(Context *context, Shape whole, int axis) {
  whole.extents[axis] = expr_constant(context, 1);
  return shape_element_count(context, &whole);
}

// Where the element at the variables of `whole`, which lies in `piece`, is packed.
static Expr *packed_offset(Context *context, const Shape *whole, int axis, Piece piece) {
  Shape shape = *whole;
  shape.extents[axis] = piece.length;
  Expr **indices = shape_variables(context, whole);
  indices[axis] = expr_subtract(context, indices[axis], piece.first);
  return expr_add(context, expr_multiply(context, piece.first, cross_section(context, *whole, axis)),
                  shape_linearize(context, &shape, indices));
}

static Piece even_piece(Context *context, Expr *number, Expr *length, Expr *extent) {
  Expr *first = expr_multiply(context, number, length);
  bool divides = expr_is(expr_modulo(context, extent, length), 0);
  return (Piece){
      first,
      divides ? length : expr_clamp(context, expr_subtract(context, extent, first), expr_constant(context, 0), length)};
}

// Pieces whose lengths are data.
typedef struct {
  Value *lengths, *ends;
  Expr *extent;
} Cuts;

static Piece cut_piece(Context *context, const Cuts *cuts, Expr *number) {
  Scalar *length = scalar_read(context, cuts->lengths, &number);
  Scalar *first = scalar_binary(context, SCALAR_SUBTRACT, scalar_read(context, cuts->ends, &number), length);
  Expr *bound = expr_offset(context, cuts->extent, 1);
  return (Piece){expr_data(context, first, bound), expr_data(context, length, bound)};
}

// Each piece marks its first index with its number, later ones over empty ones, and a running maximum fills the gaps.
static Piece cut_piece_around(Builder *builder, const Cuts *cuts, Expr *index) {
  Context *context = builder->context;
  Expr *count = cuts->lengths->shape.extents[0], *number = expr_variable(context, 0, count);
  Value *marks =
      build_map(builder, &(Shape){1, {expr_offset(context, cuts->extent, 1)}}, scalar_bits(context, TYPE_I64, 0));
  Op *update = build_update(builder, &(Shape){0}, &cuts->lengths->shape, 1, &marks);
  update_add_store(context, update, 0, (Expr *[]){cut_piece(context, cuts, number).first},
                   scalar_index(context, number), NULL);
  Value *owners = tensor_accumulate(builder, update->results.items[0], SCALAR_MAX);
  return cut_piece(context, cuts, expr_data(context, scalar_read(context, owners, &index), count));
}

static bool is_outermost(const Shape *shape, int axis) {
  for (int i = 0; i < axis; i++) {
    if (!expr_is(shape->extents[i], 1)) return false;
  }
  return true;
}

static Value *flatten(Builder *builder, Value *value) {
  return tensor_reshape(builder, value, &(Shape){1, {shape_element_count(builder->context, &value->shape)}});
}

// `around` holds the variable of `axis`.
static Value *pack_pieces(Builder *builder, Value *value, int axis, Piece around) {
  Context *context = builder->context;
  if (is_outermost(&value->shape, axis)) return flatten(builder, value);
  Value *elements = build_map(builder, &(Shape){1, {shape_element_count(context, &value->shape)}},
                              scalar_bits(context, value->type, 0));
  Op *update = build_update(builder, &value->shape, &(Shape){0}, 1, &elements);
  update_add_store(context, update, 0, (Expr *[]){packed_offset(context, &value->shape, axis, around)},
                   broadcast_read(context, value, &value->shape), NULL);
  return update->results.items[0];
}

// `start` and `shape` may depend on variable 0, which counts the tensors.
static Sequence *describe_pieces(Builder *builder, Value *elements, Expr *count, Expr *start, const Shape *shape) {
  Context *context = builder->context;
  if (!elements) return NULL;
  PackedSequence packed = {.form = {.type = elements->type, .shape = *shape}, .elements = elements};
  Scalar *entries[1 + MAX_RANK] = {scalar_index(context, start)};
  for (int i = 0; i < shape->rank; i++) {
    entries[1 + i] = scalar_index(context, shape->extents[i]);
    if (shape->extents[i]->variables || shape->extents[i]->has_data) packed.form.shape.extents[i] = NULL;
  }
  Shape rows = {2, {count, expr_constant(context, 1 + shape->rank)}};
  packed.table = build_map(
      builder, &rows, scalar_choose(context, expr_variable(context, 1, rows.extents[1]), 1 + shape->rank, entries));
  return sequence_of_packed(builder, packed);
}

// `numbered` is the piece that variable 0 counts.
static Sequence *split_packed(Builder *builder, Value *value, int axis, Expr *count, Piece numbered, Piece around) {
  Context *context = builder->context;
  Shape shape = value->shape;
  shape.extents[axis] = numbered.length;
  Expr *start = expr_multiply(context, numbered.first, cross_section(context, shape, axis));
  return describe_pieces(builder, pack_pieces(builder, value, axis, around), count, start, &shape);
}

// How many tensors to add to the sequence's list, which this starts if it is to have one.
static int start_list(Context *context, Sequence *sequence) {
  if (!sequence || !expr_is_constant(sequence->count) || sequence->count->value > MAX_LISTED_PIECES) return 0;
  sequence->listed = NEW(&context->arena, ValueList);
  return (int)sequence->count->value;
}

static void list_piece(Builder *builder, Sequence *sequence, Value *value, int axis, Piece piece) {
  LIST_PUSH(&builder->context->arena, sequence->listed,
            tensor_slice_axis(builder, value, axis, (Span){piece.first, piece.length, 1}));
}

static bool list_cuts(Builder *builder, SymbolicEvaluator *evaluator, Sequence *sequence, Value *value, int axis,
                      Value *lengths) {
  Context *context = builder->context;
  Expr *first = expr_constant(context, 0);
  for (int i = 0, count = start_list(context, sequence); i < count; i++) {
    Expr *length = size_from_scalar(builder, evaluator, size_element(evaluator, lengths, i), SIZE_NATURAL, "length");
    if (!require_that(builder, expr_min(context, length, expr_subtract(context, value->shape.extents[axis], length)),
                      "expected lengths from 0 to the extent, found %s", describe_extent(context, length)))
      return false;
    list_piece(builder, sequence, value, axis, (Piece){first, length});
    first = expr_add(context, first, length);
  }
  return !sequence->listed || check_extent(builder, "the sum of the lengths", first, value->shape.extents[axis]);
}

static void check_cuts(Builder *builder, const Cuts *cuts) {
  Context *context = builder->context;
  const Shape *list = &cuts->lengths->shape;
  Scalar *length = broadcast_read(context, cuts->lengths, list), *extent = scalar_index(context, cuts->extent);
  Scalar *fits = scalar_binary(context, SCALAR_LESS_EQUAL, scalar_convert(context, TYPE_U64, length),
                               scalar_convert(context, TYPE_U64, extent));
  check_elements(builder, list, fits, "expected lengths from 0 to the extent, found another");
  Value *sum = tensor_reduce(builder, cuts->lengths, REDUCE_SUM, axis_bit(0), false);
  check_elements(builder, &sum->shape, scalar_binary(context, SCALAR_EQUAL, scalar_read(context, sum, NULL), extent),
                 "expected lengths that add up to the extent, found another sum");
}

Sequence *sequence_split(Builder *builder, SymbolicEvaluator *evaluator, Value *value, int axis, Value *lengths) {
  Context *context = builder->context;
  Expr *count = lengths->shape.extents[0], *extent = value->shape.extents[axis];
  lengths = tensor_convert(builder, lengths, TYPE_I64);
  Cuts cuts = {lengths, tensor_accumulate(builder, lengths, SCALAR_ADD), extent};
  if (!expr_is_constant(count) || count->value > MAX_LISTED_PIECES) check_cuts(builder, &cuts);
  Sequence listed = {.count = count};
  if (!list_cuts(builder, evaluator, &listed, value, axis, lengths)) return NULL;
  Sequence *sequence =
      split_packed(builder, value, axis, count, cut_piece(context, &cuts, expr_variable(context, 0, count)),
                   cut_piece_around(builder, &cuts, expr_variable(context, axis, extent)));
  if (sequence) sequence->listed = listed.listed;
  return sequence;
}

Sequence *sequence_split_evenly(Builder *builder, Value *value, int axis, Expr *length) {
  Context *context = builder->context;
  if (!require_that(builder, expr_offset(context, length, -1), "expected a positive length, found %s",
                    describe_extent(context, length)))
    return NULL;
  length = expr_clamp(context, length, expr_constant(context, 1), expr_constant(context, MAX_EXTENT));
  Expr *extent = value->shape.extents[axis], *count = expr_ceil_divide(context, extent, length);
  Expr *around = expr_divide(context, expr_variable(context, axis, extent), length);
  Sequence *sequence =
      split_packed(builder, value, axis, count, even_piece(context, expr_variable(context, 0, count), length, extent),
                   even_piece(context, around, length, extent));
  for (int i = 0, listed = start_list(context, sequence); i < listed; i++)
    list_piece(builder, sequence, value, axis, even_piece(context, expr_constant(context, i), length, extent));
  return sequence;
}

Sequence *sequence_unstack(Builder *builder, Value *value, int axis) {
  Context *context = builder->context;
  int order[MAX_RANK] = {axis};
  Shape shape = {0};
  for (int i = 0; i < value->shape.rank; i++) {
    if (i == axis) continue;
    shape.extents[shape.rank++] = value->shape.extents[i];
    order[shape.rank] = i;
  }
  Expr *count = value->shape.extents[axis];
  Expr *start = expr_multiply(context, expr_variable(context, 0, count), shape_element_count(context, &shape));
  Sequence *sequence =
      describe_pieces(builder, flatten(builder, tensor_transpose(builder, value, order)), count, start, &shape);
  for (int i = 0, listed = start_list(context, sequence); i < listed; i++)
    LIST_PUSH(&context->arena, sequence->listed, tensor_select(builder, value, axis, expr_constant(context, i)));
  return sequence;
}

Value *tensor_stack(Builder *builder, int count, Value *const *tensors, int axis) {
  Context *context = builder->context;
  Value **parts = NEW_ARRAY(&context->scratch, Value *, count);
  if (!check_rank(builder, tensors[0]->shape.rank + 1)) return NULL;
  for (int i = 0; i < count; i++) {
    if (!check_alike(builder, "the next part", tensors[i], tensors[0])) return NULL;
    Shape shape = with_axis(tensors[i]->shape, axis, expr_constant(context, 1));
    parts[i] = tensor_reshape(builder, tensors[i], &shape);
    if (!parts[i]) return NULL;
  }
  return tensor_concatenate(builder, count, parts, axis);
}

// The extents that all tensors are checked to have, but for that of `free_axis`, which is NULL unless it is known.
static Shape agree_on_shape(Builder *builder, SymbolicEvaluator *evaluator, const Sequence *sequence, int free_axis) {
  Context *context = builder->context;
  const PackedSequence *packed = &sequence->packed;
  Shape shape = packed->form.shape;
  for (int i = 0; i < shape.rank; i++) {
    if (shape.extents[i] || i == free_axis) continue;
    Scalar *first = packed_extent(context, packed, expr_constant(context, 0), i);
    Scalar *each = packed_extent(context, packed, expr_variable(context, 0, sequence->count), i);
    check_elements(builder, &(Shape){1, {sequence->count}}, scalar_binary(context, SCALAR_EQUAL, each, first),
                   "expected tensors that agree in dimension %d, found two that differ", i);
    shape.extents[i] = size_from_scalar(builder, evaluator, first, SIZE_NATURAL, "extent");
  }
  return shape;
}

Value *sequence_concatenate(Builder *builder, SymbolicEvaluator *evaluator, Sequence *sequence, int axis, bool is_new) {
  Context *context = builder->context;
  Expr *count = sequence->count;
  if (!require_that(builder, expr_offset(context, count, -1), "expected a sequence with tensors, found an empty one"))
    return NULL;
  if (sequence->listed)
    return (is_new ? tensor_stack : tensor_concatenate)(builder, (int)count->value, sequence->listed->items, axis);
  if (!check_rank(builder, sequence->packed.form.shape.rank + is_new)) return NULL;
  packed_check_rank(builder, &sequence->packed, &(Shape){1, {count}}, expr_variable(context, 0, count));
  Shape whole = agree_on_shape(builder, evaluator, sequence, is_new ? -1 : axis);
  if (is_new) whole = with_axis(whole, axis, expr_constant(context, 1));
  Expr *length = whole.extents[axis];
  Piece around;
  if (length) {
    whole.extents[axis] = expr_multiply(context, count, length);
    Expr *number = expr_divide(context, expr_variable(context, axis, whole.extents[axis]), length);
    around = (Piece){expr_multiply(context, number, length), length};
  } else {
    Value *lengths = build_map(builder, &(Shape){1, {count}},
                               packed_extent(context, &sequence->packed, expr_variable(context, 0, count), axis));
    Value *ends = tensor_accumulate(builder, lengths, SCALAR_ADD);
    Scalar *sum = scalar_read(context, ends, (Expr *[]){expr_offset(context, count, -1)});
    whole.extents[axis] = size_from_scalar(builder, evaluator, sum, SIZE_NATURAL, "extent");
    around = cut_piece_around(builder, &(Cuts){lengths, ends, whole.extents[axis]},
                              expr_variable(context, axis, whole.extents[axis]));
  }
  Expr *offset = is_outermost(&whole, axis) ? shape_linearize(context, &whole, shape_variables(context, &whole))
                                            : packed_offset(context, &whole, axis, around);
  return build_map(builder, &whole, scalar_read(context, sequence->packed.elements, &offset));
}
