// A first visit measures and a second copies, so the block never moves while a visitor holds pointers into it.
#include "support/snapshot.h"

#include <stdalign.h>
#include <string.h>

#include "support/integers.h"

// The bitmap has a word for each group of 64 words, and follows the last group.
enum { GROUP_WORDS = 64, GROUP_BYTES = GROUP_WORDS * sizeof(uintptr_t) };

struct Snapshot {
  char *block;  // NULL while measuring.
  size_t bytes;
  uint64_t *is_pointer;
};

static void *add_items(Snapshot *snapshot, const void *items, size_t bytes) {
  size_t offset = snapshot->bytes;
  snapshot->bytes += (size_t)round_up((int64_t)bytes, alignof(max_align_t));
  return snapshot->block ? memcpy(snapshot->block + offset, items, bytes) : (void *)items;
}

void snapshot_point(Snapshot *snapshot, const void *pointer, const void *item) {
  if (!snapshot->block) return;
  memcpy((void *)pointer, &item, sizeof(item));
  size_t word = (size_t)((const char *)pointer - snapshot->block) / sizeof(uintptr_t);
  if (item) snapshot->is_pointer[word / GROUP_WORDS] |= UINT64_C(1) << word % GROUP_WORDS;
}

void *snapshot_array(Snapshot *snapshot, const void *pointer, size_t bytes) {
  void *items;
  memcpy(&items, pointer, sizeof(items));
  if (items) items = add_items(snapshot, items, bytes);
  snapshot_point(snapshot, pointer, items);
  return items;
}

void snapshot_text(Snapshot *snapshot, const char *const *text) {
  if (*text) snapshot_array(snapshot, text, strlen(*text) + 1);
}

static void move_pointers(char *block, size_t group_count, uintptr_t distance) {
  const uint64_t *is_pointer = (const uint64_t *)(block + group_count * GROUP_BYTES);
  for (size_t group = 0; group < group_count; group++) {
    for (uint64_t rest = is_pointer[group]; rest; rest &= rest - 1) {
      char *place = block + group * GROUP_BYTES + lowest_bit(rest) * sizeof(uintptr_t);
      uintptr_t pointer;
      memcpy(&pointer, place, sizeof(pointer));
      pointer += distance;
      memcpy(place, &pointer, sizeof(pointer));
    }
  }
}

Bytes snapshot_take(Arena *arena, const void *root, size_t root_bytes, SnapshotVisitor *visit) {
  Snapshot measured = {0};
  visit(&measured, add_items(&measured, root, root_bytes));
  size_t group_count = (size_t)ceil_divide((int64_t)measured.bytes, GROUP_BYTES);
  size_t bytes = group_count * (GROUP_BYTES + sizeof(uint64_t));
  char *block = NEW_ARRAY(arena, char, bytes);
  Snapshot snapshot = {.block = block, .is_pointer = (uint64_t *)(block + group_count * GROUP_BYTES)};
  visit(&snapshot, add_items(&snapshot, root, root_bytes));
  move_pointers(block, group_count, -(uintptr_t)block);
  return (Bytes){.data = block, .size = bytes};
}

size_t snapshot_word_count(Bytes bytes) { return bytes.size / (GROUP_BYTES + sizeof(uint64_t)) * GROUP_WORDS; }

bool snapshot_is_pointer(Bytes bytes, size_t word) {
  const uint64_t *is_pointer = (const uint64_t *)bytes.data + snapshot_word_count(bytes);
  return is_pointer[word / GROUP_WORDS] >> word % GROUP_WORDS & 1;
}

void *snapshot_restore(Arena *arena, Bytes bytes) {
  char *block = COPY_ARRAY(arena, char, bytes.data, bytes.size);
  move_pointers(block, snapshot_word_count(bytes) / GROUP_WORDS, (uintptr_t)block);
  return block;
}
