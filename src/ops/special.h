// The SPECIAL scalar ops, written in the other ones: no branches, tables or library calls, so they vectorise anywhere.
#pragma once

#include "ir/rewrite.h"

// What `node` computes, from its own operands and without its SPECIAL op; any other node is returned as it is. Suits
// Rewriter.after. Floats narrower than f32 are computed in f32 and rounded once.
Scalar *expand_special(Context *context, Scalar *node);
// e^x for an f32 x <= 0, as a softmax needs it: to 5 ULP, and 0 below -87.7.
Scalar *expand_weight(Context *context, Scalar *x);
// The expansion of a product that is a whole SiLU, GELU or gated tanh, over its rewritten argument; otherwise NULL.
// Suits Rewriter.before.
Scalar *expand_activation(Rewriter *rewriter, Scalar *node);
