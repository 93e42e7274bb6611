// Memory straight from the system. Large blocks ask for huge pages, without which streaming through weights and
// activations spends much of its time on TLB misses.
#pragma once

#include <stdbool.h>

#include "support/arena.h"

// No two buffers share a cache line, and the widest vector is aligned.
enum { BUFFER_ALIGNMENT = 64 };

// Zeroed means none.
typedef struct {
  char *start;
  size_t bytes;
} Pages;

size_t pages_round_up(size_t bytes);

// At least `bytes` of zeros, and at least one page.
MUST_USE bool pages_create(Pages *pages, size_t bytes);
void pages_destroy(Pages *pages);

// Takes every page that a range of a read-only file mapping touches out of memory. It stays readable.
void pages_drop_mapped(const void *start, size_t bytes);
// Whether a program's constant lies in such a mapping. It does not if the program has unpacked itself.
bool pages_are_of_file(const void *address);

// Uninitialised memory for a tensor, to be freed with `free`; NULL only on failure.
void *tensor_allocate(size_t bytes);
