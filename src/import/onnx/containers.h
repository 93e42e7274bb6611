// Sequences and optionals as values of a graph. A container passes through a node's inputs and outputs as a Value of no
// element type, which only the operators with ON_CONTAINER see. No op of the IR ever does.
#pragma once

#include "import/onnx/node.h"
#include "ops/sequence.h"

PortKind container_kind(const Value *value);
// "a tensor", "a sequence", ...
const char *container_describe(PortKind kind);

// `is_present`, one bool, is only for an optional sequence. NULL if `sequence` is.
Value *container_create(Context *context, PortKind kind, Sequence *sequence, Value *is_present);
// NULL after an error: the rank of an input that declares none is specialised on.
Sequence *container_sequence(Node *node, Value *container);
Expr *container_length(const Value *container);
// Any value from a block whose ops were moved into the builder's, as it is to be used from then on.
Value *container_adopt(const Builder *builder, Value *value);

// These also take a tensor or a sequence, which counts as an optional that is present.
Value *optional_wrap(Builder *builder, Value *value);
Value *optional_is_present(Builder *builder, Value *value);
Value *optional_unwrap(Node *node, Builder *builder, Value *value);

// The value for which the function has the inputs `tensors`.
Value *container_from_port(const Builder *builder, const DeclaredPort *port, Value *const *tensors);
// Adds outputs for any value to the function, and corrects what `port` declares.
void container_add_output(Builder *builder, Value *value, DeclaredPort *port);

// How values cross a loop or a branch whose course only a run decides: as the tensors of a form that covers them all.
typedef struct {
  PortKind kind;
  SequenceForm sequence;
} CarriedForm;

MUST_USE bool carried_form_of(Node *node, Value *value, CarriedForm *form);
// As sequence_form_include. Sets `is_widened` if `form` changes, and fails if nothing covers both.
MUST_USE bool carried_form_include(Node *node, CarriedForm *form, Value *value, int first_local, bool *is_widened);
void carried_flatten(Builder *builder, const CarriedForm *form, Value *value, ValueList *tensors);
// Advances `tensors` past those that it takes.
Value *carried_restore(const Builder *builder, const CarriedForm *form, Value ***tensors);
