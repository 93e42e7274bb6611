// One run's way to a device. Commands gather here until the host needs a result, and then go to a stream together, as
// a graph if they have come before. Checks of data wait until then too: a kernel is safe on any data, so the work after
// a failed check is only wasted. One thread at a time may use a queue.
#pragma once

#include "runtime/device.h"
#include "runtime/pages.h"

enum { QUEUE_LASTING_BYTES = 4096 };

typedef struct Queue Queue;

// The device must outlive the queue. NULL on failure.
Queue *queue_create(Device *device, Failure *failure);
// Accepts NULL.
void queue_destroy(Queue *queue);

// Memory on the device, and pinned memory on the host. Nothing may be pending while either is freed. Zeroed is none.
MUST_USE bool queue_allocate(Queue *queue, Pages *pages, size_t bytes, const char *purpose, Failure *failure);
void queue_free(Queue *queue, Pages *pages);
MUST_USE bool queue_pin(Queue *queue, Pages *pages, size_t bytes, const char *purpose, Failure *failure);
void queue_unpin(Queue *queue, Pages *pages);

// Of at least one block. Returns the place for the launch's parameters, which the caller fills at once; NULL on
// failure.
uint64_t *queue_launch(Queue *queue, DeviceLaunch launch, int64_t blocks, Failure *failure);
// Runs the launch that was just queued, alone, and adds its time and events to `counters`.
MUST_USE bool queue_measure(Queue *queue, DeviceCounters *counters, Failure *failure);

// A copy between the queue's own memory on the device and that on the host, which can be part of a graph.
MUST_USE bool queue_transfer(Queue *queue, DeviceCommandKind kind, char *target, const char *source, size_t bytes,
                             Failure *failure);
// A copy to or from any other memory, which may be empty.
MUST_USE bool queue_copy(Queue *queue, DeviceCommandKind kind, DeviceCopy copy, Failure *failure);
// Likewise, where the source of an inward copy, or the target of another, may be on the host or on the device.
MUST_USE bool queue_copy_located(Queue *queue, DeviceCopy copy, bool is_inward, Failure *failure);
static inline DeviceCopy plain_copy(char *target, const char *source, size_t bytes) {
  return (DeviceCopy){target, source, bytes, 1, bytes, bytes};
}

// Has the next `queue_finish` fail with `message` if the byte at `flag` is zero at this point. A flag that `lasts`
// until then is read along with the others that do, which all lie within QUEUE_LASTING_BYTES.
MUST_USE bool queue_check(Queue *queue, const char *flag, bool lasts, const char *message, Failure *failure);
// Finishes, and reads up to 8 bytes.
MUST_USE bool queue_read(Queue *queue, void *target, const char *source, size_t bytes, Failure *failure);
// Waits for all that was queued, and reports the first check that failed. Nothing is pending after a failure either.
MUST_USE bool queue_finish(Queue *queue, Failure *failure);
