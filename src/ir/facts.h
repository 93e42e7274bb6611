// Specialisation, in no format's terms. Some of what a function needs at compile time only a run can tell: the rank of
// an input, or an element that decides an axis. A reader that lacks it stops with a request. Given the facts of a run,
// it makes a variant of the function, and records as guards those that it used. Any run that passes the guards would
// have led to the same variant, or to the same error.
#pragma once

#include "ir/op.h"

// One tensor that a run feeds. Its data is only borrowed for the import: a function never points to it.
typedef struct {
  const char *name;  // Of its port; NULL for a port's further tensors.
  int rank;
  const int64_t *extents;
  const void *data;
  // For data that the host cannot reach: copies some of it, given `reader`.
  void (*read)(void *reader, void *target, const void *source, size_t bytes);
  void *reader;
} InputFact;

static inline Bits fact_element(const InputFact *fact, ElementType type, int64_t offset) {
  if (!fact->read) return bits_load(type, fact->data, offset);
  uint64_t element = 0;
  fact->read(fact->reader, &element, (const char *)fact->data + offset * type_bytes(type), (size_t)type_bytes(type));
  return bits_load(type, &element, 0);
}

// The inputs in the model's order, and then the overridable ones that are fed, which is also the variant's order.
// Each has the type, the rank and the fixed sizes that its port declares.
typedef LIST(InputFact) Facts;

// Element `offset` of input number `input` has these bits.
typedef struct {
  int input;
  ElementType type;
  int64_t offset;
  Bits bits;
} ElementGuard;

typedef LIST(ElementGuard) ElementGuardList;

// Beside these, a run must have the shapes of the function's inputs.
typedef struct {
  const Facts *facts;        // NULL before the first run.
  const Function *function;  // As it was once it had the inputs that runs feed, even if the import then fails.
  ExprList conditions;       // Over the symbols of the inputs; each is >= 0.
  ElementGuardList elements;
  // A hopeful function also relies on what only running it can test, and fails a run where that is not so. The run is
  // then repeated with a wary one, which relies on nothing of the kind.
  bool is_hopeful, is_wary;
  bool lacks_facts;  // The import stopped with a request, and its error says what for.
} Guards;
