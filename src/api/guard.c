// The guards on sizes become the signature of a function that has the same inputs and computes nothing.
#include "api/guard.h"

#include <stdlib.h>
#include <string.h>

#include "ir/builder.h"
#include "target/reference.h"

Guard guard_create(Context *context, Arena *kept, const Guards *guards) {
  const Function *variant = guards->function;
  Function checks = {.level = variant->level, .symbols = variant->symbols, .inputs = variant->inputs};
  Builder builder = {.context = context, .function = &checks, .block = &checks.body};
  FOR_EACH (condition, guards->conditions) {
    Op *requirement = build_op(&builder, OP_REQUIRE);
    requirement->expr = condition;
    requirement->message = "";
  }
  Guard guard = {.shapes = reference_plan(context, kept, &checks).signature, .is_hopeful = guards->is_hopeful};
  FOR_EACH (element, guards->elements) LIST_PUSH(kept, &guard.elements, element);
  return guard;
}

Verdict signature_judge(const Signature *signature, Facts facts) {
  size_t slot_bytes = signature->sizes.slot_count * sizeof(int64_t);
  int64_t *slots = malloc(slot_bytes + facts.count * sizeof(TensorShape));
  if (!slots) return VERDICT_NO_MEMORY;
  memcpy(slots, signature->sizes.initial_slots, slot_bytes);
  TensorShape *shapes = (TensorShape *)(slots + signature->sizes.slot_count);
  FOR_EACH (fact, facts) shapes[fact_index] = (TensorShape){fact.rank, fact.extents};
  Failure ignored;
  bool accepts = signature_bind(signature, shapes, slots, &ignored);
  free(slots);
  return accepts ? VERDICT_ACCEPTED : VERDICT_REFUSED;
}

Verdict guard_judge(const Guard *guard, Facts facts) {
  if (facts.count != guard->shapes.input_count) return VERDICT_REFUSED;
  FOR_EACH (fact, facts) {
    if (fact.name && strcmp(fact.name, guard->shapes.inputs[fact_index].name) != 0) return VERDICT_REFUSED;
  }
  Verdict verdict = signature_judge(&guard->shapes, facts);
  if (verdict != VERDICT_ACCEPTED) return verdict;
  // The conditions have kept these within their tensors.
  FOR_EACH (element, guard->elements) {
    if (fact_element(&facts.items[element.input], element.type, element.offset) != element.bits) return VERDICT_REFUSED;
  }
  return VERDICT_ACCEPTED;
}

bool verdict_accepts(Arena *arena, Verdict verdict) {
  if (verdict == VERDICT_NO_MEMORY) longjmp(*arena->on_exhaustion, 1);
  return verdict == VERDICT_ACCEPTED;
}
