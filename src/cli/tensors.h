// Lists of tensors, and how tensors are shown.
#pragma once

#include "console.h"

// Owns the names and the data of its items, and the data of the tensors in a sequence.
typedef struct {
  tegula_tensor *items;
  int count;
} Tensors;

// Adds an empty tensor with a copy of `name`. The pointer holds until the next addition.
tegula_tensor *tensors_add(Tensors *tensors, const char *name);
// The same for a tensor whose data it takes over.
tegula_tensor *tensors_add_as(Tensors *tensors, const char *name, tegula_tensor tensor);
// Adds `member`, whose data it takes over, to the sequence of its name, which is created if need be.
void tensors_add_member(Tensors *tensors, tegula_tensor member);
// NULL if there is none.
const tegula_tensor *tensors_find(const Tensors *tensors, const char *name);
void tensors_release(Tensors *tensors);

// Sets `bytes` from the type and the dimensions. False if that overflows.
bool tensor_measure(tegula_tensor *tensor);
// Sets `data` to `bytes` bytes of memory. `place` starts the error message.
ExitStatus tensor_allocate_data(tegula_tensor *tensor, const char *place);

// The caller frees these: "f32[1, 3]", "f32[batch, 3]" or "sequence of f32[3]", and "0.5 1 -2 ...".
char *tensor_type_text(const tegula_tensor *tensor);
char *port_type_text(const tegula_port *port);
char *tensor_preview(const tegula_tensor *tensor);

static inline size_t type_part_count(tegula_type type) { return type == TEGULA_C64 || type == TEGULA_C128 ? 2 : 1; }
// Whether it is a float or complex.
bool type_has_fractions(tegula_type type);
