#include "support/map.h"

#include <string.h>

uint64_t hash_bytes(const void *bytes, size_t count) {
  uint64_t hash = count;
  for (size_t i = 0; i < count; i += sizeof(uint64_t)) {
    uint64_t word = 0;
    memcpy(&word, (const char *)bytes + i, count - i < sizeof(word) ? count - i : sizeof(word));
    hash = hash_combine(hash, word);
  }
  return hash_combine(hash, 0);
}

static MapEntry *probe(const Map *map, uint64_t hash, const void *key, KeysEqual *equal) {
  for (size_t i = hash;; i++) {
    MapEntry *entry = &map->entries[i & (map->capacity - 1)];
    if (!entry->key || entry->key == key || (equal && entry->hash == hash && equal(entry->key, key))) return entry;
  }
}

static void grow(Arena *arena, Map *map) {
  Map grown = {.count = map->count, .capacity = map->capacity ? 4 * map->capacity : 16};
  grown.entries = NEW_ARRAY(arena, MapEntry, grown.capacity);
  for (size_t i = 0; i < map->capacity; i++) {
    MapEntry entry = map->entries[i];
    if (entry.key) *probe(&grown, entry.hash, entry.key, NULL) = entry;
  }
  *map = grown;
}

void *map_find(const Map *map, uint64_t hash, const void *key, KeysEqual *equal) {
  return map->count ? probe(map, hash, key, equal)->value : NULL;
}

void map_insert(Arena *arena, Map *map, uint64_t hash, const void *key, KeysEqual *equal, void *value) {
  if (4 * map->count >= 3 * map->capacity) grow(arena, map);
  MapEntry *entry = probe(map, hash, key, equal);
  map->count += !entry->key;
  *entry = (MapEntry){hash, key, value};
}

void *map_get(const Map *map, const void *key) { return map_find(map, hash_combine(0, (uintptr_t)key), key, NULL); }

void map_put(Arena *arena, Map *map, const void *key, void *value) {
  map_insert(arena, map, hash_combine(0, (uintptr_t)key), key, NULL, value);
}

static bool names_equal(const void *stored, const void *sought) { return strcmp(stored, sought) == 0; }

void *map_get_named(const Map *map, const char *name) {
  return map_find(map, hash_bytes(name, strlen(name)), name, names_equal);
}

void map_put_named(Arena *arena, Map *map, const char *name, void *value) {
  map_insert(arena, map, hash_bytes(name, strlen(name)), name, names_equal, value);
}
