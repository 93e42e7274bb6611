// A structure and all that it points to, as one block of bytes that works at any address: pointers become offsets, and
// a bitmap says where they lie. Only taking a snapshot needs to know the types. They are stored as they are in memory,
// so a snapshot is only for the build that took it, and restoring one trusts it.
#pragma once

#include "support/mapped_file.h"

typedef struct Snapshot Snapshot;

// Names every pointer in `root` and in what those lead to, and changes nothing else. It is called more than once.
typedef void SnapshotVisitor(Snapshot *snapshot, void *root);

Bytes snapshot_take(Arena *arena, const void *root, size_t root_bytes, SnapshotVisitor *visit);
// The root of a copy in `arena`.
void *snapshot_restore(Arena *arena, Bytes bytes);
// The block as words, for restoring it in some other way. One that is a pointer holds its offset from the first.
size_t snapshot_word_count(Bytes bytes);
bool snapshot_is_pointer(Bytes bytes, size_t word);

// For visitors, given the address of a pointer, which may be NULL. The first returns the items, to be visited in turn.
void *snapshot_array(Snapshot *snapshot, const void *pointer, size_t bytes);
void snapshot_text(Snapshot *snapshot, const char *const *text);
// Has the pointer lead to one of the items that snapshot_array returned, or be NULL.
void snapshot_point(Snapshot *snapshot, const void *pointer, const void *item);

#define SNAPSHOT_ARRAY(snapshot, items, count) snapshot_array(snapshot, &(items), (size_t)(count) * sizeof(*(items)))
// Stops the build when a type grows, for its visitor may then have a pointer to learn of.
#define SNAPSHOT_KNOWS(Type, bytes) _Static_assert(sizeof(Type) == (bytes), "visit any new pointer in " #Type)
