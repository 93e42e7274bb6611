// Linear quantisation to integers: for a whole tensor, along one axis, or in blocks along one axis.
#include <inttypes.h>

#include "import/onnx/operators.h"
#include "import/onnx/tensor.h"
#include "ops/broadcast.h"

typedef struct {
  Scalar *element, *scale, *zero_point;  // The last is optional.
} Quantization;

// The shape that the scale must have, and where each element finds its own.
static bool locate_parameters(Node *node, Shape *shape, Expr **indices) {
  Context *context = node->context;
  const Shape *whole = &node->inputs[0]->shape, *given = &node->inputs[1]->shape;
  int64_t block_size = node_integer(node, "block_size", 0), given_axis = node_integer(node, "axis", 1);
  if (block_size < 0 || block_size > MAX_EXTENT)
    return REJECT(node->builder, "expected a block_size from 0 to 2^40, found %" PRId64, block_size);
  if (!block_size && given->rank <= 1 && expr_is(shape_element_count(context, given), 1)) {
    *shape = (Shape){0};
    return true;
  }
  int axis;
  if (!node_resolve_axis(node, given_axis, whole->rank, &axis)) return false;
  Expr **variables = shape_variables(context, whole);
  *shape = block_size ? *whole : (Shape){1, {whole->extents[axis]}};
  for (int i = 0; i < shape->rank; i++) indices[i] = variables[block_size ? i : axis];
  if (block_size) {
    shape->extents[axis] = expr_ceil_divide(context, whole->extents[axis], expr_constant(context, block_size));
    indices[axis] = expr_divide(context, indices[axis], expr_constant(context, block_size));
  }
  return true;
}

static Scalar *read_parameter(Node *node, int input, const char *subject, const Shape *shape, Expr *const *indices) {
  if (!shape->rank) return node_scalar(node, input, subject);
  Value *value = node->inputs[input];
  return check_extents(node->builder, subject, &value->shape, shape) ? scalar_read(node->context, value, indices)
                                                                     : NULL;
}

static bool read_quantization(Node *node, Quantization *quantization) {
  Shape shape;
  Expr *indices[MAX_RANK];
  if (!type_is_float(node->inputs[1]->type))
    return REJECT(node->builder, "expected a scale of floats, found %s", type_info[node->inputs[1]->type].spelling);
  if (!locate_parameters(node, &shape, indices)) return false;
  *quantization = (Quantization){broadcast_read(node->context, node->inputs[0], &node->inputs[0]->shape),
                                 read_parameter(node, 1, "the scale", &shape, indices), NULL};
  if (!quantization->scale || !node->inputs[2]) return quantization->scale;
  quantization->zero_point = read_parameter(node, 2, "the zero point", &shape, indices);
  return quantization->zero_point;
}

// `type` is left as it is if the attribute is absent.
static bool read_type(Node *node, const char *name, ElementType *type) {
  int64_t code = node_integer(node, name, 0);
  return !code || onnx_check_element_type(node->context, node->builder->location, code, type);
}

static Value *import_quantize(Node *node) {
  Context *context = node->context;
  Quantization given;
  ElementType type = node->inputs[2] ? node->inputs[2]->type : TYPE_U8, precision = node->inputs[1]->type;
  node_attribute(node, "saturate", ATTRIBUTE_INTEGER);
  if (!read_quantization(node, &given) || !read_type(node, "output_dtype", &type) ||
      !read_type(node, "precision", &precision) ||
      (given.zero_point && !check_type(node->builder, "the zero point", node->inputs[2], type))) {
    return NULL;
  }
  if (!type_is_integer(type) || !type_is_float(precision)) {
    return REJECT(node->builder, "expected to divide floats and give integers, found %s and %s",
                  type_info[precision].spelling, type_info[type].spelling);
  }
  Scalar *steps = scalar_binary(context, SCALAR_DIVIDE, scalar_convert(context, precision, given.element),
                                scalar_convert(context, precision, given.scale));
  steps = scalar_unary(context, SCALAR_ROUND_EVEN, scalar_convert(context, type_computed_in(precision), steps));
  if (given.zero_point)
    steps = scalar_binary(context, SCALAR_ADD, steps, scalar_convert(context, steps->type, given.zero_point));
  return build_map(node->builder, &node->inputs[0]->shape, scalar_convert(context, type, steps));
}

static Value *import_dequantize(Node *node) {
  Context *context = node->context;
  Quantization given;
  ElementType type = node->inputs[1]->type;
  if (!read_quantization(node, &given) || !read_type(node, "output_dtype", &type) ||
      (given.zero_point && !check_type(node->builder, "the zero point", node->inputs[2], given.element->type))) {
    return NULL;
  }
  if (!type_is_float(type)) return REJECT(node->builder, "expected to give floats, found %s", type_info[type].spelling);
  ElementType wide = type_computed_in(type);
  Scalar *steps = scalar_convert(context, wide, given.element);
  if (given.zero_point)
    steps = scalar_binary(context, SCALAR_SUBTRACT, steps, scalar_convert(context, wide, given.zero_point));
  Scalar *value = scalar_binary(context, SCALAR_MULTIPLY, steps, scalar_convert(context, wide, given.scale));
  return build_map(node->builder, &node->inputs[0]->shape, scalar_convert(context, type, value));
}

static const Operator rows[] = {
    {"DequantizeLinear", 10, 2, 3, 1, ON_INTEGER, 1, import_dequantize, 0},
    {"QuantizeLinear", 10, 2, 3, 1, ON_NUMBER, 1, import_quantize, 0},
};

const OperatorTable onnx_quantization_table = {"", "Quantisation", rows, COUNT_OF(rows)};
