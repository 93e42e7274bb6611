#include "faults.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/arena.h"
#include "support/integers.h"

static _Atomic int64_t countdowns[] = {[FROM_SYSTEM] = -1, [FROM_ARENAS] = -1}, mapped_pages;
static atomic_bool has_failed;

void faults_arm(Requests requests, int64_t number) { countdowns[requests] = number; }

bool faults_disarm(void) {
  countdowns[FROM_SYSTEM] = countdowns[FROM_ARENAS] = -1;
  return atomic_exchange(&has_failed, false);
}

int64_t faults_mapped_pages(void) { return mapped_pages; }

static bool fails(Requests requests) {
  if (countdowns[requests]--) return false;
  errno = ENOMEM;
  return has_failed = true;
}

static Arena *unless_exhausted(Arena *arena) {
  if (fails(FROM_ARENAS)) longjmp(*arena->on_exhaustion, 1);
  return arena;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names.
#define WRAP(Result, name, ...)      \
  Result __real_##name(__VA_ARGS__); \
  Result __wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t bytes) { return fails(FROM_SYSTEM) ? NULL : __real_malloc(bytes); }
WRAP(void *, calloc, size_t count, size_t size) { return fails(FROM_SYSTEM) ? NULL : __real_calloc(count, size); }
WRAP(void *, realloc, void *block, size_t bytes) { return fails(FROM_SYSTEM) ? NULL : __real_realloc(block, bytes); }
WRAP(char *, strdup, const char *text) { return fails(FROM_SYSTEM) ? NULL : __real_strdup(text); }

WRAP(int, posix_memalign, void **block, size_t alignment, size_t bytes) {
  return fails(FROM_SYSTEM) ? ENOMEM : __real_posix_memalign(block, alignment, bytes);
}

WRAP(void *, mmap, void *address, size_t bytes, int protection, int flags, int descriptor, off_t offset) {
  void *start = fails(FROM_SYSTEM) ? MAP_FAILED : __real_mmap(address, bytes, protection, flags, descriptor, offset);
  if (start != MAP_FAILED) mapped_pages += ceil_divide((int64_t)bytes, getpagesize());
  return start;
}

WRAP(int, munmap, void *start, size_t bytes) {
  mapped_pages -= ceil_divide((int64_t)bytes, getpagesize());
  return __real_munmap(start, bytes);
}

WRAP(void *, arena_allocate, Arena *arena, size_t count, size_t size) {
  return __real_arena_allocate(unless_exhausted(arena), count, size);
}

WRAP(void *, arena_copy, Arena *arena, const void *items, size_t count, size_t size) {
  return __real_arena_copy(unless_exhausted(arena), items, count, size);
}

char *__wrap_arena_format(Arena *arena, const char *format, ...) {
  unless_exhausted(arena);
  va_list arguments;
  va_start(arguments, format);
  char *text = arena_format_list(arena, format, arguments);
  va_end(arguments);
  return text;
}
// NOLINTEND(bugprone-reserved-identifier)
