#include "layout/banks.h"

#include "support/integers.h"

int bank_group_bits(int access_bytes) { return lowest_bit(BANK_ROW_BYTES / max_of(access_bytes, BANK_BYTES)); }

// Addresses are linear in the lane, so every bank in use holds as many distinct words as bank 0: the size of the kernel
// of the map from words to banks.
int bank_conflicts(const uint64_t *lane_offsets, int lane_bits, int element_bytes, int access_bytes) {
  Span words = {0}, banks = {0};
  for (int bit = 0; bit < min_of(lane_bits, bank_group_bits(access_bytes)); bit++) {
    uint64_t word = lane_offsets[bit] * element_bytes / BANK_BYTES;
    span_add(&words, word, 0);
    span_add(&banks, word % (BANK_ROW_BYTES / BANK_BYTES), 0);
  }
  return (1 << (span_rank(&words) - span_rank(&banks))) - 1;
}
