#include "runtime/workspace.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/pool.h"
#include "support/integers.h"

static int growth_count(const Plan *plan) { return plan->signature.output_count + plan->growing_region_count; }

Workspace *workspace_create(const Plan *plan, int threads) {
  const Signature *signature = &plan->signature;
  size_t slot_count = (size_t)signature->sizes.slot_count;
  size_t region_count = (size_t)REGION_PORTS + signature->input_count + growth_count(plan);
  Workspace *workspace = calloc(1, sizeof(Workspace));
  if (!workspace) return NULL;
  workspace->plan = plan;
  workspace->threads = (int)min_of(threads, POOL_MAX_THREADS);
  // Each array is aligned, so that what a launch writes shares no cache line with what the workers keep reading.
  workspace->shapes = tensor_allocate(signature->input_count * sizeof(TensorShape));
  workspace->slots = tensor_allocate(slot_count * sizeof(int64_t));
  workspace->regions = tensor_allocate(region_count * sizeof(char *));
  workspace->arguments = tensor_allocate(plan->max_argument_count * sizeof(char *));
  workspace->symbols = tensor_allocate(slot_count * sizeof(int64_t));
  workspace->growths = calloc((size_t)growth_count(plan) + 1, sizeof(Growth));
  if (!workspace->growths || !workspace->shapes || !workspace->slots || !workspace->regions || !workspace->arguments ||
      !workspace->symbols) {
    workspace_destroy(workspace);
    return NULL;
  }
  memcpy(workspace->slots, signature->sizes.initial_slots, slot_count * sizeof(int64_t));
  workspace->inputs = workspace->regions + REGION_PORTS;
  workspace->outputs = workspace->inputs + signature->input_count;
  return workspace;
}

void workspace_destroy(Workspace *workspace) {
  if (!workspace) return;
  pages_destroy(&workspace->memory);
  pages_destroy(&workspace->grown_scratch);
  for (int i = 0; workspace->growths && i < growth_count(workspace->plan); i++)
    pages_destroy(&workspace->growths[i].pages);
  free(workspace->growths);
  free(workspace->shapes);
  free(workspace->slots);
  free(workspace->regions);
  free(workspace->arguments);
  free(workspace->symbols);
  free(workspace);
}

bool workspace_bind(Workspace *workspace, Failure *failure) {
  const Signature *signature = &workspace->plan->signature;
  if (workspace->is_bound && signature_matches(signature, workspace->shapes, workspace->slots)) return true;
  workspace->is_bound = signature_bind(signature, workspace->shapes, workspace->slots, failure);
  return workspace->is_bound;
}

// Sizes saturate, and nothing that large can be allocated.
static int64_t end_of(int64_t start, int64_t bytes) {
  return saturating_add(start, saturating_multiply(ceil_divide(bytes, BUFFER_ALIGNMENT), BUFFER_ALIGNMENT));
}

static bool reserve(Workspace *workspace, int64_t bytes, Failure *failure) {
  if (workspace->memory.start && (size_t)bytes <= workspace->memory.bytes) return true;
  // Sizes that creep up, as a decoder's do, would otherwise fault in fresh memory on every run.
  size_t generous = workspace->memory.bytes + workspace->memory.bytes / 4;
  pages_destroy(&workspace->memory);
  if (generous > (size_t)bytes && pages_create(&workspace->memory, generous)) return true;
  return pages_create(&workspace->memory, (size_t)bytes) ||
         failure_out_of_memory(failure, (size_t)bytes, "intermediate tensors");
}

bool workspace_place(Workspace *workspace, Failure *failure) {
  const Plan *plan = workspace->plan;
  const Signature *signature = &plan->signature;
  const int64_t *slots = workspace->slots;
  int64_t planned = end_of(0, slots[plan->workspace_bytes]), shared = planned;
  for (int i = 0; i < signature->output_count; i++) {
    if (!workspace->outputs[i] && !signature->outputs[i].is_late)
      shared = end_of(shared, slots[signature->outputs[i].bytes]);
  }
  // Scratch areas lie on separate pages, because hardware prefetchers run on to the end of a page.
  size_t scratch_start = pages_round_up((size_t)shared), stride = pages_round_up((size_t)slots[plan->scratch_bytes]);
  int64_t total = INT64_MAX;
  if (scratch_start < INT64_MAX && stride < INT64_MAX) {
    total = saturating_add((int64_t)scratch_start, saturating_multiply((int64_t)stride, workspace->threads));
  }
  if (!reserve(workspace, total, failure)) return false;

  char *memory = workspace->memory.start;
  workspace->regions[REGION_WEIGHTS] = (char *)plan->weights;
  workspace->regions[REGION_WORKSPACE] = memory;
  workspace->scratch = memory + scratch_start;
  workspace->scratch_stride = stride;
  for (int i = 0; i < signature->input_count; i++) {
    if (!workspace->inputs[i]) workspace->inputs[i] = memory;
  }
  for (int i = 0; i < signature->output_count; i++) {
    if (workspace->outputs[i] || signature->outputs[i].is_late) continue;
    workspace->outputs[i] = memory + planned;
    planned = end_of(planned, slots[signature->outputs[i].bytes]);
  }
  return true;
}

// Growing by half each time copies no more than three times the final size.
static bool grow_pages(Pages *pages, size_t bytes, const char *purpose, Failure *failure) {
  if (pages->start && bytes <= pages->bytes) return true;
  Pages grown = {0};
  size_t generous = pages->bytes + pages->bytes / 2;
  if (!(generous > bytes && pages_create(&grown, generous)) && !pages_create(&grown, bytes))
    return failure_out_of_memory(failure, bytes, purpose);
  if (pages->start) memcpy(grown.start, pages->start, pages->bytes);
  pages_destroy(pages);
  *pages = grown;
  return true;
}

bool workspace_grow(Workspace *workspace, int region, size_t bytes, const char *purpose, Failure *failure) {
  const Signature *signature = &workspace->plan->signature;
  int number = region - REGION_PORTS - signature->input_count;
  Growth *growth = &workspace->growths[number];
  char **address = &workspace->regions[region];
  if (growth->owner == OWNER_WORKSPACE) {
    if (!grow_pages(&growth->pages, bytes, purpose, failure)) return false;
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
  size_t stride = pages_round_up(bytes);
  int64_t total = stride < INT64_MAX ? saturating_multiply((int64_t)stride, workspace->threads) : INT64_MAX;
  if (!grow_pages(&workspace->grown_scratch, (size_t)total, purpose, failure)) return false;
  workspace->scratch = workspace->grown_scratch.start;
  workspace->scratch_stride = stride;
  return true;
}
