#include "runtime/emulator/memory.h"

#include <stdlib.h>

enum { MIN_WINDOWS = 256, MAX_WINDOWS = 1 << 22 };

const char *space_name(Space space) {
  static const char *const names[] = {"generic", "shared", "local", "param", "global", "const"};
  return names[space];
}

bool region_create(Region *region, uint64_t bytes) {
  *region = (Region){.data = calloc(bytes + MAX_ACCESS_BYTES, 1),
                     .bytes = bytes,
                     .written = calloc(bytes / MAX_ACCESS_BYTES + 1, sizeof(uint16_t)),
                     .shadow = calloc(bytes / SHADOW_PAGE_BYTES + 1, sizeof(ShadowPage *))};
  if (region->data && region->written && region->shadow) return true;
  region_destroy(region);
  return false;
}

void region_destroy(Region *region) {
  free(region->data);
  free(region->written);
  free(region->shadow);
  *region = (Region){0};
}

// How many of `bytes` from `offset` share a mask.
static int run_length(uint64_t offset, uint64_t bytes) {
  uint64_t room = MAX_ACCESS_BYTES - offset % MAX_ACCESS_BYTES;
  return (int)(bytes < room ? bytes : room);
}

static void set_run(Region *region, uint64_t offset, int bytes, unsigned bits) {
  uint16_t *word = &region->written[offset / MAX_ACCESS_BYTES];
  unsigned mask = written_mask(offset, bytes);
  *word = (*word & ~mask) | (bits << offset % MAX_ACCESS_BYTES & mask);
}

void region_set_written(Region *region, uint64_t offset, uint64_t bytes, bool is_written) {
  for (int run; bytes; offset += run, bytes -= run) {
    run = run_length(offset, bytes);
    set_run(region, offset, run, is_written ? UINT16_MAX : 0);
  }
}

void region_copy(Region *target, uint64_t target_offset, const Region *source, uint64_t source_offset, uint64_t bytes) {
  memmove(target->data + target_offset, source->data + source_offset, bytes);
  for (int run; bytes; target_offset += run, source_offset += run, bytes -= run) {
    run = run_length(target_offset, run_length(source_offset, bytes));
    set_run(target, target_offset, run,
            source->written[source_offset / MAX_ACCESS_BYTES] >> source_offset % MAX_ACCESS_BYTES);
  }
}

void region_download(char *target, const Region *source, uint64_t offset, uint64_t bytes) {
  memcpy(target, source->data + offset, bytes);
  for (int run; bytes; target += run, offset += run, bytes -= run) {
    run = run_length(offset, bytes);
    if (region_is_written(source, offset, run)) continue;
    for (int i = 0; i < run; i++)
      if (!region_is_written(source, offset + i, 1)) target[i] = (char)0xFF;
  }
}

// At least half of the windows stay free, so that finding one is quick.
static bool reserve_window(GlobalMemory *memory) {
  if (memory->count < memory->capacity / 2) return true;
  int capacity = memory->capacity ? 2 * memory->capacity : MIN_WINDOWS;
  Region *regions = capacity <= MAX_WINDOWS ? realloc(memory->regions, capacity * sizeof(Region)) : NULL;
  if (!regions) return false;
  memset(regions + memory->capacity, 0, (capacity - memory->capacity) * sizeof(Region));
  memory->regions = regions;
  memory->capacity = capacity;
  return true;
}

uint64_t global_memory_allocate(GlobalMemory *memory, uint64_t bytes) {
  if (bytes >> (WINDOW_SHIFT - 1) || !reserve_window(memory)) return 0;
  do memory->next = (memory->next + 1) % memory->capacity;
  while (memory->regions[memory->next].data);
  if (!region_create(&memory->regions[memory->next], bytes)) return 0;
  memory->count++;
  return (uint64_t)(FIRST_ALLOCATION_WINDOW + memory->next) << WINDOW_SHIFT;
}

Region *global_memory_region(const GlobalMemory *memory, uint64_t address) {
  uint64_t index = (address >> WINDOW_SHIFT) - FIRST_ALLOCATION_WINDOW;
  return index < (uint64_t)memory->capacity && memory->regions[index].data ? &memory->regions[index] : NULL;
}

void global_memory_free(GlobalMemory *memory, uint64_t address) {
  Region *region = global_memory_region(memory, address);
  if (!region) return;
  region_destroy(region);
  memory->count--;
}

void global_memory_release(GlobalMemory *memory) {
  for (int i = 0; i < memory->capacity; i++) region_destroy(&memory->regions[i]);
  free(memory->regions);
  *memory = (GlobalMemory){0};
}
