// Operators that read images at positions that another tensor holds.
#include "ops/sampling.h"

#include "import/onnx/operators/windows.h"
#include "ops/broadcast.h"
#include "ops/regions.h"
#include "ops/view.h"

static Value *import_grid_sample(Node *node) {
  static const char *const modes[] = {"linear", "nearest", "cubic", NULL};
  static const char *const old_modes[] = {"bilinear", "nearest", "bicubic", NULL};
  static const FilterKind kinds[] = {FILTER_LINEAR, FILTER_NEAREST, FILTER_CUBIC};
  Value *image = node->inputs[0], *grid = node->inputs[1];
  bool aligns_corners = node_integer(node, "align_corners", 0);
  const Border borders[] = {BORDER_ZERO, BORDER_EDGE, aligns_corners ? BORDER_REFLECT : BORDER_MIRROR};
  Filter filter = {kinds[node_choice(node, "mode", node->opset < 20 ? old_modes : modes)],
                   borders[node_choice(node, "padding_mode", (const char *[]){"zeros", "border", "reflection", NULL})],
                   -0.75};
  if (!node_check_rank(node, 0, FIRST_SPATIAL_AXIS + 1, MAX_RANK) ||
      !node_check_rank(node, 1, image->shape.rank, image->shape.rank) || !node_check_floats(node, 1)) {
    return NULL;
  }
  return tensor_sample_grid(node->builder, image, grid, filter, aligns_corners);
}

static Value *import_affine_grid(Node *node) {
  Shape size;
  if (!node_check_rank(node, 0, 3, 3) || !node_shape(node, (ListSource){.name = "size", .input = 1}, &size))
    return NULL;
  if (size.rank != 4 && size.rank != 5)
    return REJECT(node->builder, "expected 4 or 5 entries in \"size\", found %d", size.rank);
  return tensor_affine_grid(node->builder, node->inputs[0], &size, node_integer(node, "align_corners", 0));
}

static Value *import_deformable_convolution(Node *node) {
  Value *image = node->inputs[0], *kernel = node->inputs[1];
  Window window;
  if (!node_check_rank(node, 1, image->shape.rank, image->shape.rank) ||
      !node_stated_window(node, &kernel->shape, &window))
    return NULL;
  Convolution convolution = node_convolution(node, &window);
  Deformation deformation = {node_integer(node, "offset_group", 1), node->inputs[2], node->inputs[4]};
  return tensor_convolve_deformed(node->builder, image, kernel, node->inputs[3], &convolution, &deformation);
}

static Value *import_region_align(Node *node) {
  static const char *const alignments[] = {"half_pixel", "output_half_pixel", NULL};
  Regions regions = {node->inputs[1],
                     node->inputs[2],
                     node_float(node, "spatial_scale", 1),
                     {node_integer(node, "output_height", 1), node_integer(node, "output_width", 1)}};
  RegionSampling sampling = {
      .sample_count = node_integer(node, "sampling_ratio", 0),
      .is_half_pixel = node->opset >= 16 && !node_choice(node, "coordinate_transformation_mode", alignments),
      .takes_maximum = node_choice(node, "mode", (const char *[]){"avg", "max", NULL})};
  if (!node_check_rank(node, 0, 4, 4) || !node_check_rank(node, 2, 1, 1) ||
      !check_signed(node->builder, "batch indices", regions.images)) {
    return NULL;
  }
  return tensor_align_regions(node->builder, node->evaluator, node->inputs[0], &regions, sampling);
}

// Each row of input 1 is the index of an image and then a box.
static Value *import_region_pool(Node *node) {
  Context *context = node->context;
  Builder *builder = node->builder;
  Value *table = node->inputs[1];
  Regions regions = {.scale = node_float(node, "spatial_scale", 1)};
  if (!node_check_rank(node, 0, 4, 4) || !node_check_rank(node, 1, 2, 2) ||
      !check_extent(builder, "the length of a region", table->shape.extents[1], expr_constant(context, 5)) ||
      !node_required_attribute(node, "pooled_shape", ATTRIBUTE_INTEGERS) ||
      !node_spatial_integers(node, "pooled_shape", 2, 0, regions.bins)) {
    return NULL;
  }
  regions.images = tensor_convert(builder, tensor_select(builder, table, 1, expr_constant(context, 0)), TYPE_I64);
  regions.boxes = tensor_slice_axis(builder, table, 1, (Span){expr_constant(context, 1), expr_constant(context, 4), 1});
  return regions.boxes ? tensor_pool_regions(builder, node->evaluator, node->inputs[0], &regions) : NULL;
}

static const Operator rows[] = {
    {"AffineGrid", 20, 2, 2, 1, ON_FLOAT, 1, import_affine_grid, 0},
    {"DeformConv", 19, 3, 5, 1, ON_FLOAT, 5, import_deformable_convolution, 0},
    {"GridSample", 16, 2, 2, 1, ON_ANY, 1, import_grid_sample, 0},
    {"MaxRoiPool", 1, 2, 2, 1, ON_FLOAT, 2, import_region_pool, 0},
    {"RoiAlign", 10, 3, 3, 1, ON_FLOAT, 2, import_region_align, 0},
};

const OperatorTable onnx_sampling_table = {"", "Images", rows, COUNT_OF(rows)};
