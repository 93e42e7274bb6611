#include "runtime/plan_snapshot.h"

SNAPSHOT_KNOWS(SignaturePort, 48);
SNAPSHOT_KNOWS(Signature, 120);
SNAPSHOT_KNOWS(Step, 248);
SNAPSHOT_KNOWS(Plan, 184);
SNAPSHOT_KNOWS(Setup, 48);

// The ports lead into `old_caches`, of which `caches` are the copies.
static void snapshot_ports(Snapshot *snapshot, const SignaturePort *ports, int count, const SignatureCache *old_caches,
                           const SignatureCache *caches) {
  for (int i = 0; i < count; i++) {
    snapshot_text(snapshot, &ports[i].name);
    snapshot_text(snapshot, &ports[i].shape);
    SNAPSHOT_ARRAY(snapshot, ports[i].extents, ports[i].rank);
    if (ports[i].cache) snapshot_point(snapshot, &ports[i].cache, &caches[ports[i].cache - old_caches]);
  }
}

void snapshot_signature(Snapshot *snapshot, const Signature *signature) {
  SNAPSHOT_ARRAY(snapshot, signature->sizes.initial_slots, signature->sizes.slot_count);
  SNAPSHOT_ARRAY(snapshot, signature->sizes.instructions, signature->sizes.instruction_count);
  const SignatureCache *old_caches = signature->caches;
  const SignatureCache *caches = SNAPSHOT_ARRAY(snapshot, signature->caches, signature->cache_count);
  int inputs = signature->input_count, outputs = signature->output_count;
  snapshot_ports(snapshot, SNAPSHOT_ARRAY(snapshot, signature->inputs, inputs), inputs, old_caches, caches);
  snapshot_ports(snapshot, SNAPSHOT_ARRAY(snapshot, signature->outputs, outputs), outputs, old_caches, caches);
  const SignatureSymbol *symbols = SNAPSHOT_ARRAY(snapshot, signature->symbols, signature->symbol_count);
  for (int i = 0; i < signature->symbol_count; i++) snapshot_text(snapshot, &symbols[i].name);
  const Requirement *requirements = SNAPSHOT_ARRAY(snapshot, signature->requirements, signature->requirement_count);
  for (int i = 0; i < signature->requirement_count; i++) snapshot_text(snapshot, &requirements[i].message);
  const TensorShape *shapes = SNAPSHOT_ARRAY(snapshot, signature->state.shapes, signature->state.count);
  for (int i = 0; i < signature->state.count; i++) SNAPSHOT_ARRAY(snapshot, shapes[i].extents, shapes[i].rank);
}

static void snapshot_step(Snapshot *snapshot, const Step *step) {
  SNAPSHOT_ARRAY(snapshot, step->arguments, step->argument_count);
  SNAPSHOT_ARRAY(snapshot, step->instructions, step->instruction_count);
  SNAPSHOT_ARRAY(snapshot, step->symbols, step->symbol_count);
  snapshot_text(snapshot, &step->message);
  snapshot_text(snapshot, &step->name);
  const char *const *nodes = SNAPSHOT_ARRAY(snapshot, step->nodes, step->node_count);
  for (int i = 0; i < step->node_count; i++) snapshot_text(snapshot, &nodes[i]);
}

void snapshot_plan(Snapshot *snapshot, const Plan *plan) {
  snapshot_signature(snapshot, &plan->signature);
  const Step *steps = SNAPSHOT_ARRAY(snapshot, plan->steps, plan->step_count);
  for (int i = 0; i < plan->step_count; i++) snapshot_step(snapshot, &steps[i]);
  snapshot_point(snapshot, &plan->kernels, NULL);
  snapshot_point(snapshot, &plan->device, NULL);
  snapshot_point(snapshot, &plan->launches, NULL);
  snapshot_point(snapshot, &plan->weights, NULL);
}

void snapshot_setup(Snapshot *snapshot, const Setup *setup) {
  SNAPSHOT_ARRAY(snapshot, setup->tensors, setup->tensor_count);
  const SetupStep *steps = SNAPSHOT_ARRAY(snapshot, setup->steps, setup->step_count);
  for (int i = 0; i < setup->step_count; i++) {
    SNAPSHOT_ARRAY(snapshot, steps[i].tensors, steps[i].plan.signature.input_count);
    snapshot_plan(snapshot, &steps[i].plan);
  }
  const Bytes *constants = SNAPSHOT_ARRAY(snapshot, setup->constants.items, setup->constants.count);
  for (int i = 0; i < setup->constants.count; i++) snapshot_point(snapshot, &constants[i].data, NULL);
}
