// Sequences and optionals, between the form that a user sees and the tensors that stand for them in a function, which
// PortKind describes.
#pragma once

#include "api/model.h"
#include "api/tensor.h"

PortKind port_kind(const tegula_port *port);
bool module_has_sequences(const Module *module);
// Makes a port of each tensor of the module's function. The first of a sequence's keeps its name and its kind.
void module_flatten_ports(Arena *arena, Module *module);

// Adds the tensors that stand for `members`, which are sound and have the port's type. They live in `arena`.
void sequence_flatten(Arena *arena, const tegula_port *port, bool is_absent, TensorList members, TensorList *flat);
// The reverse, from the tensors at `flat`. The result borrows their elements.
TensorList sequence_members(Arena *arena, PortKind kind, const tegula_tensor *flat, bool *is_absent);
// Copies a value into `output`, as tegula_model_run fills one.
MUST_USE bool value_store(PortKind kind, bool is_absent, TensorList members, tegula_tensor *output, Failure *failure);
