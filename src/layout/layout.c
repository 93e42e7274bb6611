#include "layout/layout.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

Layout layout_failure(const char *format, ...) {
  Layout failure = {.has_failed = true};
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(failure.error, sizeof(failure.error), format, arguments);
  va_end(arguments);
  return failure;
}

static bool refuse_dims(const LayoutDims *dims, const char *side, Layout *failure) {
  if (dims->count < 0 || dims->count > LAYOUT_MAX_DIMS) {
    *failure = layout_failure("expected at most %d %ss, found %d", LAYOUT_MAX_DIMS, side, dims->count);
    return true;
  }
  FOR_EACH (dim, *dims) {
    if (!is_power_of_2(dim.size))
      *failure = layout_failure("%s \"%s\": expected a power of two, found size %" PRId64, side, dim.name, dim.size);
    else if (dims_find(dims, dim.name) != dim_index)
      *failure = layout_failure("%s \"%s\" is listed twice", side, dim.name);
    if (failure->has_failed) return true;
  }
  if (dims_bits(dims) <= WORD_BITS) return false;
  *failure = layout_failure("expected %ss of at most %d bits in all, found %d", side, WORD_BITS, dims_bits(dims));
  return true;
}

Layout layout_new(const LayoutDims *inputs, const LayoutDims *outputs) {
  Layout layout = {.inputs = *inputs, .outputs = *outputs};
  if (!refuse_dims(inputs, "input", &layout)) refuse_dims(outputs, "output", &layout);
  return layout;
}

// A value that no size holds is left for the caller to find.
static void infer_sizes(LayoutDims *outputs, const int64_t *values, int row_count) {
  for (int i = 0; i < outputs->count; i++) {
    if (outputs->items[i].size) continue;
    uint64_t used = 0;
    for (int row = 0; row < row_count; row++) used |= values[row * outputs->count + i];
    used &= low_bits(LAYOUT_MAX_DIM_BITS);
    outputs->items[i].size = used ? bit_at(highest_bit(used) + 1) : 1;
  }
}

Layout layout_from_bases(LayoutDims inputs, LayoutDims outputs, const int64_t *values, bool must_be_surjective) {
  Layout layout = layout_new(&inputs, &(LayoutDims){0});
  if (layout.has_failed) return layout;
  int row_count = dims_bits(&inputs);
  if (outputs.count <= LAYOUT_MAX_DIMS) infer_sizes(&outputs, values, row_count);
  layout = layout_new(&inputs, &outputs);
  if (layout.has_failed) return layout;
  for (int row = 0; row < row_count && outputs.count; row++) {
    const int64_t *basis = &values[row * outputs.count];
    FOR_EACH (output, outputs)
      if (basis[output_index] < 0 || basis[output_index] >= output.size)
        return layout_failure("output \"%s\": expected values from 0 to %" PRId64 ", found %" PRId64, output.name,
                              output.size - 1, basis[output_index]);
    layout.bases[row] = dims_pack(&outputs, basis);
  }
  if (must_be_surjective && !layout_is_surjective(&layout))
    return layout_failure("expected a surjective layout, but the bases span %d of the %d output bits",
                          layout_rank(&layout), dims_bits(&outputs));
  return layout;
}

Layout layout_identity(int64_t size, const char *input, const char *output) {
  return layout_strided(size, 1, input, output);
}

Layout layout_strided(int64_t size, int64_t stride, const char *input, const char *output) {
  if (size == 0) return (Layout){0};
  int64_t extent;
  if (!is_power_of_2(stride)) return layout_failure("expected a power of two, found stride %" PRId64, stride);
  if (__builtin_mul_overflow(size, stride, &extent))
    return layout_failure("output \"%s\": expected a size of at most 2^%d", output, LAYOUT_MAX_DIM_BITS);
  Layout layout = layout_zeros(size, input, output, extent);
  for (int i = 0; i < dims_bits(&layout.inputs); i++) layout.bases[i] = stride << i;
  return layout;
}

Layout layout_zeros(int64_t size, const char *input, const char *output, int64_t output_size) {
  if (size == 0) return (Layout){0};
  return layout_new(&LAYOUT_DIMS({input, size}), &LAYOUT_DIMS({output, output_size}));
}

Layout layout_identity_on(LayoutDims dims) {
  Layout layout = layout_new(&dims, &dims);
  for (int i = 0, count = dims_bits(&layout.inputs); i < count; i++) layout.bases[i] = bit_at(i);
  return layout;
}

int64_t layout_input_size(const Layout *layout, const char *input) {
  assert(!layout->has_failed);
  return dims_size(&layout->inputs, input);
}

int64_t layout_output_size(const Layout *layout, const char *output) {
  assert(!layout->has_failed);
  return dims_size(&layout->outputs, output);
}

int layout_input_bits(const Layout *layout, const char *input) { return lowest_bit(layout_input_size(layout, input)); }

const uint64_t *layout_bases(const Layout *layout, const char *input) {
  assert(!layout->has_failed);
  return layout->bases + dims_first_bit(&layout->inputs, dims_find(&layout->inputs, input));
}

int64_t layout_basis(const Layout *layout, const char *input, int bit, const char *output) {
  assert(bit >= 0 && bit < layout_input_bits(layout, input));
  return dims_value(&layout->outputs, layout_bases(layout, input)[bit], output);
}

uint64_t layout_apply(const Layout *layout, uint64_t point) {
  assert(!layout->has_failed);
  return combine_vectors(layout->bases, point & low_bits(dims_bits(&layout->inputs)));
}

int64_t layout_apply_one(const Layout *layout, const char *input, int64_t value, const char *output) {
  uint64_t point = combine_vectors(layout_bases(layout, input), value & (layout_input_size(layout, input) - 1));
  return dims_value(&layout->outputs, point, output);
}

bool layout_equal(const Layout *a, const Layout *b) {
  assert(!a->has_failed && !b->has_failed);
  return dims_equal(&a->inputs, &b->inputs) && dims_equal(&a->outputs, &b->outputs) &&
         !memcmp(a->bases, b->bases, dims_bits(&a->inputs) * sizeof(a->bases[0]));
}

int layout_rank(const Layout *layout) {
  assert(!layout->has_failed);
  Span image = span_of(layout->bases, dims_bits(&layout->inputs));
  return span_rank(&image);
}

bool layout_is_surjective(const Layout *layout) { return layout_rank(layout) == dims_bits(&layout->outputs); }

bool layout_is_injective(const Layout *layout) { return layout_rank(layout) == dims_bits(&layout->inputs); }

bool layout_is_invertible(const Layout *layout) {
  return layout_is_surjective(layout) && dims_bits(&layout->inputs) == dims_bits(&layout->outputs);
}

int64_t layout_free_mask(const Layout *layout, const char *input) {
  assert(!layout->has_failed);
  Span image = {0};
  uint64_t free_bits = 0;
  for (int i = 0, count = dims_bits(&layout->inputs); i < count; i++)
    if (!span_add(&image, layout->bases[i], 0)) free_bits |= bit_at(i);
  return dims_value(&layout->inputs, free_bits, input);
}

int64_t layout_consecutive_count(const Layout *layout) {
  assert(!layout->has_failed);
  if (!layout->inputs.count || !layout->outputs.count) return 1;
  return layout_consecutive_along(layout, layout->inputs.items[0].name, layout->outputs.items[0].name);
}

int64_t layout_consecutive_along(const Layout *layout, const char *input, const char *output) {
  int first = layout_bases(layout, input) - layout->bases, run = 0;
  for (uint64_t steps = dims_mask(&layout->outputs, output); steps && run < layout_input_bits(layout, input); run++) {
    if (layout->bases[first + run] != (steps & -steps)) break;
    steps &= steps - 1;
  }
  uint64_t touched = bit_at(run);
  for (int i = 0, count = dims_bits(&layout->inputs); i < count; i++)
    if (i < first || i >= first + run) touched |= dims_value(&layout->outputs, layout->bases[i], output);
  return bit_at(lowest_bit(touched));
}
