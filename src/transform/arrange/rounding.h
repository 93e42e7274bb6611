// Factors of f32 contractions that are bf16 values, which a model declares or `--precision bf16` allows. Such a factor
// has the form f32(x), where x is a bf16, perhaps beneath guards.
#pragma once

#include "transform/common/contraction.h"

// f32(bf16(factor))
Scalar *round_factor(Context *context, Scalar *factor);
// That x, or NULL.
Scalar *factor_as_bf16(Context *context, Scalar *factor);
// The factor as it was before `round_factor`, if there was such a time.
Scalar *unround_factor(Context *context, Scalar *factor);

// Whether a CPU that multiplies pairs of bf16 would gain by it on this generic. Gives its operands.
bool gains_from_pairs(Context *context, const Op *generic, OuterProduct *product);
// Whether the machine will do so, since both factors are bf16.
bool sums_pairs(Context *context, const Machine *machine, const Op *generic);

// Which readers keep a tensor from being stored in bf16, other than those that compute with it in f32.
typedef enum {
  ROUND_SHORTCUTS,  // A contraction's arithmetic takes rounded values, even in its epilogue.
  KEEP_GATHERED,    // Elements of 16 bits are slow to gather.
} StorageRule;

// Stores in bf16 each tensor that is only ever rounded, so that the conversion happens once, in its producer.
void store_rounded(Context *context, Function *function, StorageRule rule);
