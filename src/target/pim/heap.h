// Binary heaps in a LIST. `precedes` takes two items and orders them strictly; the first of all is items[0].
#pragma once

#include "support/list.h"

#define HEAP_PUSH(arena, heap, precedes, ...)                                         \
  do {                                                                                \
    LIST_PUSH(arena, heap, __VA_ARGS__);                                              \
    int place = (heap)->count - 1;                                                    \
    __typeof__(*(heap)->items) *items = (heap)->items, added = items[place];          \
    for (; place && precedes(added, items[(place - 1) / 2]); place = (place - 1) / 2) \
      items[place] = items[(place - 1) / 2];                                          \
    items[place] = added;                                                             \
  } while (0)

// The heap is not empty.
#define HEAP_REMOVE_FIRST(heap, precedes)                                      \
  do {                                                                         \
    int count = --(heap)->count, place = 0;                                    \
    __typeof__(*(heap)->items) *items = (heap)->items, last = items[count];    \
    for (int child = 1; child < count; place = child, child = 2 * child + 1) { \
      child += child + 1 < count && precedes(items[child + 1], items[child]);  \
      if (!precedes(items[child], last)) break;                                \
      items[place] = items[child];                                             \
    }                                                                          \
    items[place] = last;                                                       \
  } while (0)
