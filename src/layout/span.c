#include "layout/span.h"

// Cancels leading bits for as long as it can. What remains is 0 only for a member.
static uint64_t reduce(const Span *span, uint64_t vector, uint64_t *tag) {
  while (vector && span->leading_bits >> highest_bit(vector) & 1) {
    *tag ^= span->tags[highest_bit(vector)];
    vector ^= span->vectors[highest_bit(vector)];
  }
  return vector;
}

Span span_of(const uint64_t *vectors, int count) {
  Span span = {0};
  for (int i = 0; i < count; i++) span_add(&span, vectors[i], bit_at(i));
  return span;
}

bool span_add(Span *span, uint64_t vector, uint64_t tag) {
  vector = reduce(span, vector, &tag);
  if (!vector) return false;
  int leading = highest_bit(vector);
  span->leading_bits |= bit_at(leading);
  span->vectors[leading] = vector;
  span->tags[leading] = tag;
  return true;
}

bool span_holds(const Span *span, uint64_t vector, uint64_t *tag) {
  uint64_t sum = 0;
  bool is_member = !reduce(span, vector, &sum);
  if (tag) *tag = sum;
  return is_member;
}
