// Conversions between f32 and the narrower floats, as arithmetic on their bits. They agree with ir/type.c.
#pragma once

#include "ir/scalar.h"

// To f32. Values of other types stay as they are. Of f16, which machines convert, this leaves a SCALAR_CONVERT.
Scalar *narrow_float_decode(Context *context, Scalar *value);
// From any type but a narrow float, with one rounding. Likewise.
Scalar *narrow_float_encode(Context *context, ElementType type, Scalar *value);
