// The public tensors and their element types, as the rest of the interface needs them.
#pragma once

#include "ir/type.h"
#include "support/context.h"
#include "tegula/tegula.h"

typedef LIST(tegula_tensor) TensorList;

// A view of the caller's tensors, through which constant ones must not be written.
static inline TensorList tensor_list(const tegula_tensor *tensors, int count) {
  return (TensorList){(tegula_tensor *)tensors, .count = count};
}

// The IR's name for a type, or for each part of a complex one.
ElementType part_type(tegula_type type);
// What its type and its extents, none of them negative, call for. It saturates.
size_t dense_bytes(const tegula_tensor *tensor);
// Zeroed tensors, whose data is freed with the context.
tegula_tensor *outputs_owned_by(Context *context, int count);
