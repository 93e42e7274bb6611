// From what the user wrote to a layout.
#pragma once

#include "syntax.h"

// A tensor's shape and element, as far as they are known: a rank or bits of 0 are not.
typedef struct {
  tegula_layout_axes shape;
  const char *type;
  int bits;
} TensorType;

// These give a layout that the reader owns, or NULL. What the text says of the tensor fills the gaps of `tensor`, and
// must agree with the rest.
const tegula_layout *layout_of_node(Reader *reader, Node *node, TensorType *tensor);
// Triton's syntax or plain bases, as a whole text.
const tegula_layout *layout_of_text(Reader *reader, Place place, TensorType *tensor);

// For sizes that are powers of two.
static inline int bits_of(int64_t size) { return __builtin_ctzll((uint64_t)size); }
// `16x16`. The caller frees it.
char *shape_text(const tegula_layout_axes *shape);
tegula_layout_axes shape_of(const tegula_layout *layout);
