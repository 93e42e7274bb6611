#include "runtime/device_queue.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/clock.h"
#include "runtime/device_graphs.h"

enum { MAX_COMMANDS = 4096, MAX_PARAMETERS = 8 * MAX_COMMANDS, MAX_CHECKS = 1024 };

// What the device writes for the host to read.
typedef struct {
  char value[sizeof(int64_t)];
  char flags[MAX_CHECKS];
  char lasting_flags[QUEUE_LASTING_BYTES];
} Answers;

typedef struct {
  const char *message;
  const char *lasting_flag;  // On the device, or NULL.
} Check;

struct Queue {
  Device *device;
  DeviceStream *stream;
  Pages answers;
  Graphs graphs;
  int command_count, parameter_count, check_count;
  DeviceCommand commands[MAX_COMMANDS];
  uint64_t parameters[MAX_PARAMETERS];
  Check checks[MAX_CHECKS];
};

Queue *queue_create(Device *device, Failure *failure) {
  Queue *queue = calloc(1, sizeof(Queue));
  if (!queue) {
    failure_out_of_memory(failure, 0, "a queue");
    return NULL;
  }
  queue->device = device;
  bool has_stream = !device->methods->stream_create ||
                    (queue->stream = device->methods->stream_create(device, failure)) || failure_blame_device(failure);
  if (has_stream && queue_pin(queue, &queue->answers, sizeof(Answers), "a queue", failure)) return queue;
  queue_destroy(queue);
  return NULL;
}

void queue_destroy(Queue *queue) {
  if (!queue) return;
  queue_unpin(queue, &queue->answers);
  if (queue->stream) queue->device->methods->stream_destroy(queue->device, queue->stream);
  free(queue);
}

bool queue_allocate(Queue *queue, Pages *pages, size_t bytes, const char *purpose, Failure *failure) {
  char *start = device_allocate(queue->device, bytes, purpose, failure);
  *pages = (Pages){start, start ? bytes : 0};
  return start;
}

// A graph may hold more of the memory that it copies than its address.
void queue_free(Queue *queue, Pages *pages) {
  if (!pages->start) return;
  graphs_forget(&queue->graphs, queue->device);
  device_free(queue->device, pages->start);
  *pages = (Pages){0};
}

bool queue_pin(Queue *queue, Pages *pages, size_t bytes, const char *purpose, Failure *failure) {
  Device *device = queue->device;
  char *start = device->methods->pin ? device->methods->pin(device, bytes ? bytes : 1, purpose, failure)
                                     : device_allocate(NULL, bytes, purpose, failure);
  *pages = (Pages){start, start ? bytes : 0};
  return start || failure_blame_device(failure);
}

void queue_unpin(Queue *queue, Pages *pages) {
  if (!pages->start) return;
  Device *device = queue->device;
  graphs_forget(&queue->graphs, device);
  if (device->methods->unpin) {
    device->methods->unpin(device, pages->start);
  } else {
    device_free(NULL, pages->start);
  }
  *pages = (Pages){0};
}

static bool wait_for_stream(Queue *queue, Failure *failure) {
  return !queue->stream || queue->device->methods->synchronize(queue->device, queue->stream, failure);
}

// After a failure of the device, whose answers then mean nothing.
static bool abandon(Queue *queue, Failure *failure) {
  Failure ignored;
  (void)wait_for_stream(queue, &ignored);
  queue->command_count = queue->parameter_count = queue->check_count = 0;
  return failure_blame_device(failure);
}

static bool flush(Queue *queue, Failure *failure) {
  CommandList list = {queue->commands, queue->parameters, queue->command_count, queue->parameter_count};
  queue->command_count = queue->parameter_count = 0;
  return graphs_submit(&queue->graphs, queue->device, queue->stream, list, failure) || abandon(queue, failure);
}

static DeviceCommand *add_command(Queue *queue, DeviceCommandKind kind, int parameter_count, Failure *failure) {
  bool is_full = queue->command_count == MAX_COMMANDS || queue->parameter_count + parameter_count > MAX_PARAMETERS;
  if (is_full && !flush(queue, failure)) return NULL;
  DeviceCommand *command = memset(&queue->commands[queue->command_count++], 0, sizeof(DeviceCommand));
  command->kind = kind;
  queue->parameter_count += parameter_count;
  return command;
}

uint64_t *queue_launch(Queue *queue, DeviceLaunch launch, int64_t blocks, Failure *failure) {
  if (blocks > queue->device->limits.max_grid_blocks) {
    failure_report(failure, "the inputs are too large: a kernel needs %" PRId64 " blocks, and a grid holds %" PRId64,
                   blocks, queue->device->limits.max_grid_blocks);
    return NULL;
  }
  DeviceCommand *command = add_command(queue, COMMAND_LAUNCH, launch.parameter_count, failure);
  if (!command) return NULL;
  uint64_t *parameters = &queue->parameters[queue->parameter_count - launch.parameter_count];
  command->launch = launch;
  command->launch.blocks = (uint32_t)blocks;
  command->launch.parameters = parameters;
  return parameters;
}

// An emulator takes the host's time.
bool queue_measure(Queue *queue, DeviceCounters *counters, Failure *failure) {
  Device *device = queue->device;
  const DeviceCommand *launch = &queue->commands[--queue->command_count];
  if (!flush(queue, failure)) return false;
  int64_t start = clock_nanoseconds();
  if (!device->methods->submit(device, queue->stream, launch, counters, failure)) return abandon(queue, failure);
  if (!queue->stream) counters->nanoseconds += clock_nanoseconds() - start;
  return true;
}

bool queue_copy_located(Queue *queue, DeviceCopy copy, bool is_inward, Failure *failure) {
  bool is_on_device = false;
  if (copy.bytes && copy.runs &&
      !device_locate(queue->device, is_inward ? copy.source : copy.target, &is_on_device, failure))
    return false;
  return queue_copy(queue, is_on_device ? COMMAND_COPY : is_inward ? COMMAND_UPLOAD : COMMAND_DOWNLOAD, copy, failure);
}

bool queue_transfer(Queue *queue, DeviceCommandKind kind, char *target, const char *source, size_t bytes,
                    Failure *failure) {
  // A graph's copy has pitches, and so a limit.
  if (!bytes || bytes > INT32_MAX) return queue_copy(queue, kind, plain_copy(target, source, bytes), failure);
  DeviceCommand *command = add_command(queue, kind, 0, failure);
  if (command) command->copy = plain_copy(target, source, bytes);
  return command;
}

bool queue_copy(Queue *queue, DeviceCommandKind kind, DeviceCopy copy, Failure *failure) {
  if (!copy.bytes || !copy.runs) return true;
  if (copy.target_stride == copy.bytes && copy.source_stride == copy.bytes)
    copy = plain_copy(copy.target, copy.source, copy.bytes * copy.runs);
  Device *device = queue->device;
  return flush(queue, failure) &&
         (device->methods->submit(device, queue->stream, &(DeviceCommand){kind, .copy = copy}, NULL, failure) ||
          abandon(queue, failure));
}

static Answers *answers_of(const Queue *queue) { return (Answers *)queue->answers.start; }

bool queue_check(Queue *queue, const char *flag, bool lasts, const char *message, Failure *failure) {
  if (queue->check_count == MAX_CHECKS && !queue_finish(queue, failure)) return false;
  char *answer = &answers_of(queue)->flags[queue->check_count];
  queue->checks[queue->check_count++] = (Check){message, lasts ? flag : NULL};
  return lasts || queue_transfer(queue, COMMAND_DOWNLOAD, answer, flag, 1, failure);
}

// Sets `*first` to the lowest of them.
static bool read_lasting_flags(Queue *queue, const char **first, Failure *failure) {
  const char *last = *first = NULL;
  for (int i = 0; i < queue->check_count; i++) {
    const char *flag = queue->checks[i].lasting_flag;
    if (flag && (!*first || flag < *first)) *first = flag;
    if (flag && (!last || flag > last)) last = flag;
  }
  assert(last - *first < QUEUE_LASTING_BYTES);
  return !last || queue_transfer(queue, COMMAND_DOWNLOAD, answers_of(queue)->lasting_flags, *first,
                                 (size_t)(last - *first) + 1, failure);
}

bool queue_finish(Queue *queue, Failure *failure) {
  const char *first;
  if (!read_lasting_flags(queue, &first, failure) || !flush(queue, failure)) return false;
  if (!wait_for_stream(queue, failure)) return abandon(queue, failure);
  const Answers *answers = answers_of(queue);
  int count = queue->check_count;
  queue->check_count = 0;
  for (int i = 0; i < count; i++) {
    Check check = queue->checks[i];
    if (!(check.lasting_flag ? answers->lasting_flags[check.lasting_flag - first] : answers->flags[i]))
      return failure_report(failure, "%s", check.message);
  }
  return true;
}

bool queue_read(Queue *queue, void *target, const char *source, size_t bytes, Failure *failure) {
  char *answer = answers_of(queue)->value;
  if (!queue_transfer(queue, COMMAND_DOWNLOAD, answer, source, bytes, failure) || !queue_finish(queue, failure))
    return false;
  memcpy(target, answer, bytes);
  return true;
}
