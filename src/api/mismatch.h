// Says how a result differs from the expected one. These give NULL if it does not.
#pragma once

#include "ir/compare.h"
#include "support/arena.h"
#include "tegula/tegula.h"

// `expected` has the type and shape of `actual`, or is one element if `is_splat`.
const char *elements_mismatch(Arena *arena, const Tolerance *tolerance, const tegula_tensor *actual,
                              const void *expected, bool is_splat);

// Chooses the tolerance for each tensor.
typedef struct ToleranceRule {
  Tolerance (*choose)(struct ToleranceRule *rule, const tegula_tensor *expected);
  Tolerance base;
} ToleranceRule;

// Compares types, shapes and the tensors of sequences as well.
const char *value_mismatch(Arena *arena, ToleranceRule *rule, const tegula_tensor *actual,
                           const tegula_tensor *expected);
