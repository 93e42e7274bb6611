// Operators that draw random numbers. Each run draws new ones. With a seed, the nth run of a loaded model always draws
// the same, whatever the target and the number of threads; without one, each loading has a key from the system.
#include "ops/random.h"

#include "import/onnx/graph.h"
#include "import/onnx/operators.h"
#include "ops/arithmetic.h"
#include "ops/broadcast.h"

// The seed is a float, except in Dropout.
static RandomStream open_stream(Node *node, AttributeType seed_type) {
  const AttributeProto *seed = node_attribute(node, "seed", seed_type);
  if (!seed) return onnx_random_stream(node, NULL);
  uint64_t bits = seed_type == ATTRIBUTE_FLOAT ? bits_from_double(TYPE_F32, seed->number) : (uint64_t)seed->integer;
  return onnx_random_stream(node, &bits);
}

// From 0 up to but without 1.
static Scalar *draw_fraction(Node *node, AttributeType seed_type, const Shape *shape, Math m) {
  return random_uniform(m.context, open_stream(node, seed_type), shape, number(m, 0), number(m, 1));
}

// The shape is that of the input, if there is one.
static Value *import_distribution(Node *node) {
  bool is_normal = node->variant;
  Value *like = node->inputs[0];
  Math m = {node->context, like ? like->type : TYPE_F32};
  Shape shape = like ? like->shape : (Shape){0};
  if ((!like && !node_shape(node, (ListSource){"shape", 0, INT_MAX}, &shape)) || !check_shape(node->builder, &shape) ||
      !node_element_type(node, "dtype", &m.type)) {
    return NULL;
  }
  if (!type_is_float(m.type))
    return REJECT(node->builder, "expected floats to draw, found %s", type_info[m.type].spelling);
  Scalar *first = number(m, node_float(node, is_normal ? "mean" : "low", 0));
  Scalar *second = number(m, node_float(node, is_normal ? "scale" : "high", 1));
  return build_map(node->builder, &shape,
                   (is_normal ? random_normal : random_uniform)(m.context, open_stream(node, ATTRIBUTE_FLOAT), &shape,
                                                                first, second));
}

static Value *import_bernoulli(Node *node) {
  Value *chances = node->inputs[0];
  const Shape *shape = &chances->shape;
  ElementType type = chances->type;
  Math m = {node->context, type_computed_in(type)};
  Scalar *fraction = draw_fraction(node, ATTRIBUTE_FLOAT, shape, m);
  if (!node_element_type(node, "dtype", &type)) return NULL;
  Scalar *is_one = is_less(m, fraction, broadcast_read_widened(m.context, chances, shape));
  return build_map(node->builder, shape, scalar_convert(m.context, type, is_one));
}

static Value *import_multinomial(Node *node) {
  ElementType type = TYPE_I32;
  if (!node_check_rank(node, 0, 2, 2) || !node_element_type(node, "dtype", &type)) return NULL;
  if (type != TYPE_I32 && type != TYPE_I64)
    return REJECT(node->builder, "expected i32 or i64 as the dtype, found %s", type_info[type].spelling);
  Expr *count = expr_constant(node->context, node_integer(node, "sample_size", 1));
  Value *classes = tensor_random_classes(node->builder, open_stream(node, ATTRIBUTE_FLOAT), node->inputs[0], count);
  return classes ? tensor_convert(node->builder, classes, type) : NULL;
}

// The share of the elements to drop: 0 outside training.
static Scalar *dropout_ratio(Node *node, Math m) {
  Scalar *trains = scalar_bits(m.context, TYPE_BOOL, 0), *ratio = number(m, 0.5);
  if (node->inputs[2]) {
    trains = check_type(node->builder, "training_mode", node->inputs[2], TYPE_BOOL)
                 ? node_known_scalar(node, 2, "training_mode")
                 : NULL;
    if (!trains) return NULL;
  }
  if (node->inputs[1]) ratio = node_known_scalar(node, 1, "the ratio");
  return ratio ? choose(m, trains, converted(m, ratio), number(m, 0)) : NULL;
}

static Value *import_dropout(Node *node) {
  Value *input = node->inputs[0];
  const Shape *shape = &input->shape;
  Math m = {node->context, type_computed_in(input->type)};
  ElementType mask_type = node->opset < 10 ? input->type : TYPE_BOOL;
  node_attribute(node, "ratio", ATTRIBUTE_FLOAT);
  node_attribute(node, "seed", ATTRIBUTE_INTEGER);
  Scalar *ratio = dropout_ratio(node, m);
  if (!ratio) return NULL;
  if (ratio == number(m, 0)) {
    node->outputs[1] = build_map(node->builder, shape, scalar_integer(m.context, mask_type, 1));
    return input;
  }
  check_elements(node->builder, &(Shape){0},
                 both(m, unary(m, SCALAR_NOT, is_below(m, ratio, 0)), is_below(m, ratio, 1)),
                 "expected a ratio of at least 0 and below 1, found another");
  Scalar *fraction = draw_fraction(node, ATTRIBUTE_INTEGER, shape, m);
  Value *mask = node->outputs[1] = build_map(
      node->builder, shape, scalar_convert(m.context, mask_type, binary(m, SCALAR_LESS_EQUAL, ratio, fraction)));
  Scalar *kept = multiply(m, broadcast_read_widened(m.context, input, shape),
                          converted(m, broadcast_read(m.context, mask, shape)));
  return build_map(node->builder, shape, scalar_convert(m.context, input->type, divide(m, kept, one_minus(m, ratio))));
}

static const Operator rows[] = {
    {"Bernoulli", 15, 1, 1, 1, ON_FLOAT, 1, import_bernoulli, 0},
    {"Dropout", 1, 1, 3, 2, ON_FLOAT, 1, import_dropout, 0},
    {"Multinomial", 7, 1, 1, 1, ON_FLOAT, 1, import_multinomial, 0},
    {"RandomNormal", 1, 0, 0, 1, ON_ANY, 0, import_distribution, true},
    {"RandomNormalLike", 1, 1, 1, 1, ON_ANY, 1, import_distribution, true},
    {"RandomUniform", 1, 0, 0, 1, ON_ANY, 0, import_distribution, false},
    {"RandomUniformLike", 1, 1, 1, 1, ON_ANY, 1, import_distribution, false},
};

const OperatorTable onnx_random_table = {"", "Random numbers", rows, COUNT_OF(rows)};
