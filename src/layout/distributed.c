#include "layout/distributed.h"

#include <inttypes.h>

#include "layout/algebra.h"
#include "layout/arrange.h"
#include "support/integers.h"

static bool is_width(int bits) { return is_power_of_2(bits) && bits >= 8 && bits <= 8 * WIDEST_ACCESS_BYTES; }

Layout distributed_form(const Layout *layout, const TransferOptions *options) {
  if (layout->has_failed) return *layout;
  if (!is_width(options->element_bits))
    return layout_failure("expected elements of 8, 16, 32, 64 or 128 bits, found %d", options->element_bits);
  if (options->vector_bits && !is_width(options->vector_bits))
    return layout_failure("expected vectors of 8, 16, 32, 64 or 128 bits, found %d", options->vector_bits);
  LayoutNames names = LAYOUT_NAMES(LAYOUT_REGISTER, LAYOUT_LANE, LAYOUT_WARP, LAYOUT_BLOCK);
  LayoutDims others = dims_filter(&layout->inputs, &names, false);
  if (others.count)
    return layout_failure("expected the inputs register, lane, warp and block, found \"%s\"", others.items[0].name);
  if (layout_input_bits(layout, LAYOUT_LANE) > WARP_LANE_BITS)
    return layout_failure("expected at most 32 lanes, found %" PRId64, layout_input_size(layout, LAYOUT_LANE));
  int bits = max_of(dims_bits(&layout->inputs), dims_bits(&layout->outputs));
  if (bits > MAX_DISTRIBUTED_BITS)
    return layout_failure("expected at most 2^%d elements, found 2^%d", MAX_DISTRIBUTED_BITS, bits);
  return layout_project(layout, dims_select(&layout->inputs, &names), layout->outputs);
}

static Layout check_pair(const Layout *source, const Layout *target) {
  if (source->has_failed || target->has_failed) return source->has_failed ? *source : *target;
  for (int i = 1; i < source->inputs.count; i++) {
    LayoutDim from = source->inputs.items[i], to = target->inputs.items[i];
    if (from.size != to.size)
      return layout_failure("expected the same number of %ss in both layouts, found %" PRId64 " and %" PRId64,
                            from.name, from.size, to.size);
  }
  if (!dims_equal_in_any_order(&source->outputs, &target->outputs))
    return layout_failure("expected layouts of one tensor, but their outputs differ in names or sizes");
  if (layout_invert_and_compose(*target, *source).has_failed)
    return layout_failure("the target holds an element that the source lacks");
  return *source;
}

bool distributed_pair(Layout *source, Layout *target, const TransferOptions *options) {
  *source = distributed_form(source, options);
  *target = distributed_form(target, options);
  *source = check_pair(source, target);
  *target = layout_project(target, target->inputs, source->outputs);
  return !source->has_failed;
}

Span distributed_span(const Layout *layout, const char *last) {
  return span_of(layout->bases, dims_first_bit(&layout->inputs, dims_find(&layout->inputs, last) + 1));
}

// This is "the quotient of target.invert_and_compose(source) by these inputs exists", for the best choice of preimages.
bool distributed_stays_within(const Layout *source, const Layout *target, const char *input) {
  const uint64_t *from = layout_bases(source, input), *to = layout_bases(target, input);
  for (int i = 0; from + i < source->bases + dims_bits(&source->inputs); i++)
    if (from[i] != to[i]) return false;
  Span inner = span_of(source->bases, from - source->bases);
  for (const uint64_t *basis = target->bases; basis < to; basis++)
    if (!span_holds(&inner, *basis, NULL)) return false;
  return true;
}

int transfer_vector_bits(const TransferOptions *options) {
  int bits = options->vector_bits ? options->vector_bits : 8 * WIDEST_ACCESS_BYTES;
  return lowest_bit(max_of(bits / options->element_bits, 1));
}
