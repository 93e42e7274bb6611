#include "support/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "support/format.h"

enum { CHUNK_BYTES = 64 << 10, ALIGNMENT = alignof(max_align_t) };

struct ArenaChunk {
  ArenaChunk *previous;
  alignas(ALIGNMENT) char bytes[];
};

static char *add_chunk(Arena *arena, size_t bytes) {
  ArenaChunk *chunk = calloc(1, sizeof(ArenaChunk) + bytes);
  if (!chunk) longjmp(*arena->on_exhaustion, 1);
  chunk->previous = arena->chunks;
  arena->chunks = chunk;
  return chunk->bytes;
}

void *arena_allocate(Arena *arena, size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2) longjmp(*arena->on_exhaustion, 1);
  bytes = bytes ? (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT : ALIGNMENT;
  if (bytes > CHUNK_BYTES / 4) return add_chunk(arena, bytes);
  if (!arena->next || bytes > (size_t)(arena->end - arena->next)) {
    arena->next = add_chunk(arena, CHUNK_BYTES);
    arena->end = arena->next + CHUNK_BYTES;
  }
  char *result = arena->next;
  arena->next += bytes;
  return result;
}

void *arena_copy(Arena *arena, const void *items, size_t count, size_t size) {
  void *copy = arena_allocate(arena, count, size);
  if (count) memcpy(copy, items, count * size);
  return copy;
}

char *arena_format_list(Arena *arena, const char *format, va_list arguments) {
  char short_text[256];
  va_list copy;
  va_copy(copy, arguments);
  size_t bytes = format_list(short_text, sizeof(short_text), format, copy) + 1;
  va_end(copy);
  char *text = arena_allocate(arena, bytes + 1, 1);
  if (bytes <= sizeof(short_text)) return memcpy(text, short_text, bytes);
  format_list(text, bytes, format, arguments);
  return text;
}

char *arena_format(Arena *arena, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text = arena_format_list(arena, format, arguments);
  va_end(arguments);
  return text;
}

void arena_rewind(Arena *arena, Arena mark) {
  while (arena->chunks != mark.chunks) {
    ArenaChunk *previous = arena->chunks->previous;
    free(arena->chunks);
    arena->chunks = previous;
  }
  if (mark.next) memset(mark.next, 0, (size_t)((arena->end == mark.end ? arena->next : mark.end) - mark.next));
  arena->next = mark.next;
  arena->end = mark.end;
}

void arena_release(Arena *arena) { arena_rewind(arena, (Arena){0}); }
