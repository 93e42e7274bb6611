#include "layout/arrange.h"

#include <assert.h>
#include <string.h>

#include "support/integers.h"

// Copies the bases of those inputs that `target` has too, and adds them to its own.
static void add_by_name(Layout *target, const Layout *source) {
  FOR_EACH (input, target->inputs) {
    int count = min_of(dim_bits(input), layout_input_bits(source, input.name));
    uint64_t moved[WORD_BITS], *bases = target->bases + dims_first_bit(&target->inputs, input_index);
    dims_repack(&source->outputs, &target->outputs, NULL, layout_bases(source, input.name), count, moved);
    for (int bit = 0; bit < count; bit++) bases[bit] ^= moved[bit];
  }
}

Layout layout_project(const Layout *layout, LayoutDims inputs, LayoutDims outputs) {
  if (layout->has_failed) return *layout;
  Layout result = layout_new(&inputs, &outputs);
  add_by_name(&result, layout);
  return result;
}

static const char *first_missing(const LayoutDims *dims, const LayoutNames *names) {
  FOR_EACH (name, *names)
    if (dims_find(dims, name) < 0) return name;
  return NULL;
}

static Layout transpose(const Layout *layout, const LayoutNames *order, bool is_inputs) {
  if (layout->has_failed) return *layout;
  const LayoutDims *old = is_inputs ? &layout->inputs : &layout->outputs;
  const char *side = is_inputs ? "input" : "output", *missing = first_missing(old, order);
  if (missing) return layout_failure("transpose: the layout has no %s \"%s\"", side, missing);
  if (order->count != old->count)
    return layout_failure("transpose: expected the names of all %d %ss, found %d", old->count, side, order->count);
  LayoutDims dims = dims_select(old, order);
  return layout_project(layout, is_inputs ? dims : layout->inputs, is_inputs ? layout->outputs : dims);
}

Layout layout_transpose_inputs(Layout layout, LayoutNames order) { return transpose(&layout, &order, true); }

Layout layout_transpose_outputs(Layout layout, LayoutNames order) { return transpose(&layout, &order, false); }

static Layout reshape(const Layout *layout, const LayoutDims *inputs, const LayoutDims *outputs) {
  if (layout->has_failed) return *layout;
  Layout result = layout_new(inputs, outputs);
  if (result.has_failed) return result;
  const LayoutDims *sides[][2] = {{&layout->inputs, inputs}, {&layout->outputs, outputs}};
  for (int i = 0; i < COUNT_OF(sides); i++)
    if (dims_bits(sides[i][0]) != dims_bits(sides[i][1]))
      return layout_failure("reshape: expected sizes that multiply to 2^%d, found 2^%d", dims_bits(sides[i][0]),
                            dims_bits(sides[i][1]));
  memcpy(result.bases, layout->bases, sizeof(result.bases));
  return result;
}

Layout layout_reshape_inputs(Layout layout, LayoutDims inputs) { return reshape(&layout, &inputs, &layout.outputs); }

Layout layout_reshape_outputs(Layout layout, LayoutDims outputs) { return reshape(&layout, &layout.inputs, &outputs); }

static Layout flatten(Layout *layout, LayoutDims *side) {
  int bits = dims_bits(side);
  if (bits > LAYOUT_MAX_DIM_BITS)
    return layout_failure("flatten: expected at most %d bits, found %d", LAYOUT_MAX_DIM_BITS, bits);
  if (side->count) *side = LAYOUT_DIMS({side->items[0].name, bit_at(bits)});
  return *layout;
}

Layout layout_flatten_inputs(Layout layout) { return flatten(&layout, &layout.inputs); }

Layout layout_flatten_outputs(Layout layout) { return flatten(&layout, &layout.outputs); }

Layout layout_sublayout(Layout layout, LayoutNames inputs, LayoutNames outputs) {
  if (layout.has_failed) return layout;
  const char *missing = first_missing(&layout.inputs, &inputs);
  if (missing) return layout_failure("sublayout: the layout has no input \"%s\"", missing);
  missing = first_missing(&layout.outputs, &outputs);
  if (missing) return layout_failure("sublayout: the layout has no output \"%s\"", missing);
  return layout_project(&layout, dims_filter(&layout.inputs, &inputs, true),
                        dims_filter(&layout.outputs, &outputs, true));
}

bool layout_is_zero(const Layout *layout) { return layout_rank(layout) == 0; }

static Layout concat(const Layout *a, const Layout *b, bool is_inputs) {
  if (a->has_failed || b->has_failed) return a->has_failed ? *a : *b;
  LayoutDims inputs = a->inputs, outputs = a->outputs, *joined = is_inputs ? &inputs : &outputs;
  if (!dims_equal_in_any_order(is_inputs ? &outputs : &inputs, is_inputs ? &b->outputs : &b->inputs))
    return layout_failure("concat: expected layouts with the same %s", is_inputs ? "outputs" : "inputs");
  FOR_EACH (dim, is_inputs ? b->inputs : b->outputs) {
    if (joined->count < LAYOUT_MAX_DIMS) joined->items[joined->count] = dim;
    joined->count++;
  }
  Layout result = layout_project(a, inputs, outputs);
  add_by_name(&result, b);
  return result;
}

Layout layout_concat_inputs(Layout a, Layout b) { return concat(&a, &b, true); }

Layout layout_concat_outputs(Layout a, Layout b) { return concat(&a, &b, false); }

bool action_is_valid(const int *action, int count, int bits) {
  uint64_t chosen = 0;
  for (int i = 0; i < count && i < bits; i++)
    if (action[i] >= 0 && action[i] < bits) chosen |= bit_at(action[i]);
  return __builtin_popcountll(chosen) == count;
}

Layout layout_select_bases(Layout layout, const char *input, const int *action, int count) {
  if (layout.has_failed) return layout;
  int position = dims_find(&layout.inputs, input), bits = layout_input_bits(&layout, input);
  if (position < 0) return layout_failure("the layout has no input \"%s\"", input);
  if (!action_is_valid(action, count, bits))
    return layout_failure("input \"%s\": expected an action that lists distinct bits below %d", input, bits);
  LayoutDims inputs = layout.inputs;
  inputs.items[position].size = bit_at(count);
  Layout result = layout_project(&layout, inputs, layout.outputs);
  int first = dims_first_bit(&inputs, position);
  for (int i = 0; i < count; i++) result.bases[first + i] = layout.bases[first + action[i]];
  return result;
}

int64_t action_source(const int *action, int count, int64_t value) {
  int64_t source = 0;
  for (int i = 0; i < count; i++) source |= (value >> i & 1) << action[i];
  return source;
}

Layout layout_remove_bases(Layout layout, const char *input, uint64_t mask) {
  if (layout.has_failed) return layout;
  int action[WORD_BITS], count = 0;
  for (int bit = 0; bit < layout_input_bits(&layout, input); bit++)
    if (!(mask >> bit & 1)) action[count++] = bit;
  return layout_select_bases(layout, input, action, count);
}

Layout layout_remove_zero_bases(Layout layout, const char *input) {
  return layout.has_failed ? layout : layout_remove_bases(layout, input, layout_zero_mask(&layout, input));
}

uint64_t layout_zero_mask(const Layout *layout, const char *input) {
  uint64_t mask = 0;
  for (int bit = 0; bit < layout_input_bits(layout, input); bit++)
    if (!layout_bases(layout, input)[bit]) mask |= bit_at(bit);
  return mask;
}
