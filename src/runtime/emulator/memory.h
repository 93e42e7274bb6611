// The emulated device's memory: regions that know which of their bytes have been written, at a bit for each.
#pragma once

#include <string.h>

#include "runtime/emulator/kernel.h"

// No access is wider, and each is aligned to its width.
enum { MAX_ACCESS_BYTES = 16 };
enum { SHADOW_PAGE_BYTES = 1024 };

typedef struct ShadowPage ShadowPage;

// Zeroed means none.
typedef struct {
  char *data;  // MAX_ACCESS_BYTES may be read from any offset within it.
  uint64_t bytes;
  uint16_t *written;    // A mask for every MAX_ACCESS_BYTES.
  ShadowPage **shadow;  // For the race check: NULL where the running launch has not been.
  bool is_read_only;
} Region;

// Allocations, by their windows. Zeroed means empty.
typedef struct {
  Region *regions;
  int count, capacity;
  int next;  // Windows are reused in turn, so an address that was freed stays wrong for long.
} GlobalMemory;

const char *space_name(Space space);

// Zeros, none of them written.
MUST_USE bool region_create(Region *region, uint64_t bytes);
void region_destroy(Region *region);
void region_set_written(Region *region, uint64_t offset, uint64_t bytes, bool is_written);
// Unwritten bytes stay so.
void region_copy(Region *target, uint64_t target_offset, const Region *source, uint64_t source_offset, uint64_t bytes);
// Unwritten bytes come out as all ones, which is NaN in every float format.
void region_download(char *target, const Region *source, uint64_t offset, uint64_t bytes);

// For one access.
static inline unsigned written_mask(uint64_t offset, int bytes) {
  return ((1U << bytes) - 1) << offset % MAX_ACCESS_BYTES;
}
static inline bool region_is_written(const Region *region, uint64_t offset, int bytes) {
  return !(written_mask(offset, bytes) & ~region->written[offset / MAX_ACCESS_BYTES]);
}

static inline uint64_t window_offset(uint64_t address) { return address & ((1ULL << WINDOW_SHIFT) - 1); }

// The address, or 0 if memory is short.
uint64_t global_memory_allocate(GlobalMemory *memory, uint64_t bytes);
void global_memory_free(GlobalMemory *memory, uint64_t address);
// The allocation whose window holds the address, or NULL. It moves when another is made.
Region *global_memory_region(const GlobalMemory *memory, uint64_t address);
void global_memory_release(GlobalMemory *memory);
