// The reference interpreter: what a function means, at any level, and so the oracle for every target.
#pragma once

#include "ir/op.h"
#include "support/mapped_file.h"

// Runs the setup and then the body of a verified function. `inputs` and `outputs` are dense row-major arrays at any
// alignment, in port order, and `symbols` is indexed as Function.symbols is (the values of late ones are ignored).
//
// `run` is a context of the caller's for this run alone, not the one that holds the function: it takes the temporaries
// and the error, and running out of memory unwinds through it. The function is only read, so threads may share it.
//
// Fails with the message of a `require`, `check` or `bind` that does not hold, or on an access outside a tensor.
MUST_USE bool interpret_function(Context *run, const Function *function, const void *const *inputs,
                                 void *const *outputs, const int64_t *symbols);
// The same for outputs whose sizes are not known beforehand: gives them in memory that `run` owns, or NULL, and leaves
// the last values of the late symbols in `symbols`. It also fails once `cancel`, which may be NULL, is set.
// If it fails because a tensor cannot be allocated, it sets `*lacks_memory`, unless that is NULL.
const Bytes *interpret_outputs(Context *run, const Function *function, const void *const *inputs, int64_t *symbols,
                               const bool *cancel, bool *lacks_memory);
