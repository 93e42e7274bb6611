// How much a model may have the compiler make or do: a fixed amount, and more for each byte that the model stores. So
// the cost of compiling is linear in the file, however large the tensors that a few bytes describe.
#pragma once

#include <stdbool.h>

#include "support/integers.h"

typedef struct {
  int64_t left, per_stored_byte;
} Allowance;

// In bytes. A weight of 2 bits grows 16-fold as f32, and may then be transformed and packed in several steps.
#define MEMORY_ALLOWANCE ((Allowance){INT64_C(512) << 20, 256})

static inline void allowance_earn(Allowance *allowance, int64_t stored_bytes) {
  allowance->left = saturating_add(allowance->left, saturating_multiply(stored_bytes, allowance->per_stored_byte));
}

// Takes nothing if there is too little.
static inline bool allowance_spend(Allowance *allowance, int64_t amount) {
  if (amount > allowance->left) return false;
  allowance->left -= amount;
  return true;
}
