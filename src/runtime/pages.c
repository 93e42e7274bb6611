#include "runtime/pages.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HUGE_PAGE_BYTES = 2 << 20 };

static size_t align_up(size_t bytes, size_t alignment) { return (bytes + alignment - 1) & ~(alignment - 1); }
static size_t bytes_into_page(const void *address) { return (uintptr_t)address & ((size_t)getpagesize() - 1); }

size_t pages_round_up(size_t bytes) { return align_up(bytes, (size_t)getpagesize()); }

static char *map_zeros(size_t bytes) {
  char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return start == MAP_FAILED ? NULL : start;
}

// Maps one huge page too many, and trims both ends to align the rest.
static char *map_huge_zeros(size_t bytes) {
  char *mapping = map_zeros(bytes + HUGE_PAGE_BYTES);
  if (!mapping) return NULL;
  size_t lead = align_up((uintptr_t)mapping, HUGE_PAGE_BYTES) - (uintptr_t)mapping;
  if (lead) munmap(mapping, lead);
  munmap(mapping + lead + bytes, HUGE_PAGE_BYTES - lead);
  madvise(mapping + lead, bytes, MADV_HUGEPAGE);
  return mapping + lead;
}

bool pages_create(Pages *pages, size_t bytes) {
  *pages = (Pages){0};
  if (bytes > SIZE_MAX / 2) return false;
  bool is_huge = bytes >= HUGE_PAGE_BYTES / 2;
  bytes = is_huge ? align_up(bytes, HUGE_PAGE_BYTES) : pages_round_up(bytes ? bytes : 1);
  char *start = is_huge ? map_huge_zeros(bytes) : map_zeros(bytes);
  if (start) *pages = (Pages){start, bytes};
  return start;
}

void pages_destroy(Pages *pages) {
  if (pages->start) munmap(pages->start, pages->bytes);
  *pages = (Pages){0};
}

static bool advise(const void *start, size_t bytes, int advice) {
  size_t lead = bytes_into_page(start);
  return !madvise((char *)start - lead, lead + bytes, advice);
}

void pages_drop_mapped(const void *start, size_t bytes) {
  if (bytes) advise(start, bytes, MADV_DONTNEED);
}

// Only anonymous memory takes this advice.
bool pages_are_of_file(const void *address) {
  bool is_anonymous = advise(address, 1, MADV_WIPEONFORK);
  if (is_anonymous) advise(address, 1, MADV_KEEPONFORK);
  return !is_anonymous && errno == EINVAL;
}

void *tensor_allocate(size_t bytes) {
  void *memory = NULL;
  if (posix_memalign(&memory, BUFFER_ALIGNMENT, bytes ? bytes : 1)) return NULL;
  if (bytes >= (size_t)2 * HUGE_PAGE_BYTES) advise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}
