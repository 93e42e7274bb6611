// The owner of a device, and of the blocks of its memory that outputs live in. It lasts until its creator and every
// block have let go of it. Allocating on a GPU takes as long as a whole run, so blocks are used again: but only after
// all work on the device has finished, because whoever had one may still have kernels reading it. Any thread may call.
#pragma once

#include "runtime/device.h"

typedef struct Heap Heap;

typedef struct HeapBlock {
  char *data;
  size_t bytes;
  Heap *heap;
  struct HeapBlock *next;
} HeapBlock;

// Takes over the device, also if it fails. NULL if there is no memory.
Heap *heap_create(Device *device);
// Accepts NULL.
void heap_release(Heap *heap);

// NULL on failure.
HeapBlock *heap_allocate(Heap *heap, size_t bytes, const char *purpose, Failure *failure);
void heap_free(HeapBlock *block);
