#include "runtime/workspace.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/pool.h"
#include "support/integers.h"

// Scratch areas lie on separate pages, because hardware prefetchers run on to the end of a page.
enum { PREFETCH_PAGE_BYTES = 4096 };

static int growth_count(const Plan *plan) { return plan->signature.output_count + plan->growing_region_count; }

// Sizes saturate, and nothing that large can be allocated.
static int64_t multiple_of(int64_t unit, int64_t bytes) { return saturating_multiply(ceil_divide(bytes, unit), unit); }
static int64_t end_of(int64_t start, int64_t bytes) {
  return saturating_add(start, multiple_of(BUFFER_ALIGNMENT, bytes));
}
static int64_t whole_pages(int64_t bytes) { return multiple_of(PREFETCH_PAGE_BYTES, bytes); }

// The aligned start of `room`, or NULL if it is too small.
static char *take(Pages *room, size_t bytes) {
  size_t lead = -(uintptr_t)room->start % BUFFER_ALIGNMENT;
  if (lead > room->bytes || bytes > room->bytes - lead) return NULL;
  char *start = room->start + lead;
  *room = (Pages){start + bytes, room->bytes - lead - bytes};
  return start;
}

// `generous` bytes if that is more and they can be had.
static bool create_memory(Workspace *workspace, Pages *pages, size_t bytes, size_t generous, const char *purpose,
                          Failure *failure) {
  if (generous > bytes && create_memory(workspace, pages, generous, 0, purpose, failure)) return true;
  if (workspace->queue) return queue_allocate(workspace->queue, pages, bytes, purpose, failure);
  if (!workspace->lent.start) return pages_create(pages, bytes) || failure_out_of_memory(failure, bytes, purpose);
  *pages = (Pages){take(&workspace->lent, bytes), bytes};
  if (!pages->start) failure_out_of_memory(failure, bytes, purpose);
  return pages->start;
}

static void destroy_memory(Workspace *workspace, Pages *pages) {
  if (workspace->queue) {
    queue_free(workspace->queue, pages);
  } else if (!workspace->lent.start) {
    pages_destroy(pages);
  }
}

// Of the arrays that follow a workspace in its block. Each is aligned, so that what a launch writes shares no cache
// line with what the workers keep reading.
typedef struct {
  int64_t shapes, slots, regions, arguments, symbols, growths, end;
} Offsets;

static Offsets offsets_for(const Plan *plan) {
  const Signature *signature = &plan->signature;
  int64_t region_count = REGION_PORTS + signature->input_count + growth_count(plan);
  Offsets at = {.shapes = end_of(0, sizeof(Workspace))};
  at.slots = end_of(at.shapes, signature->input_count * sizeof(TensorShape));
  at.regions = end_of(at.slots, signature->sizes.slot_count * sizeof(int64_t));
  at.arguments = end_of(at.regions, region_count * sizeof(char *));
  at.symbols = end_of(at.arguments, plan->max_argument_count * sizeof(char *));
  at.growths = end_of(at.symbols, signature->sizes.slot_count * sizeof(int64_t));
  at.end = end_of(at.growths, growth_count(plan) * sizeof(Growth));
  return at;
}

static Workspace *lay_out(char *block, const Plan *plan, int threads, Ports *ports) {
  const Signature *signature = &plan->signature;
  Offsets at = offsets_for(plan);
  Workspace *workspace = memset(block, 0, (size_t)at.end);
  workspace->plan = plan;
  workspace->threads = (int)min_of(threads, POOL_MAX_THREADS);
  workspace->shapes = (TensorShape *)(block + at.shapes);
  workspace->slots =
      memcpy(block + at.slots, signature->sizes.initial_slots, signature->sizes.slot_count * sizeof(int64_t));
  workspace->regions = (char **)(block + at.regions);
  workspace->arguments = (char **)(block + at.arguments);
  workspace->symbols = (int64_t *)(block + at.symbols);
  workspace->growths = (Growth *)(block + at.growths);
  workspace->ports = ports;
  workspace->inputs = ports ? ports->tensors : workspace->regions + REGION_PORTS;
  workspace->outputs = workspace->inputs + signature->input_count;
  return workspace;
}

Workspace *workspace_create(const Plan *plan, int threads) {
  char *block = tensor_allocate((size_t)offsets_for(plan).end);
  Ports *ports = block && plan->device ? ports_create(plan) : NULL;
  if (block && (ports || !plan->device)) return lay_out(block, plan, threads, ports);
  free(block);
  return NULL;
}

Workspace *workspace_create_in(const Plan *plan, Pages memory) {
  Workspace *workspace = lay_out(take(&memory, (size_t)offsets_for(plan).end), plan, 1, NULL);
  workspace->lent = memory;
  return workspace;
}

size_t workspace_lent_bytes(const Plan *plan, const int64_t *slots) {
  int64_t shared = whole_pages(slots[plan->workspace_bytes]), scratch = whole_pages(slots[plan->scratch_bytes]);
  return (size_t)saturating_add(BUFFER_ALIGNMENT + offsets_for(plan).end, saturating_add(shared, scratch));
}

void workspace_destroy(Workspace *workspace) {
  if (!workspace) return;
  destroy_memory(workspace, &workspace->memory);
  destroy_memory(workspace, &workspace->grown_scratch);
  for (int i = 0; i < growth_count(workspace->plan); i++) destroy_memory(workspace, &workspace->growths[i].pages);
  ports_destroy(workspace->ports, workspace->queue);
  if (workspace->ports) queue_destroy(workspace->queue);
  free(workspace);
}

bool workspace_bind(Workspace *workspace, Failure *failure) {
  const Signature *signature = &workspace->plan->signature;
  if (workspace->is_bound && signature_matches(signature, workspace->shapes, workspace->slots)) return true;
  if (workspace->ports && !workspace->queue && !(workspace->queue = queue_create(workspace->plan->device, failure)))
    return false;
  workspace->is_bound = signature_bind(signature, workspace->shapes, workspace->slots, failure);
  return workspace->is_bound;
}

static bool reserve(Workspace *workspace, int64_t bytes, Failure *failure) {
  if (workspace->memory.start && (size_t)bytes <= workspace->memory.bytes) return true;
  // Sizes that creep up, as a decoder's do, would otherwise fault in fresh memory on every run.
  size_t generous = workspace->memory.bytes + workspace->memory.bytes / 4;
  destroy_memory(workspace, &workspace->memory);
  return create_memory(workspace, &workspace->memory, (size_t)bytes, generous, "intermediate tensors", failure);
}

bool workspace_place(Workspace *workspace, Failure *failure) {
  const Plan *plan = workspace->plan;
  const Signature *signature = &plan->signature;
  const int64_t *slots = workspace->slots;
  char **inputs = workspace->regions + REGION_PORTS, **outputs = inputs + signature->input_count;
  if (workspace->ports && !ports_place(workspace->ports, workspace->queue, slots, inputs, failure)) return false;
  int64_t planned = end_of(0, slots[plan->workspace_bytes]), shared = planned;
  for (int i = 0; i < signature->output_count; i++) {
    if (!outputs[i] && !signature->outputs[i].is_late) shared = end_of(shared, slots[signature->outputs[i].bytes]);
  }
  int64_t scratch_start = whole_pages(shared), stride = whole_pages(slots[plan->scratch_bytes]);
  if (!reserve(workspace, saturating_add(scratch_start, saturating_multiply(stride, workspace->threads)), failure))
    return false;

  char *memory = workspace->memory.start;
  workspace->regions[REGION_WEIGHTS] = (char *)plan->weights;
  workspace->regions[REGION_WORKSPACE] = memory;
  workspace->scratch = memory + scratch_start;
  workspace->scratch_stride = stride;
  for (int i = 0; i < signature->input_count; i++) {
    if (!inputs[i]) inputs[i] = memory;
  }
  for (int i = 0; i < signature->output_count; i++) {
    if (outputs[i] || signature->outputs[i].is_late) continue;
    outputs[i] = memory + planned;
    planned = end_of(planned, slots[signature->outputs[i].bytes]);
  }
  return true;
}

static bool copy_pages(const Workspace *workspace, char *target, Pages source, Failure *failure) {
  Queue *queue = workspace->queue;
  if (queue) {
    return queue_copy(queue, COMMAND_COPY, plain_copy(target, source.start, source.bytes), failure) &&
           queue_finish(queue, failure);
  }
  memcpy(target, source.start, source.bytes);
  return true;
}

// Growing by half each time copies no more than three times the final size.
static bool grow_pages(Workspace *workspace, Pages *pages, size_t bytes, const char *purpose, Failure *failure) {
  if (pages->start && bytes <= pages->bytes) return true;
  Pages grown = {0};
  if (!create_memory(workspace, &grown, bytes, pages->bytes + pages->bytes / 2, purpose, failure)) return false;
  bool is_kept = !pages->start || copy_pages(workspace, grown.start, *pages, failure);
  destroy_memory(workspace, pages);
  *pages = grown;
  return is_kept;
}

bool workspace_grow(Workspace *workspace, int region, size_t bytes, const char *purpose, Failure *failure) {
  const Signature *signature = &workspace->plan->signature;
  int number = region - REGION_PORTS - signature->input_count;
  Growth *growth = &workspace->growths[number];
  char **address = &workspace->regions[region];
  if (growth->owner == OWNER_WORKSPACE) {
    if (!grow_pages(workspace, &growth->pages, bytes, purpose, failure)) return false;
    *address = growth->pages.start;
    return true;
  }
  if (*address && bytes <= growth->room_bytes) return true;
  if (growth->owner == OWNER_CALLER)
    return report_short_output(failure, signature->outputs[number].name, bytes, growth->room_bytes);
  char *grown = tensor_allocate(bytes);
  if (!grown) return failure_out_of_memory(failure, bytes, purpose);
  if (*address) memcpy(grown, *address, growth->room_bytes);
  free(*address);
  *address = grown;
  growth->room_bytes = bytes;
  return true;
}

bool workspace_grow_scratch(Workspace *workspace, size_t bytes, const char *purpose, Failure *failure) {
  if (bytes <= workspace->scratch_stride) return true;
  int64_t stride = whole_pages((int64_t)bytes), total = saturating_multiply(stride, workspace->threads);
  if (!grow_pages(workspace, &workspace->grown_scratch, (size_t)total, purpose, failure)) return false;
  workspace->scratch = workspace->grown_scratch.start;
  workspace->scratch_stride = stride;
  return true;
}

bool workspace_read_output(const Workspace *workspace, int output, char *target, Failure *failure) {
  const char *source = workspace_output_region(workspace, output);
  size_t bytes = (size_t)workspace->slots[workspace->plan->signature.outputs[output].bytes];
  Queue *queue = workspace->queue;
  if (queue)
    return queue_copy_located(queue, plain_copy(target, source, bytes), false, failure) && queue_finish(queue, failure);
  memcpy(target, source, bytes);
  return true;
}
