// Views: generics that compute nothing, and so cost nothing once their index arithmetic is composed into their readers.
// A pass replaces a value by turning its op into a view of the replacement.
#pragma once

#include "transform/common/generic.h"

// A reshape, transpose, slice, broadcast or pad, or a splat or an iota.
bool op_is_view(const Op *op);
// Reshapes and transposes that do not cancel make ever larger indices, and in the end coefficients that wrap. A read
// that is not simple is composed no further.
bool read_is_simple(const Scalar *read);
// Whether the generic takes different tensors for different parts of its result.
bool op_is_concatenation(const Op *op);
// Composes the views that `op` reads into its reads.
void inline_views(Context *context, Op *op);
// Makes a graph-level generic store `value`, a function of its parallel variables, and nothing more.
void generic_become(Op *generic, Scalar *value);

// Leaves a generic with one accumulator only its epilogue, which is applied to `sum` instead.
void generic_become_epilogue(Context *context, Op *generic, Scalar *sum);
