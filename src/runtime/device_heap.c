#include "runtime/device_heap.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

struct Heap {
  Device *device;
  atomic_int user_count;
  // Freeing takes no lock, so that a forked child cannot wait for one.
  HeapBlock *_Atomic freed;
  pthread_mutex_t lock;
  HeapBlock *idle;  // Those that no work uses.
};

Heap *heap_create(Device *device) {
  Heap *heap = malloc(sizeof(Heap));
  if (!heap) device->methods->close(device);
  if (heap) *heap = (Heap){device, 1, .lock = PTHREAD_MUTEX_INITIALIZER};
  return heap;
}

static void destroy_blocks(Device *device, HeapBlock *block) {
  while (block) {
    HeapBlock *next = block->next;
    device_free(device, block->data);
    free(block);
    block = next;
  }
}

void heap_release(Heap *heap) {
  if (!heap || --heap->user_count) return;
  Failure ignored;
  if (heap->freed) (void)heap->device->methods->synchronize_all(heap->device, &ignored);
  destroy_blocks(heap->device, heap->freed);
  destroy_blocks(heap->device, heap->idle);
  heap->device->methods->close(heap->device);
  free(heap);
}

// Sizes are rounded up to three significant bits, so that those which creep up still meet blocks of their own size.
static size_t size_class(size_t bytes) {
  size_t step = DEVICE_ALIGNMENT;
  while (step < bytes / 8) step *= 2;
  return bytes > SIZE_MAX - step ? bytes : (bytes + step - 1) / step * step;
}

static HeapBlock *take_idle(Heap *heap, size_t bytes) {
  HeapBlock **link = &heap->idle;
  while (*link && (*link)->bytes != bytes) link = &(*link)->next;
  HeapBlock *block = *link;
  if (block) *link = block->next;
  return block;
}

// The most recently freed come first. So that sizes which have gone out of use do not pile up, the idle blocks are
// destroyed from where they come to more than a constant and twice those just freed.
static bool reclaim(Heap *heap, Failure *failure) {
  enum { SPARE_BYTES = 64 << 20 };
  HeapBlock *freed = atomic_exchange(&heap->freed, NULL), **link = &freed;
  if (!freed) return true;
  bool is_idle = heap->device->methods->synchronize_all(heap->device, failure) || failure_blame_device(failure);
  size_t room = SPARE_BYTES;
  for (; *link; link = &(*link)->next) room += (*link)->bytes;
  for (*link = heap->idle; *link && (*link)->bytes <= room; link = &(*link)->next) room -= (*link)->bytes;
  destroy_blocks(heap->device, *link);
  *link = NULL;
  heap->idle = freed;
  return is_idle;
}

static HeapBlock *create_block(Heap *heap, size_t bytes, const char *purpose, Failure *failure) {
  char *data = device_allocate(heap->device, bytes, purpose, failure);
  if (!data && heap->idle) {
    destroy_blocks(heap->device, heap->idle);
    heap->idle = NULL;
    data = device_allocate(heap->device, bytes, purpose, failure);
  }
  HeapBlock *block = data ? malloc(sizeof(HeapBlock)) : NULL;
  if (block) *block = (HeapBlock){data, bytes, heap, NULL};
  if (block || !data) return block;
  device_free(heap->device, data);
  failure_out_of_memory(failure, 0, purpose);
  return NULL;
}

HeapBlock *heap_allocate(Heap *heap, size_t bytes, const char *purpose, Failure *failure) {
  bytes = size_class(bytes);
  pthread_mutex_lock(&heap->lock);
  HeapBlock *block = take_idle(heap, bytes);
  if (!block && reclaim(heap, failure) && !(block = take_idle(heap, bytes)))
    block = create_block(heap, bytes, purpose, failure);
  pthread_mutex_unlock(&heap->lock);
  if (block) heap->user_count++;
  return block;
}

void heap_free(HeapBlock *block) {
  Heap *heap = block->heap;
  block->next = heap->freed;
  while (!atomic_compare_exchange_weak(&heap->freed, &block->next, block)) {
  }
  heap_release(heap);
}
