// Triton's way of writing layouts, read as a tree: `#ttg.blocked<{order = [1, 0], ...}>`, aliases, and the tensor and
// memdesc types around them. Only the first mistake is reported; after it, every function here gives empty results.
#pragma once

#include <jansson.h>

#include "../console.h"
#include "tegula/layout.h"

typedef struct {
  const char *name, *text;  // A file's path or "<layout 2>", and all of its text.
  const char *at;
} Place;

typedef enum { NODE_NUMBER, NODE_LIST, NODE_NAME, NODE_ENCODING, NODE_TYPE } NodeKind;

typedef struct Node {
  NodeKind kind;
  Place place;
  const char *key;            // Of an encoding's field.
  const char *word;           // A name, an encoding without its dialect, or a type's element.
  int64_t number;             // Or the bits of a type's element.
  tegula_layout_axes shape;   // Of a type.
  tegula_layout_axes whole;   // Of the allocation that a memdesc is a part of, if it says.
  struct Node *first, *next;  // A list's items, an encoding's fields, or a type's encoding.
} Node;

typedef struct Owned Owned;

// Zeroed at first. It owns the nodes and whatever else it is given, and borrows the texts.
typedef struct {
  json_t *aliases;  // From a name to its number among `values`.
  Place *values;
  size_t value_count;
  Owned *owned;
  bool has_failed;
} Reader;

void *reader_own(Reader *reader, void *object, void (*destroy)(void *object));
// Frees what it owns, and starts afresh with the same aliases.
void reader_reset(Reader *reader);
void reader_release(Reader *reader);
// Shows the place. Always returns NULL.
void *reader_fail(Reader *reader, Place place, const char *format, ...) PRINTF_LIKE(3, 4);

// Notes each `#name =` from `start` up to `end`. A later one replaces an earlier, and none is read until it is used.
void reader_note_aliases(Reader *reader, Place start, const char *end);
// The value at `place`, which moves past it.
Node *read_value(Reader *reader, Place *place);
// The last of the values and definitions that make up a whole text.
Node *read_last_value(Reader *reader, Place place);
// Follows aliases to an encoding.
Node *read_encoding(Reader *reader, Node *node);

// The bits that an element such as f16, i1 or f8E4M3FN takes in memory; 0 if it is unknown.
int element_bits(const char *type);
