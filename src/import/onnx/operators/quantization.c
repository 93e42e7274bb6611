// Linear quantisation and its inverse: for a whole tensor, along one axis, or in blocks along one axis.
#include "import/onnx/operators/quantization.h"

#include <inttypes.h>

#include "ops/broadcast.h"
#include "ops/view.h"

static const char *describe_input(Node *node, const char *role, int input) {
  return arena_format(&node->context->scratch, "the %s (input %d)", role, input);
}

static bool check_parameter_types(Node *node, QuantizedInputs inputs) {
  Value *codes = node_input(node, inputs.codes), *scale = node_input(node, inputs.scale);
  Value *zero_point = node_input(node, inputs.zero_point);
  if (inputs.codes != NO_INPUT && !codes) return REJECT(node->builder, "expected input %d, found none", inputs.codes);
  if (inputs.scale != NO_INPUT && !scale) return REJECT(node->builder, "expected input %d, found none", inputs.scale);
  if (scale && scale->type == TYPE_BOOL)
    return REJECT(node->builder, "expected numbers as %s, found bools", describe_input(node, "scale", inputs.scale));
  return !codes || !zero_point ||
         check_type(node->builder, describe_input(node, "zero point", inputs.zero_point), zero_point, codes->type);
}

Value *node_align(Node *node, const char *subject, Value *parameter, const Shape *shape, int axis) {
  Context *context = node->context;
  Builder *builder = node->builder;
  Expr *count = shape_element_count(context, &parameter->shape), *one = expr_constant(context, 1);
  if (axis == PER_TENSOR || count == one) {
    if (!check_one_element(builder, subject, parameter)) return NULL;
    return tensor_reshape(builder, tensor_collapse_uniform(builder, parameter), &(Shape){0});
  }
  Value *collapsed = tensor_collapse_uniform(builder, parameter);
  if (parameter->shape.rank > 1) return check_broadcasts_to(builder, subject, parameter, shape) ? collapsed : NULL;
  Expr *fits = expr_max(context, expr_condition_equal(context, count, shape->extents[axis]),
                        expr_condition_equal(context, count, one));
  if (!require_that(builder, fits, "expected %s to have shape [%s], found %s", subject,
                    describe_extent(context, shape->extents[axis]), describe_shape(context, &parameter->shape))) {
    return NULL;
  }
  if (collapsed != parameter) return collapsed;
  Shape column = {shape->rank - axis, {count}};
  for (int i = 1; i < column.rank; i++) column.extents[i] = one;
  return tensor_reshape(builder, parameter, &column);
}

// Leaves an absent one NULL.
static bool read_parameter(Node *node, const char *role, int input, const Shape *shape, int axis, Value **parameter) {
  Value *given = node_input(node, input);
  *parameter = given ? node_align(node, describe_input(node, role, input), given, shape, axis) : NULL;
  return !given || *parameter;
}

bool node_quantization(Node *node, QuantizedInputs inputs, const Shape *shape, int axis, Quantization *quantization) {
  *quantization = (Quantization){0};
  return check_parameter_types(node, inputs) &&
         read_parameter(node, "scale", inputs.scale, shape, axis, &quantization->scale) &&
         read_parameter(node, "zero point", inputs.zero_point, shape, axis, &quantization->zero_point);
}

Value *node_dequantize(Node *node, QuantizedInputs inputs) {
  Quantization quantization;
  if (!node_quantization(node, inputs, NULL, PER_TENSOR, &quantization)) return NULL;
  return tensor_dequantize(node->builder, node->inputs[inputs.codes], quantization, TYPE_F32);
}

bool check_code_type(Node *node, ElementType type) {
  return type_is_integer(type) || (type_is_float(type) && type_bytes(type) == 1) ||
         REJECT(node->builder, "expected codes that are integers or floats of at most 8 bits, found %s",
                type_info[type].spelling);
}

Value *node_quantize(Node *node, Value *value, QuantizedInputs inputs, ElementType type) {
  Quantization quantization;
  if (!value || !node_quantization(node, inputs, NULL, PER_TENSOR, &quantization)) return NULL;
  Rounding rounding = {.type = quantization.zero_point ? quantization.zero_point->type : type, .precision = TYPE_F32};
  return check_code_type(node, rounding.type) ? tensor_quantize(node->builder, value, quantization, rounding) : NULL;
}

// The scale and the zero point of QuantizeLinear and DequantizeLinear.
static bool read_granularity(Node *node, QuantizedInputs inputs, Quantization *quantization) {
  Builder *builder = node->builder;
  const Shape *shape = &node->inputs[0]->shape;
  Value *scale = node->inputs[1], *zero_point = node->inputs[2];
  int64_t block_size = node_integer(node, "block_size", 0), given_axis = node_integer(node, "axis", 1);
  if (block_size < 0 || block_size > MAX_EXTENT)
    return REJECT(builder, "expected a block_size from 0 to 2^40, found %" PRId64, block_size);
  int axis = PER_TENSOR;
  if (!block_size) {
    // The axis of a single scale means nothing, and the default is none of a vector's.
    bool is_single = !shape_is_static(&scale->shape) || expr_is(shape_element_count(node->context, &scale->shape), 1);
    bool has_axis = given_axis >= -shape->rank && given_axis < shape->rank;
    return ((is_single && !has_axis) || node_resolve_axis(node, given_axis, shape->rank, &axis)) &&
           node_check_rank(node, 1, 0, 1) && node_quantization(node, inputs, shape, axis, quantization);
  }
  if (!node_resolve_axis(node, given_axis, shape->rank, &axis) || !check_parameter_types(node, inputs)) return false;
  Shape blocks = quantization_blocks(node->context, shape, axis, block_size);
  if (!(scale = tensor_conform(builder, "the scale", scale, &blocks))) return false;
  if (zero_point && !(zero_point = tensor_conform(builder, "the zero point", zero_point, &blocks))) return false;
  *quantization = (Quantization){tensor_collapse_uniform(builder, scale), tensor_collapse_uniform(builder, zero_point),
                                 axis, block_size};
  return true;
}

static ElementType precision_of(ElementType scale) {
  return !type_is_float(scale) ? TYPE_F64 : type_bytes(scale) == 1 ? TYPE_F32 : scale;
}

static Value *import_quantize(Node *node) {
  Value *zero_point = node->inputs[2];
  Quantization quantization;
  Rounding rounding = {zero_point ? zero_point->type : TYPE_U8, precision_of(node->inputs[1]->type),
                       !node_integer(node, "saturate", 1)};
  if (!read_granularity(node, result_at(1), &quantization) ||
      !node_element_type(node, "output_dtype", &rounding.type) ||
      !node_element_type(node, "precision", &rounding.precision) || !check_code_type(node, rounding.type) ||
      (zero_point && !check_type(node->builder, "the zero point", zero_point, rounding.type))) {
    return NULL;
  }
  if (!type_is_float(rounding.precision))
    return REJECT(node->builder, "expected to divide floats, found %s", type_info[rounding.precision].spelling);
  return tensor_quantize(node->builder, node->inputs[0], quantization, rounding);
}

static Value *import_dequantize(Node *node) {
  Quantization quantization;
  ElementType type = node->inputs[1]->type;
  if (!check_code_type(node, node->inputs[0]->type) || !read_granularity(node, operand_at(0), &quantization) ||
      !node_element_type(node, "output_dtype", &type)) {
    return NULL;
  }
  if (!type_is_float(type)) return REJECT(node->builder, "expected to give floats, found %s", type_info[type].spelling);
  return tensor_dequantize(node->builder, node->inputs[0], quantization, type);
}

static Value *import_dynamic_quantize(Node *node) {
  Quantization quantization;
  Value *codes = tensor_quantize_by_range(node->builder, node->inputs[0], &quantization);
  node->outputs[1] = quantization.scale;
  node->outputs[2] = quantization.zero_point;
  return codes;
}

static const Operator rows[] = {
    {"DequantizeLinear", 10, 2, 3, 1, ON_NUMBER, 1, import_dequantize, 0},
    {"DynamicQuantizeLinear", 11, 1, 1, 3, ON_FLOAT, 1, import_dynamic_quantize, 0},
    {"QuantizeLinear", 10, 2, 3, 1, ON_NUMBER, 1, import_quantize, 0},
};

static const Operator microsoft_rows[] = {
    {"DequantizeLinear", 1, 2, 3, 1, ON_INTEGER, 1, import_dequantize, 0},
    {"QuantizeLinear", 1, 2, 3, 1, ON_FLOAT, 1, import_quantize, 0},
};

const OperatorTable onnx_quantization_table = {"", "Quantisation", rows, COUNT_OF(rows)};
const OperatorTable onnx_quantization_microsoft_table = {"com.microsoft", "Quantisation", microsoft_rows,
                                                         COUNT_OF(microsoft_rows)};
