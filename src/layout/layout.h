// Linear layouts: matrices over GF(2) from named inputs (register, lane, warp, block; or offset) to named outputs
// (dim0, dim1, ...). Each input bit has a basis, which is a point of the outputs packed in one word, and the value at a
// point is the exclusive or of the bases of its set bits.
//
// A layout is a plain value, and nothing here allocates. An operation that cannot be done gives a failed layout, which
// says why and which further operations pass on as they would a NaN, so a formula needs one check, at its end. Asking
// a question of a failed layout is a bug. Questions treat a missing dimension as one of size 1.
#pragma once

#include "layout/dims.h"

typedef struct {
  LayoutDims inputs, outputs;
  bool has_failed;
  union {
    uint64_t bases[WORD_BITS];  // For the bits of the first input, low first, then those of the second, and so on.
    char error[WORD_BITS * sizeof(uint64_t)];
  };
} Layout;

Layout layout_failure(const char *format, ...) PRINTF_LIKE(1, 2);

// Maps everything to 0; the caller may then fill in `bases`. (Layout){0} is the empty layout, the product's unit.
Layout layout_new(const LayoutDims *inputs, const LayoutDims *outputs);
// `values` has a row for each input bit, with a value for each output. An output of size 0 gets the least size that
// holds its values.
Layout layout_from_bases(LayoutDims inputs, LayoutDims outputs, const int64_t *values, bool must_be_surjective);
// x, stride * x, and 0. Size 0 gives the empty layout.
Layout layout_identity(int64_t size, const char *input, const char *output);
Layout layout_strided(int64_t size, int64_t stride, const char *input, const char *output);
Layout layout_zeros(int64_t size, const char *input, const char *output, int64_t output_size);
// From `dims` to `dims`.
Layout layout_identity_on(LayoutDims dims);

int64_t layout_input_size(const Layout *layout, const char *input);
int64_t layout_output_size(const Layout *layout, const char *output);
int layout_input_bits(const Layout *layout, const char *input);
// The packed bases of one input, `layout_input_bits` of them.
const uint64_t *layout_bases(const Layout *layout, const char *input);
// One component of one basis.
int64_t layout_basis(const Layout *layout, const char *input, int bit, const char *output);

// From a packed point of the inputs to one of the outputs (see dims_pack). Bits beyond the inputs are ignored.
uint64_t layout_apply(const Layout *layout, uint64_t point);
// One output where one input has `value` and the others are 0.
int64_t layout_apply_one(const Layout *layout, const char *input, int64_t value, const char *output);

bool layout_equal(const Layout *a, const Layout *b);
int layout_rank(const Layout *layout);
bool layout_is_surjective(const Layout *layout);
bool layout_is_injective(const Layout *layout);
bool layout_is_invertible(const Layout *layout);
// The bits of `input` whose bases depend on earlier ones, of any input. The points where all such bits are 0 hold each
// element once.
int64_t layout_free_mask(const Layout *layout, const char *input);
// The longest aligned run of the first input that steps the first output by 1, with no other basis touching those bits.
int64_t layout_consecutive_count(const Layout *layout);
// The same for any input and output.
int64_t layout_consecutive_along(const Layout *layout, const char *input, const char *output);
