// The expansion of each SPECIAL op, written once for f32 and f64. A NaN passes through the arithmetic, clamps included,
// so it needs no case of its own.
#pragma once

#include "ops/arithmetic.h"

// special_exponential.c
// e^(x + tail), where the small `tail` is optional.
Scalar *expand_exp(Math m, Scalar *x, Scalar *tail);
// e^x + addend (optional), of f32 and to 5 ULP. x must lie between -127 ln(2), which gives 0, and 128 ln(2), which
// gives infinity.
Scalar *expand_quick_exp(Math m, Scalar *x, Scalar *addend);
// e^x - 1, likewise and to 10 ULP.
Scalar *expand_quick_expm1(Math m, Scalar *x);
Scalar *expand_expm1(Math m, Scalar *x);
Scalar *expand_sigmoid(Math m, Scalar *x);
Scalar *expand_tanh(Math m, Scalar *x);
Scalar *expand_erf(Math m, Scalar *x);

// special_logarithm.c
Scalar *expand_log(Math m, Scalar *x);
Scalar *expand_log1p(Math m, Scalar *x);
Scalar *expand_power(Math m, Scalar *x, Scalar *y);
Scalar *expand_cbrt(Math m, Scalar *x);

// special_trigonometric.c
Scalar *expand_sin(Math m, Scalar *x);
Scalar *expand_cos(Math m, Scalar *x);
Scalar *expand_tan(Math m, Scalar *x);
Scalar *expand_atan2(Math m, Scalar *y, Scalar *x);
