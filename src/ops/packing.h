// Unsigned codes packed along one axis. Each group of codes is the digits of one number, and those numbers form a
// stream of bits that is cut into words. Digits and bits go from the least significant, and each row starts a new word.
#pragma once

#include "ir/builder.h"

// radix ^ group_size fits an i64.
typedef struct {
  int axis;
  int radix, group_size;
} Packing;

Value *tensor_pack_codes(Builder *builder, Value *codes, Packing packing, ElementType word_type);
// `count` codes of u8 in each row, which must have just the words for them.
Value *tensor_unpack_codes(Builder *builder, Value *words, Packing packing, Expr *count);
