// Convolution and pooling, over tensors of [batch, channels, spatial...].
#include <inttypes.h>

#include "import/onnx/operators.h"
#include "ops/contraction.h"

enum { FIRST_SPATIAL_AXIS = 2 };

typedef enum { PADDING_EXPLICIT, PADDING_VALID, PADDING_SAME_UPPER, PADDING_SAME_LOWER } AutoPad;

// An absent or empty list gives `fallback` throughout.
static bool read_integers(Node *node, const char *name, int count, int64_t fallback, int64_t *integers) {
  const AttributeProto *attribute = node_attribute(node, name, ATTRIBUTE_INTEGERS);
  int given = attribute ? attribute->integers.count : 0;
  if (given && given != count)
    return REJECT(node->builder, "expected %d entries in \"%s\", found %d", count, name, given);
  for (int i = 0; i < count; i++) {
    integers[i] = given ? attribute->integers.items[i] : fallback;
    if (integers[i] < 0 || integers[i] > INT32_MAX) {
      return REJECT(node->builder, "expected \"%s\" from 0 to %d, found %" PRId64, name, INT32_MAX, integers[i]);
    }
  }
  return true;
}

// How much longer than `extent` a dimension must be for exactly `count` windows.
static Expr *room_needed(Context *context, const WindowDimension *dimension, Expr *span, Expr *extent, Expr *count) {
  Expr *last_start = expr_scale(context, expr_offset(context, count, -1), dimension->stride);
  return expr_subtract(context, expr_add(context, last_start, span), extent);
}

// Sets the padding that the attributes imply. Where they fix the number of windows, the overhang makes it so.
static bool imply_padding(Node *node, WindowDimension *dimension, AutoPad auto_pad, bool rounds_up) {
  Context *context = node->context;
  Expr *span = window_span(node->builder, dimension), *extent = node->inputs[0]->shape.extents[dimension->axis];
  if (!span) return false;
  Expr *stride = expr_constant(context, dimension->stride), *zero = expr_constant(context, 0), *count;
  if (auto_pad == PADDING_SAME_UPPER || auto_pad == PADDING_SAME_LOWER) {
    count = expr_ceil_divide(context, extent, stride);
    Expr *total = expr_max(context, room_needed(context, dimension, span, extent, count), zero);
    dimension->low =
        expr_divide(context, expr_offset(context, total, auto_pad == PADDING_SAME_LOWER), expr_constant(context, 2));
    dimension->high = expr_subtract(context, total, dimension->low);
  } else if (auto_pad == PADDING_EXPLICIT && rounds_up) {
    // No window starts in the high padding.
    Expr *starts = expr_add(context, extent, dimension->low);
    Expr *slack = expr_subtract(context, expr_add(context, starts, dimension->high), span);
    count = expr_min(context, expr_offset(context, expr_ceil_divide(context, slack, stride), 1),
                     expr_ceil_divide(context, starts, stride));
  } else {
    if (auto_pad == PADDING_VALID) dimension->low = dimension->high = zero;
    return true;
  }
  dimension->overhang = expr_subtract(context, room_needed(context, dimension, span, extent, count),
                                      expr_add(context, dimension->low, dimension->high));
  return true;
}

// `kernel` is the shape of a convolution's weights, or NULL for a pool.
static bool read_window(Node *node, const Shape *kernel, Window *window) {
  Context *context = node->context;
  if (!node_check_rank(node, 0, FIRST_SPATIAL_AXIS + 1, MAX_RANK)) return false;
  if (!kernel && !node_required_attribute(node, "kernel_shape", ATTRIBUTE_INTEGERS)) return false;
  int rank = window->rank = node->inputs[0]->shape.rank - FIRST_SPATIAL_AXIS;
  int64_t sizes[MAX_RANK], strides[MAX_RANK], dilations[MAX_RANK], pads[2 * MAX_RANK];
  if (!read_integers(node, "kernel_shape", rank, 0, sizes) || !read_integers(node, "strides", rank, 1, strides) ||
      !read_integers(node, "dilations", rank, 1, dilations) || !read_integers(node, "pads", 2 * rank, 0, pads)) {
    return false;
  }
  AutoPad auto_pad =
      node_choice(node, "auto_pad", (const char *[]){"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL});
  bool rounds_up = !kernel && node_integer(node, "ceil_mode", 0);
  for (int i = 0; i < rank; i++) {
    int axis = FIRST_SPATIAL_AXIS + i;
    Expr *declared = expr_constant(context, sizes[i]), *size = kernel ? kernel->extents[axis] : declared;
    if (sizes[i] && !check_extent(node->builder, "the size of the weights' window", size, declared)) return false;
    window->dimensions[i] = (WindowDimension){.axis = axis,
                                              .size = size,
                                              .stride = strides[i],
                                              .dilation = dilations[i],
                                              .low = expr_constant(context, pads[i]),
                                              .high = expr_constant(context, pads[rank + i])};
    if (!imply_padding(node, &window->dimensions[i], auto_pad, rounds_up)) return false;
  }
  return true;
}

static Value *import_convolution(Node *node) {
  Value *input = node->inputs[0], *kernel = node->inputs[1];
  Convolution convolution = {.channel_axis = 1,
                             .kernel_output_axis = 0,
                             .kernel_input_axis = 1,
                             .group_count = node_integer(node, "group", 1)};
  if (!node_check_rank(node, 1, input->shape.rank, input->shape.rank) ||
      !read_window(node, &kernel->shape, &convolution.window))
    return NULL;
  for (int i = 0; i < convolution.window.rank; i++) convolution.kernel_window_axes[i] = FIRST_SPATIAL_AXIS + i;
  return tensor_convolve(node->builder, input, kernel, node->inputs[2], &convolution, input->type);
}

static Value *import_max_pool(Node *node) {
  Value *input = node->inputs[0];
  Window window;
  bool is_column_major = node_integer(node, "storage_order", 0);
  if (!read_window(node, NULL, &window)) return NULL;
  if (node_wants_output(node, 1)) {
    int order[MAX_RANK], rank = input->shape.rank;
    for (int i = 0; i < rank; i++)
      order[i] = is_column_major && i >= FIRST_SPATIAL_AXIS ? FIRST_SPATIAL_AXIS + rank - 1 - i : i;
    node->outputs[1] = tensor_window_maximum_position(node->builder, input, &window, order);
    if (!node->outputs[1]) return NULL;
  }
  return tensor_window_reduce(node->builder, input, &window, SCALAR_MAX);
}

static Value *import_average_pool(Node *node) {
  Window window;
  if (!read_window(node, NULL, &window)) return NULL;
  return tensor_window_average(node->builder, node->inputs[0], &window, node_integer(node, "count_include_pad", 0));
}

static const Operator rows[] = {
    {"AveragePool", 1, 1, 1, 1, ON_FLOAT, 1, import_average_pool, 0},
    {"Conv", 1, 2, 3, 1, ON_FLOAT, 3, import_convolution, 0},
    {"MaxPool", 1, 1, 1, 2, ON_NUMBER, 1, import_max_pool, 0},
};

const OperatorTable onnx_windows_table = {"", "Convolution and pooling", rows, COUNT_OF(rows)};
