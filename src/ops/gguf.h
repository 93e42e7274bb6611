// The block formats of GGUF, in which each block's bytes hold its scales and its codes. Those that need a large
// codebook (IQ1, IQ2 and IQ3) are left out.
#pragma once

#include "ir/builder.h"

typedef struct GgufFormat GgufFormat;

// By a name such as "q4_0"; NULL if there is none.
const GgufFormat *gguf_format_find(const char *name);
// The values of `shape` that a vector of u8 holds, computed in f32. The rank is at least 1.
Value *tensor_decode_gguf(Builder *builder, Value *bytes, const GgufFormat *format, const Shape *shape,
                          ElementType type);
