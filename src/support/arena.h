// Bump allocation for objects that die together. Memory is zeroed and never NULL: exhaustion unwinds through
// `on_exhaustion` to the public entry point, which reports it.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_index, first_index) __attribute__((format(printf, format_index, first_index)))

typedef struct ArenaChunk ArenaChunk;

typedef struct {
  ArenaChunk *chunks;
  char *next, *end;
  jmp_buf *on_exhaustion;
} Arena;

__attribute__((returns_nonnull)) void *arena_allocate(Arena *arena, size_t count, size_t size);
__attribute__((returns_nonnull)) void *arena_copy(Arena *arena, const void *items, size_t count, size_t size);
char *arena_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
char *arena_format_list(Arena *arena, const char *format, va_list arguments) PRINTF_LIKE(2, 0);
// NULL stays NULL.
static inline const char *arena_copy_text(Arena *arena, const char *text) {
  return text ? arena_format(arena, "%s", text) : NULL;
}
// Frees everything allocated so far. The arena stays usable.
void arena_release(Arena *arena);
// Frees what was allocated since `mark`, a copy of the arena, was taken.
void arena_rewind(Arena *arena, Arena mark);

#define NEW(arena, Type) ((Type *)arena_allocate(arena, 1, sizeof(Type)))
#define NEW_ARRAY(arena, Type, count) ((Type *)arena_allocate(arena, (size_t)(count), sizeof(Type)))
#define COPY_ARRAY(arena, Type, items, count) ((Type *)arena_copy(arena, items, (size_t)(count), sizeof(Type)))
