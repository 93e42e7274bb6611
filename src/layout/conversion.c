#include "layout/conversion.h"

#include "layout/algebra.h"
#include "layout/arrange.h"

static Layout registers_of(const Layout *layout) {
  return layout_project(layout, LAYOUT_DIMS(layout->inputs.items[0]), layout->outputs);
}

Conversion conversion_plan(Layout source, Layout target, const TransferOptions *options) {
  if (!distributed_pair(&source, &target, options)) return (Conversion){CONVERSION_FAILED, .failure = source};
  if (!options->must_use_shared) {
    if (distributed_stays_within(&source, &target, LAYOUT_LANE))
      return (Conversion){layout_equal(&source, &target) ? CONVERSION_NONE : CONVERSION_REGISTERS,
                          .rename = layout_invert_and_compose(registers_of(&target), registers_of(&source))};
    Conversion conversion = {.method = CONVERSION_SHUFFLES};
    if (distributed_stays_within(&source, &target, LAYOUT_WARP) &&
        shuffles_plan(&source, &target, options->element_bits, &conversion.shuffles))
      return conversion;
  }
  return (Conversion){CONVERSION_SHARED, .swizzle = swizzle_search(source, target, options)};
}
