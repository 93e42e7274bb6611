#include "layout/algebra.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "layout/arrange.h"
#include "support/integers.h"

static const char *multiply_dims(const LayoutDims *inner, const LayoutDims *outer, LayoutDims *product) {
  LayoutNames inner_names = dims_names(inner), outer_names = dims_names(outer), names;
  const char *problem = names_supremum(&inner_names, &outer_names, &names);
  if (problem) return problem;
  product->count = names.count;
  FOR_EACH (name, names) {
    int64_t size = saturating_multiply(dims_size(inner, name), dims_size(outer, name));
    if (size == INT64_MAX) return "a size would be above 2^62";
    product->items[name_index] = (LayoutDim){name, size};
  }
  return NULL;
}

// Writes the bases of `factor` to where they belong in `product`: above those of `below`, if that is not NULL.
static void place_factor(Layout *product, const Layout *factor, const Layout *below) {
  uint64_t moved[WORD_BITS];
  dims_repack(&factor->outputs, &product->outputs, below ? &below->outputs : NULL, factor->bases,
              dims_bits(&factor->inputs), moved);
  int from = 0;
  FOR_EACH (input, factor->inputs) {
    int to = layout_bases(product, input.name) - product->bases + (below ? layout_input_bits(below, input.name) : 0);
    for (int bit = 0; bit < dim_bits(input); bit++) product->bases[to++] = moved[from++];
  }
}

Layout layout_product(Layout inner, Layout outer) {
  if (inner.has_failed || outer.has_failed) return inner.has_failed ? inner : outer;
  LayoutDims inputs, outputs;
  const char *problem = multiply_dims(&inner.inputs, &outer.inputs, &inputs);
  if (problem) return layout_failure("product: cannot merge the inputs: %s", problem);
  problem = multiply_dims(&inner.outputs, &outer.outputs, &outputs);
  if (problem) return layout_failure("product: cannot merge the outputs: %s", problem);
  Layout product = layout_new(&inputs, &outputs);
  if (product.has_failed) return product;
  place_factor(&product, &inner, NULL);
  place_factor(&product, &outer, &inner);
  return product;
}

Layout layout_product_of(const Layout *factors, int count) {
  Layout product = {0};
  for (int i = 0; i < count; i++) product = layout_product(product, factors[i]);
  return product;
}

static bool divide_dims(const LayoutDims *whole, const LayoutDims *divisor, LayoutDims *quotient) {
  *quotient = *whole;
  FOR_EACH (dim, *divisor) {
    int position = dims_find(whole, dim.name);
    if (position < 0 || dim.size > whole->items[position].size) return false;
    quotient->items[position].size /= dim.size;
  }
  return true;
}

// Reads off the only candidate, and multiplies back to check it.
static Layout divide(const Layout *whole, const Layout *divisor, bool is_left) {
  if (whole->has_failed || divisor->has_failed) return whole->has_failed ? *whole : *divisor;
  Layout quotient = {0};
  if (!divide_dims(&whole->inputs, &divisor->inputs, &quotient.inputs) ||
      !divide_dims(&whole->outputs, &divisor->outputs, &quotient.outputs))
    return layout_failure("division: the divisor has a dimension that is missing or smaller in the dividend");
  uint64_t *next = quotient.bases;
  FOR_EACH (input, quotient.inputs) {
    const uint64_t *bases = layout_bases(whole, input.name) + (is_left ? layout_input_bits(divisor, input.name) : 0);
    for (int bit = 0; bit < dim_bits(input); bit++) {
      int64_t values[LAYOUT_MAX_DIMS];
      dims_unpack(&whole->outputs, bases[bit], values);
      FOR_EACH (output, quotient.outputs)
        values[output_index] /= is_left ? layout_output_size(divisor, output.name) : 1;
      *next++ = dims_pack(&quotient.outputs, values);
    }
  }
  Layout product = *whole;
  place_factor(&product, divisor, is_left ? NULL : &quotient);
  place_factor(&product, &quotient, is_left ? divisor : NULL);
  return layout_equal(&product, whole) ? quotient : layout_failure("division: the divisor is not a factor");
}

Layout layout_divide_left(Layout whole, Layout divisor) { return divide(&whole, &divisor, true); }

Layout layout_divide_right(Layout whole, Layout divisor) { return divide(&whole, &divisor, false); }

// Whether `outputs`, of a first layout, are `dims` of a second, in any order and no larger.
static bool outputs_fit(const LayoutDims *outputs, const LayoutDims *dims, const char *operation, const char *side,
                        Layout *failure) {
  FOR_EACH (output, *outputs) {
    int position = dims_find(dims, output.name);
    if (position >= 0 && output.size <= dims->items[position].size) continue;
    *failure = layout_failure("%s: expected the second layout to have an %s \"%s\" of size %" PRId64 " or more",
                              operation, side, output.name, output.size);
    return false;
  }
  if (outputs->count == dims->count) return true;
  *failure = layout_failure("%s: the first layout has %d outputs, but the second has %d %ss", operation, outputs->count,
                            dims->count, side);
  return false;
}

Layout layout_compose(Layout first, Layout second) {
  if (first.has_failed || second.has_failed) return first.has_failed ? first : second;
  Layout result = {.inputs = first.inputs, .outputs = second.outputs};
  if (!outputs_fit(&first.outputs, &second.inputs, "compose", "input", &result)) return result;
  int count = dims_bits(&first.inputs);
  dims_repack(&first.outputs, &second.inputs, NULL, first.bases, count, result.bases);
  for (int i = 0; i < count; i++) result.bases[i] = combine_vectors(second.bases, result.bases[i]);
  return result;
}

// As layout_invert_and_compose, from the bases of its first layout as points of the outputs of `b`.
static Layout solve(const LayoutDims *inputs, const uint64_t *wanted, const Layout *b, bool has_same_outputs) {
  Layout result = {.inputs = *inputs, .outputs = b->inputs};
  uint64_t solved = 0, deferred = 0;
  FOR_EACH (input, *inputs) {
    if (!has_same_outputs || input.size != layout_input_size(b, input.name)) continue;
    int from = dims_first_bit(inputs, input_index), to = layout_bases(b, input.name) - b->bases;
    if (memcmp(wanted + from, b->bases + to, dim_bits(input) * sizeof(*wanted)) != 0) continue;
    for (int bit = 0; bit < dim_bits(input); bit++) result.bases[from + bit] = bit_at(to + bit);
    solved |= shift_up(input.size - 1, from);
    deferred |= shift_up(input.size - 1, to);
  }
  Span image = {0};
  uint64_t turns[] = {low_bits(dims_bits(&b->inputs)) & ~deferred, deferred};
  for (int turn = 0; turn < COUNT_OF(turns); turn++)
    for (uint64_t rest = turns[turn]; rest; rest &= rest - 1)
      span_add(&image, b->bases[lowest_bit(rest)], rest & -rest);
  for (uint64_t rest = low_bits(dims_bits(inputs)) & ~solved; rest; rest &= rest - 1)
    if (!span_holds(&image, wanted[lowest_bit(rest)], &result.bases[lowest_bit(rest)]))
      return layout_failure("invert_and_compose: the first layout reaches an element that the second does not");
  return result;
}

Layout layout_invert_and_compose(Layout a, Layout b) {
  if (a.has_failed || b.has_failed) return a.has_failed ? a : b;
  if (!outputs_fit(&a.outputs, &b.outputs, "invert_and_compose", "output", &a)) return a;
  uint64_t wanted[WORD_BITS];
  dims_repack(&a.outputs, &b.outputs, NULL, a.bases, dims_bits(&a.inputs), wanted);
  return solve(&a.inputs, wanted, &b, dims_bits(&a.outputs) == dims_bits(&b.outputs));
}

Layout layout_invert(Layout layout) {
  if (layout.has_failed || dims_bits(&layout.inputs) == dims_bits(&layout.outputs)) return layout_pseudoinvert(layout);
  return layout_failure("invert: expected as many input bits as output bits, found %d and %d",
                        dims_bits(&layout.inputs), dims_bits(&layout.outputs));
}

Layout layout_pseudoinvert(Layout layout) {
  if (layout.has_failed) return layout;
  uint64_t units[WORD_BITS];
  for (int i = 0; i < WORD_BITS; i++) units[i] = bit_at(i);
  Layout inverse = solve(&layout.outputs, units, &layout, true);
  if (!inverse.has_failed) return inverse;
  return layout_failure("an inverse needs a surjective layout, but the bases span %d of the %d output bits",
                        layout_rank(&layout), dims_bits(&layout.outputs));
}

bool layout_is_trivial_over(const Layout *layout, LayoutNames dims) {
  assert(!layout->has_failed);
  FOR_EACH (name, dims) {
    if (dims_find(&layout->inputs, name) < 0 || dims_find(&layout->outputs, name) < 0) return false;
    if (layout_input_size(layout, name) != layout_output_size(layout, name)) return false;
    uint64_t own = dims_mask(&layout->inputs, name), image = dims_mask(&layout->outputs, name);
    for (int i = 0, count = dims_bits(&layout->inputs); i < count; i++) {
      bool is_own = own >> i & 1;
      if (is_own ? layout->bases[i] != bit_at(i - lowest_bit(own) + lowest_bit(image)) : layout->bases[i] & image)
        return false;
    }
  }
  return true;
}

Layout layout_quotient(Layout layout, LayoutNames dims) {
  if (layout.has_failed) return layout;
  if (!layout_is_trivial_over(&layout, dims)) return layout_failure("quotient: the layout is not trivial over those");
  return layout_project(&layout, dims_filter(&layout.inputs, &dims, false), dims_filter(&layout.outputs, &dims, false));
}
