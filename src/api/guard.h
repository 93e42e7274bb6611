// What a run must be like for a variant to serve it, as plain data that outlives the compilation.
#pragma once

#include "ir/facts.h"
#include "runtime/signature.h"

typedef struct {
  Signature shapes;  // Of the variant's inputs, with the guards' conditions as its requirements.
  ElementGuardList elements;
  bool is_hopeful;  // A run that passes all that may still need the wary variant.
} Guard;

// `guards` have their function. The result lives in `kept`.
Guard guard_create(Context *context, Arena *kept, const Guards *guards);

typedef enum { VERDICT_ACCEPTED, VERDICT_REFUSED, VERDICT_NO_MEMORY } Verdict;

// These unwind nowhere, so a lock may be held. The first takes the shapes of as many inputs as the signature has.
MUST_USE Verdict signature_judge(const Signature *signature, Facts facts);
MUST_USE Verdict guard_judge(const Guard *guard, Facts facts);
// Unwinds as the arena does if there was no memory.
bool verdict_accepts(Arena *arena, Verdict verdict);
