// Pooling rectangles of images, [batch, channels, height, width], into a fixed number of bins each. The result is
// [regions, channels, bin rows, bin columns].
#pragma once

#include "ops/sizes.h"

typedef struct {
  Value *boxes;   // [regions, 4] floats: left, top, right, bottom.
  Value *images;  // [regions] signed integers: the place of each one's image in the batch.
  double scale;   // From the boxes' coordinates to elements.
  int64_t bins[2];
} Regions;

typedef struct {
  int64_t sample_count;  // Along each side of a bin; 0 takes one for each element that the side spans.
  bool is_half_pixel;    // Element i lies at i + 1/2. Otherwise it lies at i, and a box spans at least one.
  bool takes_maximum;    // Of the weighted corners of all samples, in place of the mean of the samples.
} RegionSampling;

// He et al., "Mask R-CNN": bins are sampled by linear interpolation.
Value *tensor_align_regions(Builder *builder, SymbolicEvaluator *evaluator, Value *image, const Regions *regions,
                            RegionSampling sampling);
// Girshick, "Fast R-CNN": boxes and bins are rounded to whole elements, of which each bin takes the maximum, or 0.
Value *tensor_pool_regions(Builder *builder, SymbolicEvaluator *evaluator, Value *image, const Regions *regions);
