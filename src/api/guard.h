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
bool guard_accepts(const Guard *guard, Facts facts);
// Whether the shapes of as many inputs as a signature has fail its checks. Without the memory to find out, this and
// guard_accepts both say no, which at worst costs a compilation.
bool signature_refuses(const Signature *signature, Facts facts);
