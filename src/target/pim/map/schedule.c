// List scheduling against the cost model: whenever a core is free, it takes the ready tasks with the longest way to go.
#include "target/pim/map/schedule.h"

#include <math.h>

#include "support/integers.h"
#include "target/pim/heap.h"

typedef struct {
  double key;
  int value;
} Entry;

// Least key first, and of equal keys the least value.
typedef LIST(Entry) Heap;

static bool precedes(Entry a, Entry b) { return a.key != b.key ? a.key < b.key : a.value < b.value; }

static void heap_push(Arena *arena, Heap *heap, Entry entry) { HEAP_PUSH(arena, heap, precedes, entry); }

static Entry heap_pop(Heap *heap) {
  Entry first = heap->items[0];
  HEAP_REMOVE_FIRST(heap, precedes);
  return first;
}

// The slots behind the passes are for the loads and additions that go with them.
int passes_in_flight(const Chip *chip) {
  return (int)max_of(chip->reorder_slots * 3 / 4, min_of(chip->reorder_slots, 2));
}

typedef struct {
  Heap products, outputs;
  bool is_busy;
} CoreQueue;

typedef struct {
  Arena *arena;
  TaskList tasks;
  double pass_time;
  int width;
  double *remaining, *ready_at;
  int *waiting;
  CoreQueue *queues;
  Heap events;  // A task that becomes ready, or as ~core a core that may start something.
  BatchList batches;
} Scheduler;

static double batch_time(const Scheduler *scheduler, int count, const int *members) {
  int64_t longest = 0, total = 0;
  double time = 0;
  for (int i = 0; i < count; i++) {
    const Task *task = &scheduler->tasks.items[members[i]];
    longest = max_of(longest, task->passes);
    total += (int64_t)task->passes * task->node->replicas.count;
    time += task->vector_time;
  }
  return time + scheduler->pass_time * (double)max_of(longest, ceil_divide(total, scheduler->width));
}

static void take_batch(Scheduler *scheduler, CoreQueue *queue, Batch *batch) {
  // With passes in flight together, each output that is done first may let another product join them.
  bool takes_output =
      !queue->products.count ||
      (queue->outputs.count && (scheduler->width > 1 || precedes(queue->outputs.items[0], queue->products.items[0])));
  Heap *heap = takes_output ? &queue->outputs : &queue->products;
  int passes = 0;
  do {
    LIST_PUSH(scheduler->arena, &batch->tasks, heap_pop(heap).value);
    passes += scheduler->tasks.items[batch->tasks.items[batch->tasks.count - 1]].node->replicas.count;
  } while (!takes_output && heap->count && passes < scheduler->width);
  batch->time = batch_time(scheduler, batch->tasks.count, batch->tasks.items);
}

static void start_batch(Scheduler *scheduler, int core, double now) {
  CoreQueue *queue = &scheduler->queues[core];
  queue->is_busy = queue->products.count || queue->outputs.count;
  if (!queue->is_busy) return;
  Batch batch = {.core = core};
  take_batch(scheduler, queue, &batch);
  LIST_PUSH(scheduler->arena, &scheduler->batches, batch);
  FOR_EACH (task, batch.tasks) {
    FOR_EACH (next, scheduler->tasks.items[task].after) {
      scheduler->ready_at[next] = fmax(scheduler->ready_at[next], now + batch.time);
      if (--scheduler->waiting[next] == 0)
        heap_push(scheduler->arena, &scheduler->events, (Entry){scheduler->ready_at[next], next});
    }
  }
  // A core looks for work just after all that becomes ready at that time.
  heap_push(scheduler->arena, &scheduler->events, (Entry){nextafter(now + batch.time, INFINITY), ~core});
}

static void make_ready(Scheduler *scheduler, int task, double now) {
  int core = scheduler->tasks.items[task].node->core;
  CoreQueue *queue = &scheduler->queues[core];
  heap_push(scheduler->arena, task_is_product(&scheduler->tasks.items[task]) ? &queue->products : &queue->outputs,
            (Entry){-scheduler->remaining[task], task});
  if (!queue->is_busy) heap_push(scheduler->arena, &scheduler->events, (Entry){nextafter(now, INFINITY), ~core});
  queue->is_busy = true;
}

BatchList schedule_tasks(Arena *arena, const Hardware *hardware, TaskList tasks) {
  Scheduler scheduler = {arena,
                         tasks,
                         pass_time(hardware),
                         passes_in_flight(hardware->chip),
                         NEW_ARRAY(arena, double, tasks.count),
                         NEW_ARRAY(arena, double, tasks.count),
                         NEW_ARRAY(arena, int, tasks.count),
                         NEW_ARRAY(arena, CoreQueue, hardware->chip->core_count),
                         {0},
                         {0}};
  for (int task = tasks.count; task-- > 0;) {
    FOR_EACH (next, tasks.items[task].after)
      scheduler.remaining[task] = fmax(scheduler.remaining[task], scheduler.remaining[next]);
    scheduler.remaining[task] += batch_time(&scheduler, 1, &task);
    scheduler.waiting[task] = tasks.items[task].before.count;
    if (!scheduler.waiting[task]) heap_push(arena, &scheduler.events, (Entry){0, task});
  }
  while (scheduler.events.count) {
    Entry event = heap_pop(&scheduler.events);
    if (event.value < 0)
      start_batch(&scheduler, ~event.value, event.key);
    else
      make_ready(&scheduler, event.value, event.key);
  }
  return scheduler.batches;
}

double schedule_round_time(Arena *arena, const Hardware *hardware, TaskList tasks, BatchList batches, int rounds) {
  int core_count = hardware->chip->core_count;
  double *done_at = NEW_ARRAY(arena, double, tasks.count), *free_at = NEW_ARRAY(arena, double, core_count),
         *released_at = NEW_ARRAY(arena, double, core_count);
  double *ended_at = NEW_ARRAY(arena, double, core_count), longest = 0;
  for (int round = 0; round < rounds; round++) {
    FOR_EACH (batch, batches) {
      double *time = &free_at[batch.core];
      FOR_EACH (task, batch.tasks)
        FOR_EACH (earlier, tasks.items[task].before) *time = fmax(*time, done_at[earlier]);
      *time += batch.time;
      FOR_EACH (task, batch.tasks) {
        done_at[task] = *time;
        FOR_EACH (earlier, tasks.items[task].before) {
          int source = tasks.items[earlier].node->core;
          released_at[source] = fmax(released_at[source], *time);
        }
      }
    }
    // A core starts its next round once all that it wrote has been read.
    longest = 0;
    for (int core = 0; core < core_count; core++) {
      free_at[core] = fmax(free_at[core], released_at[core]);
      longest = fmax(longest, free_at[core] - ended_at[core]);
      ended_at[core] = free_at[core];
    }
  }
  return longest;
}
