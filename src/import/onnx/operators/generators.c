// Operators that make tensors out of attributes and sizes.
#include <math.h>

#include "import/onnx/operators.h"
#include "import/onnx/tensor.h"
#include "ops/arithmetic.h"
#include "ops/broadcast.h"
#include "support/integers.h"

static Value *build_list(Node *node, ElementType type, int count, const void *items) {
  return build_constant(node->builder, type, &(Shape){1, {expr_constant(node->context, count)}}, count ? items : "");
}

static Value *import_constant(Node *node) {
  const AttributeProto *value = node_attribute(node, "value", ATTRIBUTE_TENSOR);
  if (!value) value = node_attribute(node, "sparse_value", ATTRIBUTE_SPARSE_TENSOR);
  if (value) return onnx_build_tensor(node->builder, node->tensors, value->tensor);
  value = node_attribute(node, "value_float", ATTRIBUTE_FLOAT);
  if (value) return build_constant(node->builder, TYPE_F32, &(Shape){0}, &value->number);
  value = node_attribute(node, "value_int", ATTRIBUTE_INTEGER);
  if (value) return build_constant(node->builder, TYPE_I64, &(Shape){0}, &value->integer);
  value = node_attribute(node, "value_floats", ATTRIBUTE_FLOATS);
  if (value) return build_list(node, TYPE_F32, value->numbers.count, value->numbers.items);
  value = node_attribute(node, "value_ints", ATTRIBUTE_INTEGERS);
  if (value) return build_list(node, TYPE_I64, value->integers.count, value->integers.items);
  if (node->has_bad_attribute) return NULL;
  return REJECT(node->builder, "expected a value of numbers, found %s",
                node->proto->attributes.count ? node->proto->attributes.items[0].name : "no attribute");
}

static Value *import_constant_of_shape(Node *node) {
  Context *context = node->context;
  Shape shape;
  if (!node_shape(node, (ListSource){.name = "shape"}, &shape) || !check_shape(node->builder, &shape)) return NULL;
  const AttributeProto *attribute = node_attribute(node, "value", ATTRIBUTE_TENSOR);
  if (!attribute) return build_map(node->builder, &shape, scalar_number(context, TYPE_F32, 0));
  Value *fill = onnx_build_tensor(node->builder, node->tensors, attribute->tensor);
  if (!fill || !check_extent(node->builder, "the size of the value", shape_element_count(context, &fill->shape),
                             expr_constant(context, 1))) {
    return NULL;
  }
  return build_map(node->builder, &shape, broadcast_read(context, fill, &fill->shape));
}

static int clamp_axis(int64_t axis, int rank) { return (int)min_of(max_of(axis < 0 ? axis + rank : axis, 0), rank); }

static Value *import_shape(Node *node) {
  Context *context = node->context;
  const Shape *shape = &node->inputs[0]->shape;
  int start = clamp_axis(node_integer(node, "start", 0), shape->rank);
  int count = clamp_axis(node_integer(node, "end", shape->rank), shape->rank) - start;
  if (count <= 0) return build_list(node, TYPE_I64, 0, NULL);
  Scalar *extents[MAX_RANK];
  for (int i = 0; i < count; i++) extents[i] = scalar_index(context, shape->extents[start + i]);
  Expr *length = expr_constant(context, count);
  return build_map(node->builder, &(Shape){1, {length}},
                   scalar_choose(context, expr_variable(context, 0, length), count, extents));
}

static Value *import_size(Node *node) {
  Expr *count = shape_element_count(node->context, &node->inputs[0]->shape);
  return build_map(node->builder, &(Shape){0}, scalar_index(node->context, count));
}

// A size or a moderate whole number, even as a float; otherwise NULL.
static Expr *as_whole_number(Context *context, Scalar *scalar) {
  if (scalar->opcode == SCALAR_CONSTANT) {
    double value = bits_to_double(scalar->type, scalar->bits);
    return value == floor(value) && fabs(value) <= MAX_EXTENT ? expr_constant(context, (int64_t)value) : NULL;
  }
  bool is_converted = type_is_float(scalar->type) && scalar->opcode == SCALAR_CONVERT;
  return scalar_as_expr(context, is_converted ? scalar->operands[0] : scalar);
}

// NULL unless the bounds are whole numbers that follow from sizes, and the step is a constant one.
static Expr *count_range_of_sizes(Context *context, Scalar *start, Scalar *limit, Scalar *delta) {
  Expr *first = as_whole_number(context, start), *end = as_whole_number(context, limit),
       *step = as_whole_number(context, delta);
  if (!first || !end || !step || !expr_is_constant(step)) return NULL;
  int sign = step->value < 0 ? -1 : 1;
  Expr *count = expr_ceil_divide(context, expr_scale(context, expr_subtract(context, end, first), sign),
                                 expr_scale(context, step, sign));
  return expr_max(context, count, expr_constant(context, 0));
}

// The distance is unsigned, since it may not fit an i64.
static Scalar *count_integers(Context *context, Scalar *start, Scalar *limit, Scalar *delta) {
  Math m = {context, start->type}, wide = {context, TYPE_U64};
  Scalar *falls = is_below(m, delta, 0), *low = choose(m, falls, limit, start), *high = choose(m, falls, start, limit);
  Scalar *distance = subtract(wide, scalar_convert(context, TYPE_U64, high), scalar_convert(context, TYPE_U64, low));
  Scalar *stride = scalar_convert(context, TYPE_U64, magnitude(m, scalar_convert(context, TYPE_I64, delta)));
  Scalar *count = plus(wide, divide(wide, subtract(wide, distance, number(wide, 1)), stride), 1);
  return choose(wide, is_less(m, low, high), count, number(wide, 0));
}

// NaN gives -1.
static Scalar *count_floats(Context *context, Scalar *start, Scalar *limit, Scalar *delta) {
  Math m = {context, TYPE_F64};
  Scalar *distance = subtract(m, scalar_convert(context, TYPE_F64, limit), scalar_convert(context, TYPE_F64, start));
  Scalar *count = unary(m, SCALAR_CEIL, divide(m, distance, scalar_convert(context, TYPE_F64, delta)));
  return scalar_convert(context, TYPE_I64, except(m, is_nan(m, count), -1, at_least(m, count, 0)));
}

static Expr *count_range(Node *node, Scalar *start, Scalar *limit, Scalar *delta) {
  Context *context = node->context;
  if (!check_truth(node->builder, scalar_convert(context, TYPE_BOOL, delta), "expected a step other than 0, found 0"))
    return NULL;
  Expr *of_sizes = count_range_of_sizes(context, start, limit, delta);
  if (of_sizes) return of_sizes;
  Scalar *count = (type_is_float(start->type) ? count_floats : count_integers)(context, start, limit, delta);
  return size_from_scalar(node->builder, node->evaluator, count, SIZE_NATURAL, "the range's length");
}

static Value *import_range(Node *node) {
  Context *context = node->context;
  ElementType stash_type = TYPE_F32;
  if (!node_element_type(node, "stash_type", &stash_type)) return NULL;
  Scalar *start = node_known_scalar(node, 0, "the start");
  Scalar *limit = start ? node_known_scalar(node, 1, "the limit") : NULL;
  Scalar *delta = limit ? node_known_scalar(node, 2, "the step") : NULL;
  Shape shape = {1, {delta ? count_range(node, start, limit, delta) : NULL}};
  if (!shape.extents[0] || !check_shape(node->builder, &shape)) return NULL;
  ElementType type = type_computed_in(start->type);
  if (stash_type == TYPE_F64 && type != start->type) type = TYPE_F64;
  Scalar *position = scalar_convert(context, type, scalar_index(context, expr_variable(context, 0, shape.extents[0])));
  Scalar *distance = scalar_binary(context, SCALAR_MULTIPLY, position, scalar_convert(context, type, delta));
  Scalar *element = scalar_binary(context, SCALAR_ADD, scalar_convert(context, type, start), distance);
  return build_map(node->builder, &shape, scalar_convert(context, start->type, element));
}

static const Operator rows[] = {
    {"Constant", 1, 0, 0, 1, ON_ANY, 0, import_constant, 0},
    {"ConstantOfShape", 9, 1, 1, 1, ON_INTEGER, 1, import_constant_of_shape, 0},
    {"Range", 11, 3, 3, 1, ON_SIGNED, 3, import_range, 0},
    {"Shape", 1, 1, 1, 1, ON_ANY, 1, import_shape, 0},
    {"Size", 1, 1, 1, 1, ON_ANY, 1, import_size, 0},
};

const OperatorTable onnx_generators_table = {"", "Constants and sizes", rows, COUNT_OF(rows)};
