// Operators that spread each element over a window: the transposes of convolution, unfolding and pooling.
#include <inttypes.h>

#include "import/onnx/operators/windows.h"
#include "ops/broadcast.h"
#include "ops/general_convolution.h"
#include "ops/put.h"
#include "ops/view.h"

// What `count` windows cover, padding included.
static Expr *covered_extent(Builder *builder, const WindowDimension *dimension, Expr *count) {
  Context *context = builder->context;
  Expr *span = window_span(builder, dimension);
  return span ? expr_add(context, expr_scale(context, expr_offset(context, count, -1), dimension->stride), span) : NULL;
}

static Expr *less_padding(Context *context, const WindowDimension *dimension, Expr *extent) {
  return expr_subtract(context, extent, expr_add(context, dimension->low, dimension->high));
}

// Gives the extents of ConvTranspose's result, and leaves in `low` what is cut from the start of each.
static bool read_transposed_extents(Node *node, Window *window, Expr **extents) {
  Context *context = node->context;
  int64_t extra[MAX_RANK], given[MAX_RANK];
  if (!node_spatial_integers(node, "output_padding", window->rank, 0, extra) ||
      !node_spatial_integers(node, "output_shape", window->rank, 0, given)) {
    return false;
  }
  const AttributeProto *output_shape = node_attribute(node, "output_shape", ATTRIBUTE_INTEGERS);
  bool is_given = output_shape && output_shape->integers.count;
  AutoPad auto_pad = node_auto_pad(node);
  Expr *zero = expr_constant(context, 0);
  for (int i = 0; i < window->rank; i++) {
    WindowDimension *dimension = &window->dimensions[i];
    Expr *count = node->inputs[0]->shape.extents[dimension->axis];
    Expr *whole = covered_extent(node->builder, dimension, count);
    if (!whole) return false;
    whole = expr_offset(context, whole, extra[i]);
    if (!is_given && auto_pad == PADDING_EXPLICIT) {
      extents[i] = less_padding(context, dimension, whole);
      continue;
    }
    extents[i] = is_given                    ? expr_constant(context, given[i])
                 : auto_pad == PADDING_VALID ? whole
                                             : expr_scale(context, count, dimension->stride);
    Expr *excess = expr_max(context, expr_subtract(context, whole, extents[i]), zero);
    dimension->low =
        expr_divide(context, expr_offset(context, excess, auto_pad != PADDING_SAME_UPPER), expr_constant(context, 2));
  }
  return true;
}

// [inputs, outputs of a group, ...] -> [outputs, inputs of a group, ...]
static Value *swap_channels(Builder *builder, Value *kernel, int64_t group_count) {
  Context *context = builder->context;
  Expr *inputs = kernel->shape.extents[0], *outputs = kernel->shape.extents[1];
  Expr *groups = expr_constant(context, group_count);
  if (!check_divides(builder, "input channels", inputs, group_count) ||
      !check_shape(builder, &(Shape){2, {groups, outputs}})) {
    return NULL;
  }
  Shape shape = kernel->shape;
  shape.extents[0] = expr_multiply(context, groups, outputs);
  shape.extents[1] = expr_divide(context, inputs, groups);
  Expr **at = shape_variables(context, &shape), *output = at[0];
  at[0] = expr_add(context, expr_multiply(context, expr_divide(context, output, outputs), shape.extents[1]), at[1]);
  at[1] = expr_modulo(context, output, outputs);
  return build_map(builder, &shape, scalar_read(context, kernel, at));
}

static Value *import_transposed_convolution(Node *node) {
  Value *input = node->inputs[0], *kernel = node->inputs[1];
  Window window;
  Expr *extents[MAX_RANK];
  if (!node_check_rank(node, 1, input->shape.rank, input->shape.rank) ||
      !node_stated_window(node, &kernel->shape, &window) || !read_transposed_extents(node, &window, extents)) {
    return NULL;
  }
  Convolution convolution = node_convolution(node, &window);
  kernel = swap_channels(node->builder, kernel, convolution.group_count);
  return kernel ? tensor_convolve_transposed(node->builder, input, kernel, node->inputs[2], &convolution, extents)
                : NULL;
}

static Value *import_columns_to_image(Node *node) {
  Context *context = node->context;
  Value *columns = node->inputs[0];
  Shape image, block;
  if (!node_check_rank(node, 0, 3, 3) || !node_shape(node, (ListSource){.name = "image_shape", .input = 1}, &image) ||
      !node_shape(node, (ListSource){.name = "block_shape", .input = 2}, &block) ||
      !check_shape(node->builder, &image) || !check_shape(node->builder, &block) ||
      !check_rank(node->builder, FIRST_SPATIAL_AXIS + 2 * image.rank)) {
    return NULL;
  }
  if (block.rank != image.rank)
    return REJECT(node->builder, "expected %d entries in \"block_shape\", found %d", image.rank, block.rank);
  Expr *channels = expr_divide(context, columns->shape.extents[1], shape_element_count(context, &block));
  Shape shape = {FIRST_SPATIAL_AXIS + image.rank, {columns->shape.extents[0], channels}}, kernel = shape;
  for (int i = 0; i < image.rank; i++) {
    shape.extents[FIRST_SPATIAL_AXIS + i] = image.extents[i];
    kernel.extents[FIRST_SPATIAL_AXIS + i] = block.extents[i];
  }
  Window window;
  return node_stated_window(node, &kernel, &window) ? tensor_add_columns(node->builder, columns, &window, &shape)
                                                    : NULL;
}

static bool read_unpooled_shape(Node *node, Shape *shape) {
  Window window;
  if (!node_stated_window(node, NULL, &window)) return false;
  *shape = node->inputs[0]->shape;
  if (node->inputs[2]) {
    int rank = shape->rank;
    return node_shape(node, (ListSource){.name = "output_shape", .input = 2}, shape) &&
           (shape->rank == rank ||
            REJECT(node->builder, "expected %d entries in \"output_shape\", found %d", rank, shape->rank));
  }
  for (int i = 0; i < window.rank; i++) {
    const WindowDimension *dimension = &window.dimensions[i];
    Expr *whole = covered_extent(node->builder, dimension, shape->extents[dimension->axis]);
    if (!whole) return false;
    shape->extents[dimension->axis] = less_padding(node->context, dimension, whole);
  }
  return true;
}

static Value *import_max_unpool(Node *node) {
  Context *context = node->context;
  Builder *builder = node->builder;
  Value *values = node->inputs[0], *indices = node->inputs[1];
  Shape shape;
  if (!read_unpooled_shape(node, &shape) || !check_shape(builder, &shape) ||
      !check_type(builder, "the indices", indices, TYPE_I64) ||
      !check_extents(builder, "the indices", &indices->shape, &values->shape)) {
    return NULL;
  }
  Shape given = {1, {shape_element_count(context, &values->shape)}}, all = {1, {shape_element_count(context, &shape)}};
  check_between(builder, "indices", indices, expr_constant(context, 0), expr_offset(context, all.extents[0], -1));
  indices = tensor_reshape(builder, indices, &given);
  values = indices ? tensor_reshape(builder, values, &given) : NULL;
  if (!values) return NULL;
  Value *zeros = build_map(builder, &all, scalar_number(context, values->type, 0));
  Value *result = tensor_put(builder, zeros, values, (Places){indices, 0}, PUT_OVERWRITE);
  return result ? tensor_reshape(builder, result, &shape) : NULL;
}

static const Operator rows[] = {
    {"Col2Im", 18, 3, 3, 1, ON_ANY, 1, import_columns_to_image, 0},
    {"ConvTranspose", 1, 2, 3, 1, ON_FLOAT, 3, import_transposed_convolution, 0},
    {"MaxUnpool", 9, 2, 3, 1, ON_FLOAT, 1, import_max_unpool, 0},
};

const OperatorTable onnx_inverse_windows_table = {"", "Convolution and pooling", rows, COUNT_OF(rows)};
