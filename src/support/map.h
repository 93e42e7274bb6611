// Hash tables in an arena. A zeroed table is empty. None can be iterated, so no output depends on hash order.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "support/arena.h"

typedef struct {
  uint64_t hash;
  const void *key;
  void *value;
} MapEntry;

typedef struct {
  MapEntry *entries;
  size_t count, capacity;
} Map;

typedef bool KeysEqual(const void *stored, const void *sought);

static inline uint64_t hash_combine(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
  return hash ^ (hash >> 29);
}

uint64_t hash_bytes(const void *bytes, size_t count);

// The general form. Keys are borrowed and not NULL; a missing key gives NULL.
void *map_find(const Map *map, uint64_t hash, const void *key, KeysEqual *equal);
void map_insert(Arena *arena, Map *map, uint64_t hash, const void *key, KeysEqual *equal, void *value);

// Keyed by address.
void *map_get(const Map *map, const void *key);
void map_put(Arena *arena, Map *map, const void *key, void *value);

// Keyed by the characters of a string.
void *map_get_named(const Map *map, const char *name);
void map_put_named(Arena *arena, Map *map, const char *name, void *value);
