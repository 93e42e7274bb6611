// Products, division, composition and inverses of layouts. See layout.h for how failures pass through.
#pragma once

#include "layout/layout.h"

// Block diagonal. On a shared input the bases of `outer` follow those of `inner`; on a shared output its values are
// scaled by the size in `inner`. Dimensions are in the supremum of the two orders, and conflicting orders fail.
Layout layout_product(Layout inner, Layout outer);
// The product of them all, innermost first.
Layout layout_product_of(const Layout *factors, int count);
#define LAYOUT_PRODUCT(...) layout_product_of((Layout[]){__VA_ARGS__}, COUNT_OF(((Layout[]){__VA_ARGS__})))

// The C, with all the dimensions of `whole`, such that whole = divisor * C (left) or C * divisor (right), up to the
// order of dimensions. Fails if there is none, which is how one asks whether an instruction's tile fits.
Layout layout_divide_left(Layout whole, Layout divisor);
Layout layout_divide_right(Layout whole, Layout divisor);

// x -> second(first(x)). The outputs of `first` are the inputs of `second`, in any order, and no larger.
Layout layout_compose(Layout first, Layout second);
// A C with b(C(x)) = a(x): for each slot of `a`, the slot of `b` that holds its element. The outputs have the same
// names, those of `b` may be larger, and the image of `a` lies in that of `b`. If none is larger, an input with the
// same name and bases in both maps to itself. Elsewhere the earliest independent bases of `b` are used, such inputs'
// last.
Layout layout_invert_and_compose(Layout a, Layout b);
Layout layout_invert(Layout layout);
// A right inverse of a surjective layout.
Layout layout_pseudoinvert(Layout layout);

// Whether each of `dims` is an input and an output of one size, maps to itself, and neither affects nor is affected by
// any other dimension.
bool layout_is_trivial_over(const Layout *layout, LayoutNames dims);
// The layout without those dimensions. Fails unless it is trivial over them.
Layout layout_quotient(Layout layout, LayoutNames dims);
