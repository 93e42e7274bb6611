// The shapes that a model takes and gives. Binding reads the symbols off the inputs' shapes, checks everything that
// the model assumes of them, and leaves every size in its slot. It is the same for every target.
#pragma once

#include "runtime/failure.h"
#include "runtime/sizes.h"

typedef struct {
  int rank;
  const int64_t *extents;
} TensorShape;

// Adds "[2, 3]" to a failure's message.
void failure_append_shape(Failure *failure, TensorShape shape);

// As a function's Cache. The plan reads `spare` as it runs, and no other slot follows it: the output's `bytes` are for
// 0.
typedef struct {
  int input, output, axis, element_bytes;
  Slot spare;
} SignatureCache;

typedef struct {
  const char *name;
  const char *shape;  // For messages: "[batch, 3]".
  int rank;
  const Slot *extents;
  Slot bytes;
  bool is_late;  // An output whose memory is only provided, and whose slots are only filled, as the plan runs.
  const SignatureCache *cache;  // That the port is one end of, or NULL.
} SignaturePort;

// A symbol and the input dimension that it is read from; `input` is -1 for a late symbol, or a cache's.
typedef struct {
  const char *name;
  int input, dimension;
} SignatureSymbol;

typedef struct {
  Slot condition;  // Must be >= 0.
  const char *message;
} Requirement;

// The last `count` inputs and outputs, which users do not see. See Module.
typedef struct {
  int count;
  bool ends_in_key;
  const TensorShape *shapes;
} SignatureState;

typedef struct {
  SizeProgram sizes;
  int64_t max_extent;
  int symbol_count, input_count, output_count, requirement_count, cache_count;
  const SignatureSymbol *symbols;
  const SignaturePort *inputs, *outputs;
  const Requirement *requirements;
  const SignatureCache *caches;
  SignatureState state;
} Signature;

// `slots` starts as the size program's initial slots, or as an earlier call left it.
MUST_USE bool signature_bind(const Signature *signature, const TensorShape *shapes, int64_t *slots, Failure *failure);
// Whether `shapes` are those that `slots` were bound to.
bool signature_matches(const Signature *signature, const TensorShape *shapes, const int64_t *slots);
// Adds the value of a symbol to the list at the end of a failure's message.
void signature_append_symbol(const Signature *signature, Slot symbol, const int64_t *slots, bool is_first,
                             Failure *failure);
