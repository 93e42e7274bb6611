#include "target/reference.h"

#include <string.h>

#include "ir/interpret.h"
#include "runtime/executor.h"
#include "target/buffer_layout.h"
#include "target/size_builder.h"

Plan reference_plan(Context *context, Arena *kept, const Function *function) {
  SizeBuilder sizes = size_builder_start(context, kept, function);
  Slot zero = size_builder_slot(&sizes, expr_constant(context, 0));
  Plan plan = {
      .signature = size_builder_finish(&sizes), .step_count = 1, .workspace_bytes = zero, .scratch_bytes = zero};
  Step output_sizes = size_builder_take_step(&sizes, NULL);
  plan.steps = COPY_ARRAY(kept, Step, &output_sizes, 1);
  return plan;
}

// Errors of a run then name the place without quoting it.
static void forget_source_text(Context *context, Op *op) {
  if (!op->location || !op->location->text) return;
  Location *place = COPY_ARRAY(&context->arena, Location, op->location, 1);
  place->text = place->text_end = NULL;
  op->location = place;
}

static void detach_from_source(Context *context, Block block, Bytes source) {
  FOR_EACH (op, block) {
    forget_source_text(context, op);
    detach_from_source(context, op->body, source);
    if (op->opcode != OP_CONSTANT) continue;
    if (!op->is_mapped && (uintptr_t)op->data - (uintptr_t)source.data >= source.size) continue;
    size_t bytes = (size_t)buffer_static_bytes(context, op->result);
    const void *borrowed = op->data;
    op->data = arena_copy(&context->arena, borrowed, bytes, 1);
    if (op->is_mapped) pages_drop_mapped(borrowed, bytes);
    op->is_mapped = false;
  }
}

void reference_load(Context *context, Function *function, Bytes source) {
  detach_from_source(context, function->setup, source);
  detach_from_source(context, function->body, source);
}

static bool deliver(Workspace *workspace, const Bytes *results, Failure *failure) {
  const Signature *signature = &workspace->plan->signature;
  for (int i = 0; i < signature->output_count; i++) {
    int region = REGION_PORTS + signature->input_count + i;
    if (signature->outputs[i].is_late && !workspace_grow(workspace, region, results[i].size, "an output", failure))
      return false;
    if (results[i].size) memcpy(workspace->outputs[i], results[i].data, results[i].size);
  }
  return true;
}

static bool interpret(Context *run, const Function *function, Workspace *workspace, Failure *failure) {
  jmp_buf on_exhaustion;
  context_unwind_to(run, &on_exhaustion);
  if (setjmp(on_exhaustion)) return failure_out_of_memory(failure, 0, "intermediate tensors");
  bool lacks_memory = false;
  const Bytes *results = interpret_outputs(run, function, (const void *const *)workspace->inputs, workspace->slots,
                                           workspace->cancel, &lacks_memory);
  if (results) return plan_execute(workspace, NULL, failure) && deliver(workspace, results, failure);
  failure_report(failure, "%s", run->error);
  failure->is_out_of_memory = lacks_memory;
  return false;
}

bool reference_execute(const Function *function, Workspace *workspace, Failure *failure) {
  Context run = {0};
  bool succeeded = interpret(&run, function, workspace, failure);
  context_release(&run);
  return succeeded;
}
