// Bank conflicts in shared memory, exactly. There are 32 banks of 4 bytes. Lanes are served in groups of 32 (accesses
// of up to 4 bytes), 16 (8 bytes) or 8 (16 bytes), and a group takes as many passes as the most distinct words in one
// bank.
#pragma once

#include "layout/span.h"

enum { WARP_LANE_BITS = 5, BANK_BYTES = 4, BANK_ROW_BYTES = 128, WIDEST_ACCESS_BYTES = 16 };

// How many of the low lane bits lie within one group.
int bank_group_bits(int access_bytes);
// The passes of one group, less one. `lane_offsets` has the offset, in elements, of each of `lane_bits` bits.
int bank_conflicts(const uint64_t *lane_offsets, int lane_bits, int element_bytes, int access_bytes);
