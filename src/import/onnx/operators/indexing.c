// Operators that take, join or surround parts of tensors.
#include <inttypes.h>

#include "import/onnx/operators.h"
#include "ops/gather.h"
#include "ops/view.h"
#include "support/integers.h"

// The given axes, or else the first `count`.
static bool read_axes_or_first(Node *node, ListSource source, int count, Axes *axes) {
  if (!node_axes(node, source, node->inputs[0]->shape.rank, axes)) return false;
  if (axes->is_given) return true;
  for (; axes->count < count; axes->count++) axes->items[axes->count] = axes->count;
  return node_check_rank(node, 0, count, MAX_RANK);
}

// Counts a negative position from the end, and clamps it. Exporters write the extremes of int64 for "to the end".
static Expr *slice_position(Context *context, Expr *given, Expr *extent, Expr *low, Expr *high) {
  if (given->bounds.min >= MAX_EXTENT) return high;
  Expr *position =
      given->bounds.max < -MAX_EXTENT ? low : expr_select(context, given, given, expr_add(context, given, extent));
  return expr_min(context, expr_max(context, position, low), high);
}

// Makes dimension `axis` of `shape` the slice's, and gives the index that it reads.
static Expr *slice_axis(Node *node, Shape *shape, int axis, Expr *start, Expr *end, Expr *step) {
  Context *context = node->context;
  Expr *extent = shape->extents[axis], *zero = expr_constant(context, 0);
  step = expr_clamp(context, step, expr_constant(context, -MAX_EXTENT), expr_constant(context, MAX_EXTENT));
  Expr *stride = expr_max(context, step, expr_scale(context, step, -1));
  if (!require_that(node->builder, expr_offset(context, stride, -1), "expected a step other than 0, found 0"))
    return NULL;
  Expr *before = expr_select(context, step, zero, expr_constant(context, -1)),
       *high = expr_add(context, extent, before);
  start = slice_position(context, start, extent, zero, high);
  end = slice_position(context, end, extent, before, high);
  Expr *distance = expr_select(context, step, expr_subtract(context, end, start), expr_subtract(context, start, end));
  Expr *count = expr_ceil_divide(context, distance, expr_max(context, stride, expr_constant(context, 1)));
  shape->extents[axis] =
      size_abbreviate(node->builder, node->evaluator, expr_max(context, count, zero), "the slice's length");
  return expr_add(context, start, expr_multiply(context, step, expr_variable(context, axis, shape->extents[axis])));
}

static bool read_bounds(Node *node, ListSource source, ExprList *bounds) {
  if (!node_list_within(node, source, SIZE_SATURATED, MAX_RANK, bounds)) return false;
  return bounds->items || REJECT(node->builder, "expected \"%s\", found none", source.name);
}

static Value *import_slice(Node *node) {
  Context *context = node->context;
  Value *value = node->inputs[0];
  ExprList starts, ends, steps;
  Axes axes;
  if (!read_bounds(node, (ListSource){"starts", 1, 10}, &starts) ||
      !read_bounds(node, (ListSource){"ends", 2, 10}, &ends) ||
      !read_axes_or_first(node, (ListSource){"axes", 3, 10}, starts.count, &axes) ||
      !node_list_within(node, (ListSource){.name = "steps", .input = 4}, SIZE_SATURATED, MAX_RANK, &steps)) {
    return NULL;
  }
  int step_count = steps.items ? steps.count : starts.count;
  if (ends.count != starts.count || axes.count != starts.count || step_count != starts.count) {
    return REJECT(node->builder, "expected as many starts, ends, axes and steps, found %d, %d, %d and %d", starts.count,
                  ends.count, axes.count, step_count);
  }
  Shape shape = value->shape;
  Expr **indices = shape_variables(context, &shape);
  for (int i = 0; i < axes.count; i++) {
    int axis = axes.items[i];
    indices[axis] = slice_axis(node, &shape, axis, starts.items[i], ends.items[i],
                               steps.items ? steps.items[i] : expr_constant(context, 1));
    if (!indices[axis]) return NULL;
  }
  return check_shape(node->builder, &shape) ? build_map(node->builder, &shape, scalar_read(context, value, indices))
                                            : NULL;
}

// From opset 18 the last part may be smaller than the others.
static ExprList equal_parts(Node *node, Expr *extent) {
  Context *context = node->context;
  Expr *size = expr_ceil_divide(context, extent, expr_constant(context, node->output_count));
  int count = node->output_count;
  ExprList sizes = {NEW_ARRAY(&context->scratch, Expr *, count), count, count};
  for (int i = 0; i < count; i++) sizes.items[i] = size;
  if (node->opset >= 18) sizes.items[count - 1] = expr_subtract(context, extent, expr_scale(context, size, count - 1));
  return sizes;
}

static Value *import_split(Node *node) {
  Context *context = node->context;
  Value *value = node->inputs[0];
  int axis, count = node->output_count;
  ExprList sizes;
  if (!count) return REJECT(node->builder, "expected an output, found none");
  if (!node_axis(node, 0, &axis) || !node_list_within(node, (ListSource){"split", 1, 13}, SIZE_NATURAL, count, &sizes))
    return NULL;
  int64_t part_count = sizes.count ? sizes.count : node_integer(node, "num_outputs", count);
  if (part_count != count)
    return REJECT(node->builder, "expected a part for each of %d outputs, found %" PRId64, count, part_count);
  if (!sizes.count) sizes = equal_parts(node, value->shape.extents[axis]);
  Expr *start = expr_constant(context, 0);
  for (int i = 0; i < count; i++) {
    node->outputs[i] = tensor_slice_axis(node->builder, value, axis, (Span){start, sizes.items[i], 1});
    start = expr_add(context, start, sizes.items[i]);
    if (!node->outputs[i] || !check_shape(node->builder, &(Shape){1, {start}})) return NULL;
  }
  return check_extent(node->builder, "the total size of the parts", start, value->shape.extents[axis])
             ? node->outputs[0]
             : NULL;
}

static Value *import_concat(Node *node) {
  int axis;
  if (!node_required_attribute(node, "axis", ATTRIBUTE_INTEGER) || !node_axis(node, 0, &axis)) return NULL;
  return tensor_concatenate(node->builder, node->input_count, node->inputs, axis);
}

static Scalar *pad_fill(Node *node) {
  ElementType type = node->inputs[0]->type;
  if (!node->inputs[2]) return scalar_number(node->context, type, node->opset < 11 ? node_float(node, "value", 0) : 0);
  return check_type(node->builder, "the fill value", node->inputs[2], type) ? node_scalar(node, 2, "the fill value")
                                                                            : NULL;
}

static Value *import_pad(Node *node) {
  static const char *const modes[] = {
      [PAD_CONSTANT] = "constant", [PAD_EDGE] = "edge", [PAD_REFLECT] = "reflect", [PAD_WRAP] = "wrap", NULL};
  Padding padding = {.mode = node_choice(node, "mode", modes), .fill = pad_fill(node)};
  ExprList amounts;
  Axes axes;
  if (!padding.fill || !node_list(node, (ListSource){"pads", 1, 11}, 2 * MAX_RANK, &amounts) ||
      !read_axes_or_first(node, (ListSource){.name = "axes", .input = 3}, node->inputs[0]->shape.rank, &axes)) {
    return NULL;
  }
  if (amounts.count != 2 * axes.count)
    return REJECT(node->builder, "expected %d pads, found %d", 2 * axes.count, amounts.count);
  for (int i = 0; i < axes.count; i++) {
    padding.low[axes.items[i]] = amounts.items[i];
    padding.high[axes.items[i]] = amounts.items[axes.count + i];
  }
  return tensor_pad(node->builder, node->inputs[0], &padding);
}

static Value *import_trilu(Node *node) {
  Context *context = node->context;
  Value *value = node->inputs[0];
  if (!node_check_rank(node, 0, 2, MAX_RANK) ||
      (node->inputs[1] && !check_type(node->builder, "k", node->inputs[1], TYPE_I64)))
    return NULL;
  Scalar *limit = node->inputs[1] ? node_scalar(node, 1, "k") : scalar_integer(context, TYPE_I64, 0);
  if (!limit) return NULL;
  Expr **variables = shape_variables(context, &value->shape), **matrix = variables + value->shape.rank - 2;
  Scalar *diagonal = scalar_index(context, expr_subtract(context, matrix[1], matrix[0]));
  Scalar *is_kept = node_integer(node, "upper", 1) ? scalar_binary(context, SCALAR_LESS_EQUAL, limit, diagonal)
                                                   : scalar_binary(context, SCALAR_LESS_EQUAL, diagonal, limit);
  return build_map(
      node->builder, &value->shape,
      scalar_select(context, is_kept, scalar_read(context, value, variables), scalar_bits(context, value->type, 0)));
}

static bool check_indices(Node *node) { return check_signed(node->builder, "indices", node->inputs[1]); }

static Value *import_gather(Node *node) {
  Value *data = node->inputs[0], *indices = node->inputs[1];
  int axis;
  if (!check_indices(node) || !node_axis(node, 0, &axis)) return NULL;
  Scalar *known = indices->shape.rank ? NULL : symbolic_element(node->evaluator, indices, 0);
  Expr *index = known ? scalar_as_expr(node->context, known) : NULL;
  if (!index) return tensor_take(node->builder, data, indices, axis);
  Expr *position = gather_known_position(node->builder, index, data->shape.extents[axis]);
  return position ? tensor_select(node->builder, data, axis, position) : NULL;
}

static Value *import_gather_elements(Node *node) {
  int axis;
  if (!check_indices(node) || !node_axis(node, 0, &axis)) return NULL;
  return tensor_take_along_axis(node->builder, node->inputs[0], node->inputs[1], axis);
}

static Value *import_gather_nd(Node *node) {
  int64_t batch_count = node_integer(node, "batch_dims", 0);
  int64_t rank = min_of(node->inputs[0]->shape.rank, node->inputs[1]->shape.rank);
  if (batch_count < 0 || batch_count >= rank) {
    return REJECT(node->builder, "expected batch_dims to be at least 0 and below the rank %" PRId64 ", found %" PRId64,
                  rank, batch_count);
  }
  Value *indices = node_index_tuples(node, 1);
  return indices ? tensor_take_tuples(node->builder, node->inputs[0], indices, (int)batch_count) : NULL;
}

static const Operator rows[] = {
    {"Concat", 1, 1, MANY, 1, ON_ANY, MANY, import_concat, 0},
    {"Gather", 1, 2, 2, 1, ON_ANY, 1, import_gather, 0},
    {"GatherElements", 11, 2, 2, 1, ON_ANY, 1, import_gather_elements, 0},
    {"GatherND", 11, 2, 2, 1, ON_ANY, 1, import_gather_nd, 0},
    {"Pad", 1, 1, 4, 1, ON_ANY, 1, import_pad, 0},
    {"Slice", 1, 1, 5, 1, ON_ANY, 1, import_slice, 0},
    {"Split", 1, 1, 2, MANY, ON_ANY, 1, import_split, 0},
    {"Trilu", 14, 1, 2, 1, ON_ANY, 1, import_trilu, 0},
};

const OperatorTable onnx_indexing_table = {"", "Indexing", rows, COUNT_OF(rows)};
