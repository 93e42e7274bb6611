// Convolution and pooling, over tensors of [batch, channels, spatial...].
#include "import/onnx/operators/windows.h"

#include <inttypes.h>

#include "ops/arithmetic.h"
#include "ops/broadcast.h"

bool node_spatial_integers(Node *node, const char *name, int count, int64_t fallback, int64_t *integers) {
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

AutoPad node_auto_pad(Node *node) {
  return node_choice(node, "auto_pad", (const char *[]){"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL});
}

bool node_stated_window(Node *node, const Shape *kernel, Window *window) {
  Context *context = node->context;
  if (!node_check_rank(node, 0, FIRST_SPATIAL_AXIS + 1, MAX_RANK)) return false;
  if (!kernel && !node_required_attribute(node, "kernel_shape", ATTRIBUTE_INTEGERS)) return false;
  int rank = window->rank = (kernel ? kernel : &node->inputs[0]->shape)->rank - FIRST_SPATIAL_AXIS;
  int64_t sizes[MAX_RANK], strides[MAX_RANK], dilations[MAX_RANK], pads[2 * MAX_RANK];
  if (!node_spatial_integers(node, "kernel_shape", rank, 0, sizes) ||
      !node_spatial_integers(node, "strides", rank, 1, strides) ||
      !node_spatial_integers(node, "dilations", rank, 1, dilations) ||
      !node_spatial_integers(node, "pads", 2 * rank, 0, pads)) {
    return false;
  }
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
  }
  return true;
}

// As node_stated_window, with the padding that "auto_pad" and "ceil_mode" imply.
static bool node_window(Node *node, const Shape *kernel, Window *window) {
  if (!node_stated_window(node, kernel, window)) return false;
  AutoPad auto_pad = node_auto_pad(node);
  bool rounds_up = !kernel && node_integer(node, "ceil_mode", 0);
  for (int i = 0; i < window->rank; i++)
    if (!imply_padding(node, &window->dimensions[i], auto_pad, rounds_up)) return false;
  return true;
}

Convolution node_convolution(Node *node, const Window *window) {
  Convolution convolution = {.channel_axis = 1,
                             .kernel_output_axis = 0,
                             .kernel_input_axis = 1,
                             .window = *window,
                             .group_count = node_integer(node, "group", 1)};
  for (int i = 0; i < window->rank; i++) convolution.kernel_window_axes[i] = FIRST_SPATIAL_AXIS + i;
  return convolution;
}

static Value *import_convolution(Node *node) {
  Value *input = node->inputs[0], *kernel = node->inputs[1];
  Window window;
  if (!node_check_rank(node, 1, input->shape.rank, input->shape.rank) || !node_window(node, &kernel->shape, &window))
    return NULL;
  Convolution convolution = node_convolution(node, &window);
  return tensor_convolve(node->builder, input, kernel, node->inputs[2], &convolution, input->type);
}

static Value *import_max_pool(Node *node) {
  Value *input = node->inputs[0];
  Window window;
  bool is_column_major = node_integer(node, "storage_order", 0);
  if (!node_window(node, NULL, &window)) return NULL;
  if (node_wants_output(node, 1)) {
    int order[MAX_RANK], rank = input->shape.rank;
    for (int i = 0; i < rank; i++)
      order[i] = is_column_major && i >= FIRST_SPATIAL_AXIS ? FIRST_SPATIAL_AXIS + rank - 1 - i : i;
    node->outputs[1] = tensor_window_maximum_position(node->builder, input, &window, order);
    if (!node->outputs[1]) return NULL;
  }
  return tensor_window_reduce(node->builder, input, &window, SCALAR_MAX);
}

// Whether what a window covers past the padding counts toward its divisor is not in the specification. PyTorch, which
// that cites, says no, but has no dilated averages; for those the releases of ONNX's own tests give both answers.
static bool check_divisor_is_defined(Node *node, const Window *window) {
  for (int i = 0; i < window->rank; i++) {
    const WindowDimension *dimension = &window->dimensions[i];
    if (dimension->dilation > 1 && dimension->overhang &&
        !require_that(node->builder, expr_scale(node->context, dimension->overhang, -1),
                      "expected dilated windows that end within the padding, found that ceil_mode adds one that does "
                      "not, whose divisor ONNX leaves undefined under count_include_pad")) {
      return false;
    }
  }
  return true;
}

static Value *import_average_pool(Node *node) {
  Window window;
  bool counts_padding = node_integer(node, "count_include_pad", 0);
  if (!node_window(node, NULL, &window) || (counts_padding && !check_divisor_is_defined(node, &window))) return NULL;
  return tensor_window_average(node->builder, node->inputs[0], &window, counts_padding);
}

// The p-norm of each window, or of all the spatial dimensions.
static Value *import_norm_pool(Node *node) {
  Context *context = node->context;
  Builder *builder = node->builder;
  Value *input = node->inputs[0];
  bool is_global = node->variant;
  Window window;
  int64_t p = node_integer(node, "p", 2);
  if (p < 1) return REJECT(builder, "expected a p of at least 1, found %" PRId64, p);
  if (is_global ? !node_check_rank(node, 0, FIRST_SPATIAL_AXIS, MAX_RANK) : !node_window(node, NULL, &window))
    return NULL;
  Math m = {context, type_computed_in(input->type)};
  Scalar *size = magnitude(m, broadcast_read_widened(context, input, &input->shape));
  Value *powers = build_map(builder, &input->shape, formula_power(context, size, number(m, (double)p)));
  Value *sums =
      is_global ? tensor_reduce(builder, powers, REDUCE_SUM, axes_between(FIRST_SPATIAL_AXIS, input->shape.rank), true)
                : tensor_window_reduce(builder, powers, &window, SCALAR_ADD);
  if (!sums) return NULL;
  Scalar *norm = formula_power(context, broadcast_read(context, sums, &sums->shape), number(m, 1 / (double)p));
  return build_map(builder, &sums->shape, scalar_convert(context, input->type, norm));
}

static const Operator rows[] = {
    {"AveragePool", 1, 1, 1, 1, ON_FLOAT, 1, import_average_pool, 0},
    {"Conv", 1, 2, 3, 1, ON_FLOAT, 3, import_convolution, 0},
    {"GlobalLpPool", 2, 1, 1, 1, ON_FLOAT, 1, import_norm_pool, true},
    {"LpPool", 2, 1, 1, 1, ON_FLOAT, 1, import_norm_pool, false},
    {"MaxPool", 1, 1, 1, 2, ON_NUMBER, 1, import_max_pool, 0},
};

const OperatorTable onnx_windows_table = {"", "Convolution and pooling", rows, COUNT_OF(rows)};
