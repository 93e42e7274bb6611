// Linear algebra over GF(2) on machine words. A span holds at most one vector for each leading bit, so that adding a
// vector or testing one is a pass of Gaussian elimination: at most 64 exclusive ors.
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>

#include "support/integers.h"

enum { WORD_BITS = 64 };

static inline bool is_power_of_2(int64_t value) { return value > 0 && !(value & (value - 1)); }

static inline uint64_t bit_at(int position) {
  assert(position >= 0 && position < WORD_BITS);
  return (uint64_t)1 << position;
}
static inline uint64_t low_bits(int count) { return count >= WORD_BITS ? UINT64_MAX : bit_at(count) - 1; }
// A shift that may move everything out.
static inline uint64_t shift_up(uint64_t word, int count) { return count >= WORD_BITS ? 0 : word << count; }

// The exclusive or of the vectors that the bits of `choice` select: a matrix times a vector.
static inline uint64_t combine_vectors(const uint64_t *vectors, uint64_t choice) {
  uint64_t sum = 0;
  for (; choice; choice &= choice - 1) sum ^= vectors[lowest_bit(choice)];
  return sum;
}

// Zeroed, it holds only 0. Each vector carries a tag, and tags are combined as the vectors are: tag the vectors with
// distinct bits to learn which of them sum to another, or with their images to evaluate a linear map.
typedef struct {
  uint64_t leading_bits;
  uint64_t vectors[WORD_BITS], tags[WORD_BITS];
} Span;

Span span_of(const uint64_t *vectors, int count);  // Tagged with 1, 2, 4, ...
static inline int span_rank(const Span *span) { return __builtin_popcountll(span->leading_bits); }
// Changes nothing and returns false if the span already holds `vector`.
bool span_add(Span *span, uint64_t vector, uint64_t tag);
// Whether the span holds `vector`, and if so its tag. `tag` may be NULL.
bool span_holds(const Span *span, uint64_t vector, uint64_t *tag);
