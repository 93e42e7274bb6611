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

static bool read_size(Node *node, const char *name, int64_t *size) {
  const AttributeProto *attribute = node_required_attribute(node, name, ATTRIBUTE_INTEGER);
  if (!attribute) return false;
  *size = attribute->integer;
  return (*size >= 0 && *size <= INT32_MAX) ||
         REJECT(node->builder, "expected \"%s\" from 0 to %d, found %" PRId64, name, INT32_MAX, *size);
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
  if (!read_size(node, "N", &rows) || !read_size(node, "K", &columns) ||
      !read_size(node, "block_size", &weights->block_size) || !check_block_size(node, weights->block_size)) {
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
  node_attribute(node, "accuracy_level", ATTRIBUTE_INTEGER);  // It only permits less precision.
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

// The levels of bitsandbytes' FP4, and of NF4, which are quantiles of the normal distribution.
static const float bnb_levels[][LEVEL_COUNT] = {
    {0, 1.F / 192, 2.F / 3, 1, 1.F / 3, 0.5F, 1.F / 6, 0.25F, -0.F, -1.F / 192, -2.F / 3, -1, -1.F / 3, -0.5F, -1.F / 6,
     -0.25F},
    {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0, 0.0795803F, 0.1609302F,
     0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1},
};

// Codes and blocks run on from row to row, and the first code of a byte is its high half.
static Value *dequantize_bnb(Node *node, const Weights *weights, const float *levels, ElementType type) {
  Context *context = node->context;
  const Shape *shape = &weights->shape;
  Shape flat = {1, {shape_element_count(context, shape)}};
  Shape pairs = quantization_blocks(context, &flat, 0, 2);
  bool has_whole_blocks = shape->extents[1]->value % weights->block_size == 0;
  Shape blocks = quantization_blocks(context, has_whole_blocks ? shape : &flat, has_whole_blocks, weights->block_size);
  Value *bytes = reshape_input(node, 1, "the packed weights", &pairs);
  Value *scales = bytes ? reshape_input(node, 2, "absmax", &blocks) : NULL;
  if (!scales) return NULL;
  Expr **at = shape_variables(context, shape), *offset = shape_linearize(context, shape, at),
       *two = expr_constant(context, 2);
  Expr *pair = expr_divide(context, offset, two),
       *shift = expr_scale(context, expr_modulo(context, expr_offset(context, offset, 1), two), 4);
  Scalar *bits = scalar_binary(context, SCALAR_SHIFT_RIGHT, scalar_read(context, bytes, &pair),
                               scalar_convert(context, TYPE_U8, scalar_index(context, shift)));
  Value *codes = build_map(node->builder, shape, scalar_bitcast(context, TYPE_U4, bits));
  Scalar *level = quantization_level(node->builder, levels, scalar_read(context, codes, at));
  Expr *block = expr_divide(context, has_whole_blocks ? at[1] : offset, expr_constant(context, weights->block_size));
  Scalar *scale = scalar_read(context, scales, has_whole_blocks ? (Expr *[]){at[0], block} : &block);
  return build_map(node->builder, shape,
                   scalar_binary(context, SCALAR_MULTIPLY, scalar_convert(context, type, level),
                                 scalar_convert(context, type, scale)));
}

static Value *import_matmul_bnb4(Node *node) {
  Value *input = node->inputs[0];
  Weights weights;
  int64_t kind;
  node_attribute(node, "training_mode", ATTRIBUTE_INTEGER);  // It only forbids keeping the weights between runs.
  if (!read_weights(node, &weights) || !read_size(node, "quant_type", &kind) ||
      !check_type(node->builder, "absmax", node->inputs[2], input->type)) {
    return NULL;
  }
  if (kind >= COUNT_OF(bnb_levels))
    return REJECT(node->builder, "expected a quant_type of 0 (FP4) or 1 (NF4), found %" PRId64, kind);
  Value *matrix = dequantize_bnb(node, &weights, bnb_levels[kind], type_computed_in(input->type));
  int axis = node_integer(node, "transB", 1) ? 1 : 0;
  return matrix ? tensor_dot_along(node->builder, input, input->shape.rank - 1, matrix, axis, input->type) : NULL;
}

// GatherBlockQuantized's table, with each tensor at its logical shape.
typedef struct {
  Value *codes;
  Quantization quantization;
} Table;

// A scale is shared along any other dimension where it has one element.
static bool check_table_scales(Node *node, const Shape *blocks, int block_axis) {
  const Value *scales = node->inputs[2];
  return node_check_floats(node, 2) && node_check_rank(node, 2, blocks->rank, blocks->rank) &&
         check_broadcasts_to(node->builder, "the scales", scales, blocks) &&
         check_extent(node->builder, "the number of blocks", scales->shape.extents[block_axis],
                      blocks->extents[block_axis]);
}

// Codes that are given as u8 are packed, and so are their zero points.
static bool read_table(Node *node, Table *table) {
  Context *context = node->context;
  Value *data = node->inputs[0], *zero_points = node->inputs[3];
  ElementType type = data->type;
  bool is_packed = type == TYPE_U8;
  int64_t block_size = node_integer(node, "block_size", 128);
  int axis;
  if (!is_packed) node_attribute(node, "bits", ATTRIBUTE_INTEGER);
  if ((is_packed && !read_code_type(node, &type)) ||
      !node_resolve_axis(node, node_integer(node, "quantize_axis", 1), data->shape.rank, &axis) ||
      ((block_size || !type_is_float(type)) && !check_block_size(node, block_size)) ||
      (zero_points && !check_type(node->builder, "the zero points", zero_points, data->type))) {
    return false;
  }
  *table = (Table){data, {node->inputs[2], NULL, axis, block_size ? block_size : MAX_EXTENT}};
  Shape shape = data->shape;
  Expr **last = &shape.extents[shape.rank - 1];
  if (is_packed) *last = expr_scale(context, *last, 8 / type_bits(type));
  Shape blocks = quantization_blocks(context, &shape, axis, table->quantization.block_size);
  if (!check_shape(node->builder, &shape) || !check_table_scales(node, &blocks, axis)) return false;
  if (type != data->type) table->codes = tensor_unpack(node->builder, data, type, &shape);
  if (!is_packed && !zero_points) return true;
  table->quantization.zero_point = is_packed ? read_zero_points(node, type, &blocks)
                                             : tensor_conform(node->builder, "the zero points", zero_points, &blocks);
  return table->quantization.zero_point;
}

// Takes along `axis`, where an element stands for `block_size` positions, or for all if it is the only one. Packed rows
// are taken before they are unpacked, so that the table stays as small as it came.
static Value *take_blocks(Builder *builder, Value *value, Value *positions, int axis, int64_t block_size) {
  if (!value->shape.rank) return value;
  Math m = {builder->context, TYPE_I64};
  Scalar *block = divide(m, broadcast_read(m.context, positions, &positions->shape), number(m, (double)block_size));
  Scalar *last = scalar_index(m.context, expr_offset(m.context, value->shape.extents[axis], -1));
  Value *blocks = build_map(builder, &positions->shape, binary(m, SCALAR_MIN, block, last));
  Value *bytes = axis < value->shape.rank - 1 ? tensor_packed_bytes(m.context, value) : NULL;
  Value *taken = tensor_take(builder, bytes ? bytes : value, blocks, axis);
  if (!taken || !bytes) return taken;
  Shape shape = taken->shape;
  shape.extents[shape.rank - 1] = value->shape.extents[value->shape.rank - 1];
  return tensor_unpack(builder, taken, value->type, &shape);
}

static Value *take_and_dequantize(Builder *builder, const Table *table, Value *positions, int axis) {
  Quantization taken = table->quantization;
  int64_t step = axis == taken.block_axis ? taken.block_size : 1;
  Value *codes = take_blocks(builder, table->codes, positions, axis, 1);
  if (!codes || !(taken.scale = take_blocks(builder, taken.scale, positions, axis, step)) ||
      (taken.zero_point && !(taken.zero_point = take_blocks(builder, taken.zero_point, positions, axis, step)))) {
    return NULL;
  }
  if (taken.block_axis == axis) taken.block_size = 0;
  if (taken.block_axis > axis) taken.block_axis += positions->shape.rank - 1;
  return tensor_dequantize(builder, codes, taken, taken.scale->type);
}

// Unlike in Gather, an index out of range is no error here: it gives zeros.
static Value *import_gather(Node *node) {
  Math m = {node->context, TYPE_I64};
  Value *indices = node->inputs[1];
  Table table;
  int axis;
  if (!check_signed(node->builder, "indices", indices) || !read_table(node, &table) ||
      !node_resolve_axis(node, node_integer(node, "gather_axis", 0), table.codes->shape.rank, &axis)) {
    return NULL;
  }
  Scalar *extent = scalar_index(m.context, table.codes->shape.extents[axis]);
  Scalar *index = scalar_convert(m.context, m.type, broadcast_read(m.context, indices, &indices->shape));
  index = choose(m, is_below(m, index, 0), add(m, index, extent), index);
  Scalar *exists = both(m, is_above(m, index, -1), is_less(m, index, extent));
  Value *found = build_map(node->builder, &indices->shape, exists);
  Value *positions = build_map(node->builder, &indices->shape, choose(m, exists, index, number(m, 0)));
  Value *values = take_and_dequantize(node->builder, &table, positions, axis);
  if (!values) return NULL;
  Expr **at = shape_variables(m.context, &values->shape);
  return build_map(node->builder, &values->shape,
                   choose(m, scalar_read(m.context, found, at + axis), scalar_read(m.context, values, at),
                          scalar_bits(m.context, values->type, 0)));
}

static const Operator rows[] = {
    {"GatherBlockQuantized", 1, 3, 4, 1, ON_NUMBER, 1, import_gather, 0},
    {"MatMulBnb4", 1, 3, 3, 1, ON_FLOAT, 1, import_matmul_bnb4, 0},
    {"MatMulNBits", 1, 3, 6, 1, ON_FLOAT, 1, import_matmul_nbits, 0},
};

const OperatorTable onnx_quantized_weights_table = {"com.microsoft", "Quantisation", rows, COUNT_OF(rows)};
