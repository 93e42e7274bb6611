// Float operators whose weights are quantised in blocks, to a few bits each. The codes are a tensor of their own, and
// one map dequantises them, so that the passes can keep them packed and expand them where they are used.
#include <inttypes.h>

#include "import/onnx/operators/quantization.h"
#include "ops/arithmetic.h"
#include "ops/bits.h"
#include "ops/broadcast.h"
#include "ops/contraction.h"
#include "ops/gather.h"
#include "ops/view.h"
#include "support/integers.h"

static bool read_size(Node *node, const char *name, int64_t least, int64_t *size) {
  const AttributeProto *attribute = node_required_attribute(node, name, ATTRIBUTE_INTEGER);
  if (!attribute) return false;
  *size = attribute->integer;
  return (*size >= least && *size <= INT32_MAX) ||
         REJECT(node->builder, "expected \"%s\" from %" PRId64 " to %d, found %" PRId64, name, least, INT32_MAX, *size);
}

static bool check_block_size(Node *node, int64_t size) {
  return (size >= 16 && size <= INT32_MAX && !(size & (size - 1))) ||
         REJECT(node->builder, "expected a block_size that is a power of two from 16 to 2^30, found %" PRId64, size);
}

static bool read_code_type(Node *node, ElementType *type) {
  int64_t bits = node_integer(node, "bits", 4);
  *type = bits == 2 ? TYPE_U2 : bits == 4 ? TYPE_U4 : TYPE_U8;
  return bits == type_bits(*type) || REJECT(node->builder, "expected 2, 4 or 8 bits, found %" PRId64, bits);
}

// The weights of a linear layer: [N, K], in blocks along K.
typedef struct {
  Shape shape;
  int64_t block_size;
} Weights;

static bool read_weights(Node *node, Weights *weights) {
  int64_t rows, columns;
  if (!read_size(node, "N", 0, &rows) || !read_size(node, "K", 0, &columns) ||
      !read_size(node, "block_size", 0, &weights->block_size) || !check_block_size(node, weights->block_size)) {
    return false;
  }
  weights->shape = (Shape){2, {expr_constant(node->context, rows), expr_constant(node->context, columns)}};
  return check_shape(node->builder, &weights->shape) && node_check_rank(node, 0, 1, MAX_RANK) &&
         check_type(node->builder, "the packed weights", node->inputs[1], TYPE_U8);
}

// Files differ in whether they flatten these tensors, so only the number of elements is checked.
static Value *reshape_input(Node *node, int input, const char *subject, const Shape *shape) {
  Context *context = node->context;
  Value *value = node->inputs[input];
  Expr *fits =
      expr_condition_equal(context, shape_element_count(context, &value->shape), shape_element_count(context, shape));
  return require_that(node->builder, fits, "expected %s to fill shape %s, found %s", subject,
                      describe_shape(context, shape), describe_shape(context, &value->shape))
             ? tensor_reshape(node->builder, value, shape)
             : NULL;
}

// Codes of `shape` from bytes, in which each row is padded to `row_length` codes, and then to a whole byte.
static Value *unpack_input(Node *node, int input, const char *subject, ElementType type, const Shape *shape,
                           Expr *row_length) {
  Context *context = node->context;
  Shape stored = *shape;
  stored.extents[shape->rank - 1] = expr_ceil_divide(context, row_length, expr_constant(context, 8 / type_bits(type)));
  Value *bytes = reshape_input(node, input, subject, &stored);
  return bytes ? tensor_unpack(node->builder, bytes, type, shape) : NULL;
}

static Value *middle_code(Builder *builder, ElementType type) {
  return build_map(builder, &(Shape){0}, scalar_integer(builder->context, type, 1 << (type_bits(type) - 1)));
}

// One element for each block, or one for all if they are equal.
static Value *read_per_block(Node *node, int input, const char *subject, const Shape *blocks) {
  Value *shaped = reshape_input(node, input, subject, blocks);
  Value *collapsed = tensor_collapse_uniform(node->builder, node->inputs[input]);
  return shaped && !collapsed->shape.rank ? collapsed : shaped;
}

static Value *read_zero_points(Node *node, ElementType type, const Shape *blocks) {
  const Value *given = node->inputs[3];
  if (!given) return middle_code(node->builder, type);
  if (type_is_float(given->type)) return read_per_block(node, 3, "the zero points", blocks);
  if (!check_type(node->builder, "the packed zero points", given, TYPE_U8)) return NULL;
  return unpack_input(node, 3, "the packed zero points", type, blocks, blocks->extents[blocks->rank - 1]);
}

// Each column names its block.
static bool assign_blocks(Node *node, const Shape *shape, Quantization *quantization) {
  if (!check_type(node->builder, "g_idx", node->inputs[4], TYPE_I32) || !node_check_rank(node, 4, 1, 1) ||
      !check_fits_within(node->builder, "a row of the weights", &(Shape){1, {shape->extents[1]}},
                         &node->inputs[4]->shape)) {
    return false;
  }
  Value *groups = tensor_slice_axis(node->builder, node->inputs[4], 0,
                                    (Span){expr_constant(node->context, 0), shape->extents[1], 1});
  Value **parameters[] = {&quantization->scale, &quantization->zero_point};
  for (int i = 0; i < COUNT_OF(parameters); i++) {
    if ((*parameters[i])->shape.rank && !(*parameters[i] = tensor_take(node->builder, *parameters[i], groups, 1)))
      return false;
  }
  quantization->block_size = 0;
  return true;
}

static Value *dequantize_blocks(Node *node, const Weights *weights, ElementType code_type, ElementType type) {
  Context *context = node->context;
  Shape blocks = quantization_blocks(context, &weights->shape, 1, weights->block_size);
  Value *codes = unpack_input(node, 1, "the packed weights", code_type, &weights->shape,
                              expr_scale(context, blocks.extents[1], weights->block_size));
  Quantization quantization = {.block_axis = 1, .block_size = weights->block_size};
  if (!codes || !(quantization.scale = read_per_block(node, 2, "the scales", &blocks)) ||
      !(quantization.zero_point = read_zero_points(node, code_type, &blocks)) ||
      (node->inputs[4] && !assign_blocks(node, &weights->shape, &quantization))) {
    return NULL;
  }
  return tensor_dequantize(node->builder, codes, quantization, type);
}

// Weights without elements stand for a projection that is left out.
static Value *omit_projection(Node *node, const Weights *weights, ElementType type) {
  Shape shape = node->inputs[0]->shape;
  Expr **last = &shape.extents[shape.rank - 1];
  if (!check_extent(node->builder, "the last dimension of input 0", *last, weights->shape.extents[1])) return NULL;
  *last = weights->shape.extents[0];
  return check_shape(node->builder, &shape) ? build_map(node->builder, &shape, scalar_bits(node->context, type, 0))
                                            : NULL;
}

static Value *import_matmul_nbits(Node *node) {
  Builder *builder = node->builder;
  Value *input = node->inputs[0], *bias = node->inputs[5], *product;
  ElementType code_type, type = type_computed_in(input->type);
  Weights weights;
  node_integer(node, "accuracy_level", 0);  // It only permits less precision.
  if (node_integer(node, "weight_prepacked", 0))
    return REJECT(builder, "expected weights in the portable layout, found them prepacked for a GPU");
  if (!read_weights(node, &weights) || !read_code_type(node, &code_type) ||
      !check_type(builder, "the scales", node->inputs[2], input->type)) {
    return NULL;
  }
  if (expr_is(shape_element_count(node->context, &node->inputs[1]->shape), 0)) {
    product = omit_projection(node, &weights, type);
  } else {
    Value *matrix = dequantize_blocks(node, &weights, code_type, type);
    product = matrix ? tensor_dot_along(builder, input, input->shape.rank - 1, matrix, 1, type) : NULL;
  }
  if (product && bias) product = tensor_add_bias(builder, product, tensor_convert(builder, bias, type));
  return product ? tensor_convert(builder, product, input->type) : NULL;
}

static const Operator rows[] = {
    {"MatMulNBits", 1, 3, 6, 1, ON_FLOAT, 1, import_matmul_nbits, 0},
};

const OperatorTable onnx_quantized_weights_table = {"com.microsoft", "Quantisation", rows, COUNT_OF(rows)};
