// Sequences of tensors of one type, whose shapes may differ. While the length of a sequence and the positions that are
// used are constants, it is only a list of values at compile time. Otherwise it is packed into tensors.
//
// An operation makes a new sequence and leaves its operand as it is. A negative position counts from the end, and one
// out of range is an error. Appending is a concatenation, which a loop does in place.
#pragma once

#include "ops/sizes.h"

// What is known of all the tensors of a sequence.
typedef struct {
  ElementType type;  // TYPE_COUNT until the first tensor settles it.
  bool is_empty;     // Then the members below say nothing.
  bool has_mixed_ranks;
  Shape shape;  // The greatest rank, and NULL for each extent that is not the same in all.
} SequenceForm;

typedef struct {
  SequenceForm form;
  Value *elements;  // Those of one tensor after those of the other.
  Value *table;     // i64, a row for each tensor: where its elements start, then its shape, filled up with -1.
} PackedSequence;

typedef struct {
  ElementType type;
  Expr *count;
  ValueList *listed;      // NULL, or the tensors are its first `count`. Longer sequences may share it.
  PackedSequence packed;  // Zeroed until a listed sequence is packed, which happens at `home`, so outside later loops.
  Builder home;
} Sequence;

// Widens `form` to cover `other` too, and forgets the extents that use a symbol numbered `first_local` or higher.
// Returns whether that changed it.
bool sequence_form_include(Context *context, SequenceForm *form, const SequenceForm *other, int first_local);
SequenceForm sequence_form(Context *context, const Sequence *sequence);

// The tensors have `type`.
Sequence *sequence_of_list(const Builder *builder, ElementType type, int count, Value *const *tensors);
Sequence *sequence_of_packed(const Builder *builder, PackedSequence packed);
const PackedSequence *sequence_pack(Sequence *sequence);
// The same with `form`, which covers the sequence's own.
PackedSequence sequence_pack_as(Builder *builder, Sequence *sequence, const SequenceForm *form);

// From and to the two tensors of PortKind. `shapes` has as many columns as `form` has dimensions.
Sequence *sequence_from_port(Builder *builder, const SequenceForm *form, Value *elements, Value *shapes);
void sequence_to_port(Builder *builder, Sequence *sequence, Value **elements, Value **shapes);

// In a packed sequence of mixed ranks, only a tensor of the greatest can be read.
Value *sequence_at(Builder *builder, SymbolicEvaluator *evaluator, Sequence *sequence, Expr *position);
Sequence *sequence_insert(Builder *builder, SymbolicEvaluator *evaluator, Sequence *sequence, Expr *position,
                          Value *tensor);
Sequence *sequence_erase(Builder *builder, SymbolicEvaluator *evaluator, Sequence *sequence, Expr *position);

// Fails the run unless the tensor that `row` describes, at each point of `rows`, has the greatest rank.
void packed_check_rank(Builder *builder, const PackedSequence *packed, const Shape *rows, Expr *row);
// Entry `column` of a row of the table, and extent `axis` of the tensor that it describes.
Scalar *packed_entry(Context *context, const PackedSequence *packed, Expr *row, Expr *column);
Scalar *packed_extent(Context *context, const PackedSequence *packed, Expr *row, int axis);
